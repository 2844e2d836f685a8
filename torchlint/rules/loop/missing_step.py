from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.training.unstepped import unstepped_optimizers
from torchlint.fixes.training import add_step
from torchlint.libraries.pytorch.optim import ZERO_GRAD
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import optimizer_name
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL307",
    "missing-step",
    Severity.WARNING,
    remedy="step this optimizer after `backward()`, and before its gradients are cleared",
    symptom=shows("never_stepped"),
)
def missing_step(trace: Trace) -> Iterator[Finding]:
    """A loop computes gradients for an optimizer that never steps.

    Its parameters keep their initial values. With two optimizers this is easy to miss, because
    the other one still brings the loss down.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```
    """
    for optimizer, sign, backward in unstepped_optimizers(trace):
        name, fix = f"`{trace.name_of(optimizer)}`", None
        if sign.op == ZERO_GRAD:
            name, fix = optimizer_name(sign), add_step(trace, sign, backward)
        is_cleared = sign.name == "zero_grad"
        message = f"{name} {'has its gradients cleared, but ' * is_cleared}never steps"
        unused = Step(backward.node, "it does not apply these gradients")
        yield Finding(sign.node, message, sign, (unused,), fix)
