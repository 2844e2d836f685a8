"""Find the reduction that dropped a dimension which its result is then lined up with."""

from torchlint.domain.events import Event
from torchlint.domain.shapes import Shape
from torchlint.domain.values import FALSE, Value
from torchlint.facts.elements import ADD_A_DIMENSION, earlier_forms, is_batch_of_one, later_uses
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.shaping import integers, shape_of


def _reduction_behind(value: Value) -> Event | None:
    """The reduction over some dimensions whose result this is, but for elementwise steps."""
    *_, earliest = earlier_forms(value)
    event = origin(earliest)
    return event if event and "keepdim" in event.args and "dim" in event.given else None


def lost_dimension(event: Event) -> Event | None:
    """One operand is the other reduced without `keepdim`, over a dimension that does not lead."""
    operands = event.receiver, event.args.get("other", FALSE)
    for reduced, whole in (operands, operands[::-1]):
        reduction = _reduction_behind(reduced)
        if not reduction or reduction["keepdim"] != FALSE:
            continue
        forms = {id(identity(each)) for each in earlier_forms(whole)}
        shape, dims = shape_of(reduction.receiver), integers(reduction["dim"])
        is_own = any(id(identity(each)) in forms for each in earlier_forms(reduction.receiver))
        if is_own and dims and _shifts(shape, dims, is_expanded=event.name == "expand_as"):
            return reduction
    return None


def _shifts(shape: Shape, dims: list[int | None], *, is_expanded: bool) -> bool:
    """Whether a dimension that is kept stands before one that is dropped."""
    known = [each for each in dims if each is not None]
    if len(known) < len(dims):
        return False
    if shape.open:  # the last dimension of a vector leads, but nobody expands a scalar
        is_inner = known == [-1] and (is_expanded or len(shape.dims) > 1)
        return is_inner or (min(known) >= 0 and max(known) >= len(known))
    axes = {shape.axis(each) or 0 for each in known}
    return any(size != 1 and n not in axes for n, size in enumerate(shape.dims[: max(axes)]))


def lines_up_anyway(reduction: Event, trace: Trace) -> bool:
    """There is one row, or rows and columns are scaled alike, as in `a / d / d[:, None]`."""
    if shape_of(reduction.receiver).open and is_batch_of_one(reduction.receiver):
        return True
    return any(use.name in ADD_A_DIMENSION for use, _ in later_uses(trace, reduction))
