from collections.abc import Iterator

from torchlint.facts.autograd.cuts import FLAT, flat_operations
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import backward_passes
from torchlint.rules.autograd.wording import operation
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL214",
    "loss-through-flat-operation",
    Severity.WARNING,
    remedy="compute the loss before this operation `f`, or use `x + (f(x) - x).detach()`",
    symptom=shows("zero_gradient"),
)
def flat_operation(trace: Trace) -> Iterator[Finding]:
    """A term of the loss depends on the model only through `round`, `sign` or the like.

    These keep the graph, so `backward` runs, but their slope is zero everywhere. So is every
    gradient behind them.

    ## Bad
    ```python
    import torch

    predicted = torch.nn.Linear(4, 1)(torch.randn(8, 4)).sigmoid().round()
    (predicted - 1).pow(2).mean().backward()
    ```

    ## Good
    ```python
    import torch

    predicted = torch.nn.Linear(4, 1)(torch.randn(8, 4)).sigmoid()
    (predicted - 1).pow(2).mean().backward()
    ```
    """
    for backward in backward_passes(trace) if trace.find(*FLAT) else ():
        for flat in flat_operations(backward):
            message = f"{operation(flat)} has no slope, so the loss gives zero gradients"
            steps = (Step(backward.node, "all of this term's gradient passes through it"),)
            yield Finding(flat.node, message, flat, steps)
