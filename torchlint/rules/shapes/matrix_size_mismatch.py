from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.trace import Trace
from torchlint.fixes.edit import Fix
from torchlint.fixes.operands import suffixed
from torchlint.libraries.pytorch.ops.algebra import NO_PRODUCT, NOT_SQUARE
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR, raises


@rule(
    "TL522",
    "matrix-size-mismatch",
    Severity.ERROR,
    on=(NO_PRODUCT, NOT_SQUARE),
    remedy="transpose one of the matrices, or correct its size",
    symptom=SIZE_ERROR | raises("number of columns", "shape"),
)
def matrix_size_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """Matrices have sizes that do not suit the operation.

    In a product, the last size of the first factor must be the number of rows of the second.
    Determinants, inverses and most decompositions need square matrices.

    ## Bad
    ```python
    import torch

    queries, keys = torch.rand(8, 16), torch.rand(5, 16)
    scores = queries @ keys
    ```

    ## Good
    ```python
    import torch

    queries, keys = torch.rand(8, 16), torch.rand(5, 16)
    scores = queries @ keys.mT
    ```
    """
    assert event.fault
    facts = event.fault.facts
    name = operation_in(event)
    if event.fault.kind == NOT_SQUARE:
        message = f"{name} needs square matrices but gets shape {facts['shape']}"
        yield Finding(
            event.node,
            message,
            event,
            origins(event, event.receiver),
            remedy="make the last two sizes equal",
        )
        return
    left, right, (one, other) = facts["left"], facts["right"], facts["sizes"]
    message = f"{name} cannot combine shapes {left.shape} and {right.shape}: {one} is not {other}"
    fix = _transpose(event, left, right)
    remedy = (
        None if len(right.shape.dims) > 1 and event.name != "cdist" else "make the two sizes equal"
    )
    yield Finding(event.node, message, event, origins(event, left, right), fix, remedy)


def _transpose(event: Event, left: Tensor, right: Tensor) -> Fix | None:
    """Offered where the second factor fits once transposed, and the first one would not."""
    one, other = left.shape, right.shape
    fits = len(other.dims) > 1 and one.size(-1) == other.size(-1) and event.name != "cdist"
    is_evident = fits and one.size(-2) != other.size(-2)
    return suffixed(event, right, ".transpose(-2, -1)") if is_evident else None
