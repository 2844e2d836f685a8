from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.numerics import (
    MASKINGS,
    masked_singularity,
)
from torchlint.facts.trace import Trace
from torchlint.rules.autograd.wording import operation
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL251",
    "nan-masked-too-late",
    Severity.WARNING,
    on=MASKINGS,
    remedy="make the argument safe first, with `clamp` or a `where` of its own",
    symptom=shows("nan_gradient"),
)
def guarded_too_late(event: Event, trace: Trace) -> Iterator[Finding]:
    """`where` or a mask hides an infinite value, but not its gradient.

    Both branches are computed and differentiated. The one that is not chosen gets a gradient of
    zero, and zero times an infinite slope is NaN.

    ## Bad
    ```python
    import torch

    x = torch.tensor([0.0, 2.0], requires_grad=True)
    torch.where(x > 0, x.log(), 0.0).sum().backward()
    ```

    ## Good
    ```python
    import torch

    x = torch.tensor([0.0, 2.0], requires_grad=True)
    torch.where(x > 0, x.clamp(min=1e-12).log(), 0.0).sum().backward()
    ```
    """
    if made := masked_singularity(trace, event):
        message = f"{operation(made)} also runs on the masked zeros, whose gradient is NaN"
        yield Finding(
            made.node, message, made, (Step(event.node, "the mask hides only the values"),)
        )
