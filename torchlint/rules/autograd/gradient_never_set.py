from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.autograd.leaves import gets_no_gradient
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import (
    READ_GRAD,
)
from torchlint.rules.autograd.wording import operation, subject
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise, warns


@rule(
    "TL232",
    "gradient-never-set",
    Severity.WARNING,
    on=READ_GRAD,
    remedy="keep a weight a leaf: set its flag last, and update it in place under `no_grad`; "
    "for a value in between, call `retain_grad()` before `backward`",
    symptom=warns("not a leaf Tensor is being accessed"),
)
def gradient_never_set(event: Event, trace: Trace) -> Iterator[Finding]:
    """`.grad` is read from a tensor that `backward` never gives one, so it is `None`.

    Only leaves that require grad keep their gradient. Scaling, reshaping or moving a leaf gives
    another tensor, and so does the update `w = w - lr * w.grad`.

    ## Bad
    ```python
    import torch

    weight = torch.randn(3, requires_grad=True) * 0.01
    weight.pow(2).sum().backward()
    print(weight.grad)
    ```

    ## Good
    ```python
    import torch

    weight = (torch.randn(3) * 0.01).requires_grad_()
    weight.pow(2).sum().backward()
    print(weight.grad)
    ```
    """
    tensor = event.receiver
    if not isinstance(tensor, Tensor) or not gets_no_gradient(trace, event, tensor):
        return
    fact = "is not a leaf" if tensor.requires_grad else "does not require grad"
    made = origin(tensor)
    steps = (Step(made.node, f"{operation(made)} makes it here"),) if made else ()
    message = f"{subject(event)} {fact}, so its `grad` is `None`"
    if tensor.requires_grad:
        yield Finding(event.node, message, event, steps)
    else:  # torch gives no warning here
        remedy = "call `requires_grad_()` before the forward pass"
        yield Finding(
            event.node, message, event, steps, None, remedy, may_raise("NoneType", "graph")
        )
