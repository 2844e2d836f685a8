from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import is_written_to, suffixed
from torchlint.libraries.pytorch.dtypes import MIXED_DTYPES
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import DTYPE_ERROR


@rule(
    "TL543",
    "mixed-dtypes",
    Severity.ERROR,
    on=MIXED_DTYPES,
    remedy="convert one of the tensors with `.to(other.dtype)`",
    symptom=DTYPE_ERROR,
)
def mixed_dtypes(event: Event, trace: Trace) -> Iterator[Finding]:
    """An operation that does not promote gets tensors of two dtypes.

    Arithmetic converts its operands, but matrix products, `scatter` and assignment through a mask
    or an index tensor do not. The odd one is often float64 from NumPy, or an integer one-hot
    matrix.

    ## Bad
    ```python
    import torch

    counts = torch.ones(4, 3, dtype=torch.long)
    totals = counts @ torch.rand(3, 2)
    ```

    ## Good
    ```python
    import torch

    counts = torch.ones(4, 3, dtype=torch.long)
    totals = counts.float() @ torch.rand(3, 2)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    left, right = facts["left"], facts["right"]
    message = (
        f"{operation_in(event)} needs one dtype, but {quoted(event, trace, left, 'one operand')}"
        f" is {left.dtype} and {quoted(event, trace, right, 'the other')} is {right.dtype}"
    )
    odd, usual = (left, right) if right.dtype == "float32" else (right, left)
    remedy = None
    if target := next((each for each in (left, right) if is_written_to(event, each)), None):
        odd, usual = (right, left) if target is left else (left, right)
        remedy = "convert the values to the dtype of the tensor that they are written to"
    is_real = "complex" not in odd.dtype
    fix = suffixed(event, odd, ".float()") if usual.dtype == "float32" and is_real else None
    yield Finding(
        event.node, message, event, origins(event, left, right, fact="dtype"), fix, remedy
    )
