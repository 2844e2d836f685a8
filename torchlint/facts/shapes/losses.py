"""How the input and the target of a pointwise loss line up."""

from torchlint.domain.events import Event
from torchlint.domain.shapes import Shape, differ
from torchlint.domain.values import FALSE, Const, Value
from torchlint.facts.elements import ADD_A_DIMENSION
from torchlint.facts.provenance import origin, produced_by, upstream
from torchlint.facts.shapes.columns import has_spare_channel
from torchlint.libraries.pytorch.nn.layer import F
from torchlint.libraries.pytorch.shaping import shape_of

_SUMS = ("add", "sub", "mul", "detach")


def differ_in_width(made: Shape, target: Shape) -> bool:
    """Whether one has a single value for each sample, and the other several."""
    if made.rank != 2 or target.rank != 2 or 1 in (made.dims[0], target.dims[0]):
        return False
    widths = made.dims[1], target.dims[1]
    return 1 in widths and differ(*widths)


def is_pairwise(event: Event) -> bool:
    """A table of all distances: a dimension is added in the call, and nothing is reduced."""
    made = (origin(event[each]) for each in ("input", "target"))
    return event["reduction"] == Const("none") and any(
        each and each.name in ADD_A_DIMENSION and event.node.contains(each.node) for each in made
    )


def _along_outputs(made: Event | None, name: str) -> bool:
    """Whether it is this operation along dimension 1 of what a `Linear` gave."""
    if made is None or made.name != name or made.args.get("dim") != Const(1):
        return False
    return produced_by(made.receiver, [f"{F}.linear"], ["detach"]) is not None


def is_gathered_column(value: Value) -> bool:
    return _along_outputs(origin(value), "gather")


def is_flat_target(target: Value) -> bool:
    """Of one dimension, or computed from `max(1)` of values whose rank is not known."""
    shape = shape_of(target)
    if not shape.open:
        return shape.rank == 1 and shape.dims[0] != 1
    terms = upstream(target, lambda each: (made := origin(each)) is not None and made.name in _SUMS)
    return any(
        made and _along_outputs(made, "max") and made.args.get("keepdim") == FALSE
        for made in map(origin, terms)
    )


def crosses(column: Shape, vector: Shape) -> bool:
    """Whether `column` is `vector` with a dimension of one added, which then lines up wrongly."""
    if has_spare_channel(column, vector):
        return True
    last = vector.size(-1)
    if column.size(-1) != 1 or last is None or last == 1 or vector.open:
        return False
    if column.open:
        return vector.rank == 1
    count = column.size(-2)
    return len(column.dims) == len(vector.dims) + 1 and count is not None and count != 1
