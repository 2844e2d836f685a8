from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import Dim, Shape, differ, exceeds_one, factors, product, same
from torchlint.domain.values import Reason, Symbol
from torchlint.facts.elements import later_uses
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, splice
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.shaping import quotient, shape_of
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.shapes.operands import method_of, operation_in, origins
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

_UNORDERED = frozenset({"rand", "randn", "zeros", "ones", "empty", "full", "randint"})
_RESHAPES = frozenset({"view", "view_as", "reshape"})
_LARGEST_COINCIDENCE = 4  # smaller sizes recur by chance


@rule(
    "TL528",
    "view-instead-of-permute",
    Severity.WARNING,
    on=("torch.Tensor.view", "torch.reshape"),
    remedy="move dimensions with `permute` or `transpose`",
    symptom=shows("scrambled"),
)
def view_instead_of_permute(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `view` or `reshape` puts a dimension in another place.

    Both keep the elements in their order and only cut them up anew. The result has the wanted
    shape, with the pixels, time steps or samples mixed up, and nothing raises.

    ## Bad
    ```python
    import torch

    images = torch.rand(8, 32, 24, 3).sqrt()
    batch, height, width, channels = images.size()
    images = images.view(batch, channels, height, width)
    ```

    ## Good
    ```python
    import torch

    images = torch.rand(8, 32, 24, 3).sqrt()
    images = images.permute(0, 3, 1, 2)
    ```
    """
    old, new = shape_of(event.receiver), shape_of(event.result)
    if old.open or new.open or len(old.dims) < 3 or len(new.dims) < 3:
        return
    made = origin(event.receiver)
    if made and made.name in _UNORDERED:
        return
    places = _places(old, new)
    is_permutation = len(places) == len(old.dims) == len(new.dims)
    moved = [
        start
        for end, start in places.items()
        if (is_permutation or _is_distinctive(old.dims[start]))
        and _has_moved(old, start, new, end)
        and not _is_worked_out(event, new, end)
    ]
    if moved and not _skews(event, trace):
        message = (
            f"{operation_in(event)} from {old} to {new} mixes up the elements,"
            f" as it does not move dimension {moved[0]}"
        )
        fix = _permute(event, list(places.values())) if is_permutation else None
        yield Finding(event.node, message, event, origins(event, event.receiver), fix)


def _skews(event: Event, trace: Trace) -> bool:
    """Relative attention shifts rows on purpose: it pads and reshapes, or cuts between reshapes."""
    made = origin(event.receiver)
    if made and made.name == "__getitem__":
        made = origin(made.receiver)
        if made and made.name in _RESHAPES:
            return True
    cuts = (use for use, _ in later_uses(trace, event) if use.name == "__getitem__")
    is_restored = any(use.name in _RESHAPES for cut in cuts for use, _ in later_uses(trace, cut))
    return is_restored or (made is not None and made.name == "pad")


def _places(old: Shape, new: Shape) -> dict[int, int]:
    """Where each new dimension was, for the sizes that occur equally often in both shapes."""
    places: dict[int, int] = {}
    for end, size in enumerate(new.dims):
        starts = [n for n, each in enumerate(old.dims) if same(each, size)]
        ends = [n for n, each in enumerate(new.dims) if same(each, size)]
        if len(starts) == len(ends):
            places[end] = starts[ends.index(end)]
    return places


def _is_worked_out(event: Event, new: Shape, place: int) -> bool:
    """A size such as `length // 2` equals one of the old sizes only by chance."""
    written = event.node.arguments if isinstance(event.node, ir.Call) else ()
    if len(written) != len(new.dims) or not isinstance(new.dims[place], int):
        return False
    return isinstance(written[place].value, ir.Binary)


def _is_distinctive(size: Dim) -> bool:
    return isinstance(size, Symbol) or size > _LARGEST_COINCIDENCE


def _has_moved(old: Shape, start: int, new: Shape, end: int) -> bool:
    """Whether another number of elements surely stands before the dimension, or after it."""
    sides = (old.dims[:start], new.dims[:end]), (old.dims[start + 1 :], new.dims[end + 1 :])
    if old.dims[start] == 1 or any(same(product(one), product(other)) for one, other in sides):
        return False
    if any(differ(product(one), product(other)) for one, other in sides):
        return True
    passed = [each for a, b in sides if (each := quotient(a, b) or quotient(b, a))]
    return start != end and bool(passed) and not any(_may_be_one(each, new) for each in passed)


def _may_be_one(size: Dim, new: Shape) -> bool:
    """A size of the input that the new shape has no place for."""
    (number, symbols), kept = factors([size]), factors(new.dims)[1]
    is_dropped = all(each.reason is Reason.COMPUTED and each not in kept for each in symbols)
    return number == 1 and is_dropped and not exceeds_one(size)


def _permute(event: Event, order: list[int]) -> Fix | None:
    method = method_of(event)
    text = f"permute({', '.join(map(str, order))}).contiguous()"
    edits = splice(method, method.end - len(method.name), event.node.end, text) if method else None
    return make_fix("use `permute`", edits, safe=False)
