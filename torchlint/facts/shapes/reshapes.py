"""Where the dimensions of a tensor end up when it is reshaped."""

import operator
from itertools import accumulate, pairwise

from torchlint.domain.events import Event
from torchlint.domain.shapes import Dim, Shape, differ, exceeds_one, factors, product, same, show
from torchlint.domain.values import Reason, Symbol
from torchlint.facts.elements import later_uses
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.shaping import quotient
from torchlint.syntax import ir

_RESHAPES = frozenset({"view", "view_as", "reshape"})
_UNNAMED = (Reason.COMPUTED, Reason.MERGE)
_LARGEST_COINCIDENCE = 4  # smaller sizes recur by chance


def skews(event: Event, trace: Trace) -> bool:
    """Some code shifts rows on purpose: it pads or tiles and reshapes, or cuts between reshapes."""
    made = origin(event.receiver)
    if made and made.name == "__getitem__":
        made = origin(made.receiver)
        if made and made.name in _RESHAPES:
            return True
    cuts = (use for use, _ in later_uses(trace, event) if use.name == "__getitem__")
    is_restored = any(use.name in _RESHAPES for cut in cuts for use, _ in later_uses(trace, cut))
    return is_restored or (made is not None and made.name in ("pad", "repeat"))


def places_of(old: Shape, new: Shape) -> dict[int, int]:
    """Where each new dimension was, for the sizes that occur equally often in both shapes."""
    places: dict[int, int] = {}
    # An old size that is not known, and that the new shape does not name, may be any number.
    is_open = any(
        show(each) == "?" and not any(same(each, n) for n in new.dims) for each in old.dims
    )
    for end, size in enumerate(new.dims):
        starts = [n for n, each in enumerate(old.dims) if same(each, size)]
        ends = [n for n, each in enumerate(new.dims) if same(each, size)]
        if len(starts) == len(ends) and not (is_open and isinstance(size, int)):
            places[end] = starts[ends.index(end)]
    return places


def is_worked_out(event: Event, new: Shape, place: int) -> bool:
    """A size such as `length // 2` equals one of the old sizes only by chance."""
    written = event.node.arguments if isinstance(event.node, ir.Call) else ()
    if len(written) != len(new.dims) or not isinstance(new.dims[place], int):
        return False
    return isinstance(written[place].value, ir.Binary)


def is_distinctive(size: Dim) -> bool:
    return isinstance(size, Symbol) or size > _LARGEST_COINCIDENCE


def has_moved(old: Shape, start: int, new: Shape, end: int) -> bool:
    """Whether another number of elements surely stands before the dimension, or after it."""
    sides = (old.dims[:start], new.dims[:end]), (old.dims[start + 1 :], new.dims[end + 1 :])
    if old.dims[start] == 1 or any(same(product(one), product(other)) for one, other in sides):
        return False
    if any(differ(product(one), product(other)) for one, other in sides):
        return True
    passed = [each for a, b in sides if (each := quotient(a, b) or quotient(b, a))]
    return start != end and bool(passed) and not any(_may_be_one(each, old, new) for each in passed)


def _may_be_one(size: Dim, old: Shape, new: Shape) -> bool:
    """A size of the input that only one of the two shapes has a place for."""
    number, symbols = factors([size])
    kept = set(factors(new.dims)[1]) & set(factors(old.dims)[1])
    is_dropped = all(each.reason in _UNNAMED and each not in kept for each in symbols)
    return number == 1 and is_dropped and not exceeds_one(size)


def only_regroups(old: Shape, new: Shape) -> bool:
    """Whether each new size is a product of neighbours, or a piece of one old size."""
    sides = [[each for each in shape.dims if each != 1] for shape in (old, new)]
    numbers = [[each for each in side if isinstance(each, int)] for side in sides]
    if numbers != sides:
        return False
    ends = [[1, *accumulate(side, operator.mul)] for side in numbers]
    shared = sorted(set(ends[0]) & set(ends[1]))
    return not any(
        all(any(low < end < high for end in side) for side in ends)
        for low, high in pairwise(shared)
    )


def takes_another_shape(event: Event) -> bool:
    """As `x.view(y.size())` does, in which nobody has put sizes in a new order."""
    written = event.node.arguments if isinstance(event.node, ir.Call) else []
    return (
        bool(written)
        and isinstance(written[-1].value, (ir.Call, ir.Attribute))
        and len(written) == 1
    )
