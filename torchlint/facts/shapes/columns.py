"""Columns and vectors, which broadcast into a table of all pairs."""

from torchlint.domain.events import Event
from torchlint.domain.shapes import Shape, differ
from torchlint.domain.tensors import presumed
from torchlint.domain.values import FALSE, NONE, TRUE, Value, as_int
from torchlint.facts.elements import ADD_A_DIMENSION, ON_EACH_ELEMENT, earlier_forms, later_uses
from torchlint.facts.provenance import KEEPS_VALUES, origin, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.shaping import shape_of

_PRODUCTS = ("matmul", "mm", "einsum", "inner", "linear", "outer", "cdist")
_ONLY_READ = frozenset({"size", "shape", "dim", "ndim", "numel", "dtype", "device", "print", "len"})


def fits(one: Shape, other: Shape) -> bool:
    return one.rank == other.rank and not any(map(differ, one.dims, other.dims))


def has_spare_channel(longer: Shape, shorter: Shape) -> bool:
    """Whether two batches differ only by a second dimension of one: (N, 1, H, W) and (N, H, W)."""
    if (longer.rank or 0) < 3 or longer.dims[1] != 1 or shorter.size(0) == 1:
        return False
    return longer.dims[0] != 1 and fits(longer.spliced(1, 2), shorter)


def is_column(value: Value) -> bool:
    shape = shape_of(value)
    if not shape.open:
        return shape.rank == 2 and shape.dims[1] == 1 and shape.dims[0] != 1
    if shape.size(-1) == 1:
        return len(shape.dims) <= 2 and shape.size(-2) != 1
    return _has_unit_second_dimension(value)


def _has_unit_second_dimension(value: Value) -> bool:
    """Where the rank is not known, the way in which the value was made still tells."""
    *_, earliest = earlier_forms(value)
    made = origin(earliest)
    if made is None or as_int(made.args.get("dim", NONE)) != 1:
        return False
    if made.name == "gather":
        return _has_unit_second_dimension(made["index"])
    return made.name == "unsqueeze" or made.args.get("keepdim") == TRUE


def is_vector(value: Value, column: Value, depth: int = 4) -> bool:
    """It has one dimension, or has lost the second one that the column has kept."""
    shape, made = shape_of(value), origin(value)
    if not shape.open:
        return shape.rank == 1 and shape.dims[0] != 1
    if made is None or depth == 0 or not _is_picked_or_reduced(column):
        return False
    if made.op == "operator.getitem":  # one of the pair from `max`, on a value that is not known
        pair = origin(made.receiver)
        return bool(pair and pair.name == "max" and is_vector(made.receiver, column, depth))
    if made.name in ON_EACH_ELEMENT:
        parts = (each for each in made.inputs if shape_of(each).open)
        return any(is_vector(each, column, depth - 1) for each in parts)
    return made.args.get("keepdim") == FALSE and as_int(made.args.get("dim", NONE)) == 1


def _is_picked_or_reduced(column: Value) -> bool:
    *_, earliest = earlier_forms(column)
    made = origin(earliest)
    return made is not None and (made.name == "gather" or made.args.get("keepdim") == TRUE)


def is_meant_to_broadcast(event: Event, column: Value, vector: Value) -> bool:
    """The column was made for the purpose, as in `x[:, None] - y`, or one from the other."""
    sources = {identity(each) for each in earlier_forms(column)}
    if any(identity(each) in sources for each in upstream(vector, _is_reshaped)):
        return True
    *_, earliest = earlier_forms(column)
    made = origin(earliest)
    if made is None or made.name not in ADD_A_DIMENSION:
        return False
    if _is_subset(made.receiver) and _is_subset(vector):  # positives against negatives
        return True
    forms = [identity(each) for each in earlier_forms(vector)]
    return event.node.contains(made.node) or identity(made.receiver) in forms


def _is_reshaped(value: Value) -> bool:
    made = origin(value)
    return made is not None and made.name in KEEPS_VALUES


def _is_subset(value: Value) -> bool:
    *_, earliest = earlier_forms(value)
    made = origin(earliest)
    mask = presumed(made["index"]) if made and made.name == "__getitem__" else None
    return mask is not None and mask.dtype == "bool"


def only_totalled(event: Event, trace: Trace) -> Event | None:
    """The sum, mean or loss that the result ends in, unless it is also used as a matrix."""
    total = None
    for use, others in later_uses(trace, event):
        if use.name.endswith("_loss") or (use.name in ("sum", "mean") and "dim" not in use.given):
            total = total or use
        elif use.name in ON_EACH_ELEMENT:
            if any(map(_is_matrix, others)):
                return None
        elif use.name not in _ONLY_READ:
            return None
    return total


def _is_matrix(value: Value) -> bool:
    *_, earliest = earlier_forms(value)
    made, shape = origin(earliest), shape_of(value)
    if shape.size(-1) == 1:
        return False
    return len(shape.dims) > 1 or (made is not None and made.name in _PRODUCTS)
