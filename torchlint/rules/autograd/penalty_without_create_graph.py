from collections.abc import Iterator

from torchlint.facts.autograd.cuts import constant_gradients
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import backward_passes
from torchlint.libraries.pytorch.autograd import GRAD
from torchlint.rules.autograd.wording import dead_term_finding
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL213",
    "penalty-without-create-graph",
    Severity.WARNING,
    remedy="pass `create_graph=True`",
    symptom=shows("no_graph"),
)
def penalty_without_create_graph(trace: Trace) -> Iterator[Finding]:
    """A loss term is computed from gradients that were taken without `create_graph=True`.

    Such gradients are constants, so a gradient penalty or a physics residual built on them shows
    in the loss and has no effect on training. `retain_graph=True` is not enough.

    ## Bad
    ```python
    import torch

    critic, x = torch.nn.Linear(4, 1), torch.randn(8, 4, requires_grad=True)
    score = critic(x).sum()
    (slope,) = torch.autograd.grad(score, x, retain_graph=True)
    (score + slope.pow(2).sum()).backward()
    ```

    ## Good
    ```python
    import torch

    critic, x = torch.nn.Linear(4, 1), torch.randn(8, 4, requires_grad=True)
    score = critic(x).sum()
    (slope,) = torch.autograd.grad(score, x, create_graph=True)
    (score + slope.pow(2).sum()).backward()
    ```
    """
    for backward in backward_passes(trace) if trace.find(GRAD) else ():
        for cut in constant_gradients(backward):
            message = "without `create_graph=True` these gradients are constants in the loss"
            yield dead_term_finding(trace, backward, cut, message)
