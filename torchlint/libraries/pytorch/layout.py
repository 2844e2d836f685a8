"""How a tensor lies in memory, as far as that decides whether `view` works.

`Tensor.order` lists the dimensions by falling stride, with `GAP` wherever elements are known to be
skipped. A size that is a symbol is taken to exceed one.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from math import prod
from operator import mul

from torchlint.domain.library import Call
from torchlint.domain.shapes import Dim, Shape, same
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import Value, number_kind

Order = tuple[int, ...] | None
OrderPolicy = Callable[[Call], Order]

GAP = -1


def spelt_out(source: Tensor) -> list[int] | None:
    """The order with every dimension in it."""
    if source.order is None or source.shape.open:
        return None
    return list(source.order or range(len(source.shape.dims)))


def normal(order: Iterable[int]) -> Order:
    """The one way to write an order. A gap at either end parts no two dimensions."""
    kept: list[int] = []
    for each in order:
        if each != GAP or (kept and kept[-1] != GAP):
            kept.append(each)
    if kept and kept[-1] == GAP:
        kept.pop()
    return () if kept == list(range(len(kept))) else tuple(kept)


def copied(source: Tensor) -> Order:
    """A copy keeps the order of the dimensions, and closes the gaps."""
    return source.order and normal(each for each in source.order if each != GAP)


def rearranged(source: Tensor, axes: Sequence[int | None], cut: Iterable[int] = ()) -> Order:
    """For a view whose dimensions are these `axes` of the source; `None` is a new one of size 1.

    The axes in `cut` have lost some of their elements.
    """
    old = spelt_out(source)
    if old is None:
        return None
    order, shortened = list[int](), set(cut)
    for axis in old:
        if axis == GAP or axis in shortened:
            order.append(GAP)
        if axis in axes:
            order.append(axes.index(axis))
    for position, each in enumerate(axes):
        if each is None:
            order.insert(order.index(position - 1) + 1 if position else 0, position)
    return normal(order)


def elementwise(shape: Shape, operands: Iterable[Value]) -> Order:
    """The first tensor decides, unless it is stretched."""
    found = [presumed(each) for each in operands if not number_kind(each)]
    if found and (found[0] is None or found[0].order is None):
        return None
    if all(each and each.order == () for each in found):
        return ()
    first = found[0]
    if first is None or shape.open or first.shape.rank != shape.rank:
        return None
    sizes = zip(first.shape.dims, shape.dims, strict=True)
    return None if any(old == 1 and new != 1 for old, new in sizes) else copied(first)


def kept(call: Call) -> Order:
    """For an operation on each element of one tensor."""
    like = presumed(call.receiver)
    return copied(like) if like else None


def plain(call: Call) -> Order:
    return ()


def unknown(call: Call) -> Order:
    return None


def blocks_view(source: Tensor, target: Shape) -> bool:
    """Whether the new shape has to merge dimensions that are apart in memory."""
    dims, order = source.shape.dims, source.order
    if not order or target.open or source.shape.open or 0 in dims:
        return False
    axes = [axis for axis, size in enumerate(dims) if size != 1]
    wanted = [size for size in target.dims if size != 1]
    for end in (0, -1):
        while axes and wanted and same(dims[axes[end]], wanted[end]):
            del axes[end], wanted[end]
    neighbours = set(pairwise(each for each in order if each == GAP or dims[each] != 1))
    breaks = [n for n, pair in enumerate(pairwise(axes), 1) if pair not in neighbours]
    if breaks and len(breaks) >= len(wanted):
        return True
    old, new = _numbers(dims[axis] for axis in axes), _numbers(wanted)
    if len(old) < len(axes) or len(new) < len(wanted):
        return False
    boundaries = set(accumulate(new, mul))
    return any(prod(old[:n]) not in boundaries for n in breaks)


def _numbers(dims: Iterable[Dim]) -> list[int]:
    return [each for each in dims if isinstance(each, int)]
