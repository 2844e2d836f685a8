from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import is_always_refused, is_written_to, suffixed
from torchlint.libraries.pytorch.dtypes import NEEDS_FLOATS
from torchlint.libraries.pytorch.nn.losses import CLASS_LOSSES
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import DTYPE_ERROR


@rule(
    "TL544",
    "integers-where-floats-are-needed",
    Severity.ERROR,
    on=NEEDS_FLOATS,
    remedy="convert the tensor with `.float()`",
    symptom=DTYPE_ERROR,
)
def integers_where_floats_are_needed(event: Event, trace: Trace) -> Iterator[Finding]:
    """An operation that is defined only for floats gets integers or bools.

    Unlike NumPy, torch does not convert the input of `mean`, `std` or `norm`. Nor can an integer
    tensor require gradients.

    ## Bad
    ```python
    import torch

    hits = torch.tensor([1, 0, 2]) == torch.tensor([1, 1, 2])
    accuracy = hits.mean()
    ```

    ## Good
    ```python
    import torch

    hits = torch.tensor([1, 0, 2]) == torch.tensor([1, 1, 2])
    accuracy = hits.float().mean()
    ```
    """
    assert event.fault
    facts = event.fault.facts
    dtype, source = facts["dtype"], event.receiver
    if event.fault.parameter == "requires_grad":
        yield Finding(
            event.node,
            f"a tensor of {dtype} cannot require gradients",
            event,
            remedy="make it with a float dtype, or leave out `requires_grad`",
        )
        return
    message = f"{operation_in(event)} needs floats, but {quoted(event, trace, source)} is {dtype}"
    fix = remedy = None
    if event.op in CLASS_LOSSES:
        message += ": it takes a score for each class, and not the predicted class"
        remedy = "pass the scores, before any `argmax`"
    elif "dtype" in event.given:
        remedy = "pass a float `dtype`"
    elif is_written_to(event, source):
        remedy = "make the tensor with a float dtype: a cast here would change only a copy"
    else:
        fix = suffixed(event, source, ".float()", safe=is_always_refused(event, trace, source))
    yield Finding(event.node, message, event, origins(event, source, fact="dtype"), fix, remedy)
