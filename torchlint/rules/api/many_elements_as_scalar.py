from collections.abc import Iterator

from torchlint.domain.events import TEST, Event
from torchlint.domain.shapes import exceeds_one
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Items
from torchlint.facts.handlers import is_caught
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises

_FOR_TESTS = "ask `.any()` or `.all()`, or test `is not None` if that is the question"


@rule(
    "TL113",
    "many-elements-as-scalar",
    Severity.ERROR,
    on=("torch.Tensor.item", "float", "int", TEST),
    remedy="reduce it first with `.sum()` or `.mean()`, or use `.tolist()`",
    symptom=raises("to Scalar|one element|is ambiguous", "shape"),
)
def many_elements_as_scalar(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor with several elements is used as one number or one truth value.

    `.item()`, `float()`, `int()` and `if` all need exactly one element.

    ## Bad
    ```python
    import torch

    print(torch.ones(8).item())
    ```

    ## Good
    ```python
    import torch

    print(torch.ones(8).sum().item())
    ```
    """
    value = event.receiver
    if isinstance(value, Items) and event.op in ("float", "int") and value.count == 1:
        value = value.values[0]
    if isinstance(value, Tensor) and any(map(exceeds_one, value.shape.dims)):
        if any(is_caught(trace, event, each) for each in (RuntimeError, ValueError)):
            return
        use = "a truth value" if event.op == TEST else "one number"
        steps = tuple(Step(each, "it is made here") for each in made_at(value, event))
        yield Finding(
            event.node,
            f"a tensor of shape {value.shape} cannot be used as {use}",
            event,
            steps,
            remedy=_FOR_TESTS if event.op == TEST else None,
        )
