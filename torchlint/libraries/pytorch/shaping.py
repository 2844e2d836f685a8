"""Policies for the shape of a result."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from torchlint.domain import shapes
from torchlint.domain.library import Call
from torchlint.domain.shapes import SCALAR, UNKNOWN_SHAPE, Dim, Shape, as_dim, unknown_dim
from torchlint.domain.tensors import Array, presumed
from torchlint.domain.values import Items, Reason, Symbol, Value, as_int, items_of, number_kind

ShapePolicy = Callable[[Call], Shape]

NO_BROADCAST = "shapes do not broadcast"  # facts: shapes `left` and `right`; maybe two `sizes`
NO_SUCH_DIM = "no such dimension"  # facts: `shape`, `dim` and the `rank` that it must be below
WRONG_RANK = "wrong rank"  # facts: `shape`, and `needs` in words
FRACTIONAL_SIZE = "fractional size"  # facts: `size`, a float

_MAX_RANK = 8
_SETTINGS = (Reason.PARAMETER, Reason.OPTION, Reason.ATTRIBUTE)
_TERMS = "<terms>"  # a slot of a size
_ARITHMETIC = tuple(f"operator.{each}" for each in ("add", "sub", "mul", "truediv", "floordiv"))


def shape_of(value: Value) -> Shape:
    if like := presumed(value):
        return like.shape
    if isinstance(value, Array):
        return value.shape
    return SCALAR if number_kind(value) else UNKNOWN_SHAPE


def as_shape(sizes: Value) -> Shape:
    """The shape that `(2, 3)`, `2, 3` or `x.shape` spells."""
    items = items_of(sizes)
    if items and items.count == 1 and not number_kind(items.values[0]):
        items = items_of(items.values[0])
    if items is None or not items.exact:
        return UNKNOWN_SHAPE
    return Shape(tuple(map(_stated_size, items.values)))


def _stated_size(value: Value) -> Dim:
    """A default of 0 or -1 says that the caller has yet to give the size."""
    size = as_dim(value)
    is_placeholder = isinstance(value, Symbol) and isinstance(size, int) and size < 1
    return unknown_dim() if is_placeholder else size


def is_fractional(value: Value, number: Callable[[Value], object] = lambda _: None) -> bool:
    """Whether arithmetic with `/` made it, or with what `number` holds to be a float.

    An annotation proves nothing: `ratio: float = 4` is an int.
    """
    made = value.origin if isinstance(value, Symbol) else None
    if made is None or made.op not in _ARITHMETIC:
        return isinstance(number(value), float)
    return made.name == "truediv" or any(is_fractional(each, number) for each in made.args.values())


def _is_arithmetic(value: Value) -> bool:
    """A number plus anything is no tuple of sizes."""
    made = value.origin if isinstance(value, Symbol) else None
    is_sum = made and made.op in ("operator.add", "operator.sub", "operator.floordiv")
    return bool(made and is_sum and any(map(number_kind, made.args.values())))


def sizes_in(call: Call, parameter: str) -> Shape:
    """Like `as_shape`, for a `*size` parameter that may also come as a keyword."""
    sizes = call[parameter]
    items = items_of(sizes)
    if items and items.count == 1:
        items = items_of(items.values[0]) or items
    for each in items.values if items and items.exact else ():
        if number_kind(each) == "float" or is_fractional(each):
            call.fail(FRACTIONAL_SIZE, parameter, size=each)
    if items and items.count == 1 and _is_arithmetic(items.values[0]):
        return Shape((as_dim(items.values[0]),))
    is_left_out = items and not items.values and parameter not in call.event.given
    return UNKNOWN_SHAPE if is_left_out else as_shape(sizes)


def integers(value: Value) -> list[int | None] | None:
    """The dimensions in `1`, `(0, 2)` or `[0, 2]`, if it is known how many they are."""
    items = items_of(value)
    if items and items.count == 1 and not number_kind(items.values[0]):
        return integers(items.values[0])
    if items is None:
        return [as_int(value)] if number_kind(value) else None
    return [as_int(each) for each in items.values] if items.exact else None


def axis_of(call: Call, shape: Shape, dim: int | None, added: int = 0) -> int | None:
    """Like `Shape.axis`, and fails if there is no such dimension. `added` counts new ones."""
    rank = len(shape.dims) + added
    if dim is None:
        return None
    if not shape.open and not -max(rank, 1) <= dim < max(rank, 1):
        call.fail_on_sizes(NO_SUCH_DIM, shape=shape, dim=dim, rank=rank)
    return None if not -rank <= dim < rank or (shape.open and dim >= 0) else dim % rank


def with_rank(call: Call, shape: Shape, rank: int, parameter: str = "input") -> Shape:
    """The shape of an argument that must have just this many dimensions."""
    missing = rank - len(shape.dims)
    if missing < 0 or (missing and not shape.open):
        needs = f"{rank} dimension{'s' * (rank != 1)}"
        call.fail_on_sizes(WRONG_RANK, parameter, shape=shape, needs=needs)
    return Shape((*(unknown_dim() for _ in range(missing)), *shape.dims)) if shape.open else shape


def resized(call: Call, shape: Shape, dim: int | None, size: Dim) -> Shape:
    """The shape with a new size along one dimension."""
    axis = axis_of(call, shape, dim)
    if axis is None and shape.open and dim is not None and 0 < dim < _MAX_RANK:
        return Shape(tuple(unknown_dim() for _ in range(dim + 1)), open=True)
    return shape.blurred() if axis is None else shape.spliced(axis, axis + 1, size)


def quotient(whole: Iterable[Dim], part: Iterable[Dim]) -> Dim | None:
    """One product of sizes over another, where they cancel."""
    (number, symbols), (divisor, cancelled) = shapes.factors(whole), shapes.factors(part)
    left = list(symbols)
    for each in cancelled:
        if each not in left:
            return None
        left.remove(each)
    return None if not divisor or number % divisor else shapes.product([number // divisor, *left])


def fits_into(shape: Shape, target: Shape) -> bool:
    """Whether `shape` might broadcast to `target`, which cannot grow."""
    if not target.open and len(shape.dims) > len(target.dims):
        return False
    pairs = zip(reversed(shape.dims), reversed(target.dims), strict=False)
    return not any(one != 1 and _clash(one, other) for one, other in pairs)


def _clash(one: Dim, other: Dim) -> bool:
    return shapes.differ(one, other) or (other == 1 and shapes.exceeds_one(one))


def broadcast(call: Call, left: Shape, right: Shape) -> Shape:
    if right is SCALAR or left is right:
        return left
    if left is SCALAR:
        return right
    if left.dims == right.dims and not (left.open or right.open):
        return left
    if _meets_samples(left, right) or _meets_samples(right, left):
        call.fail_on_sizes(NO_BROADCAST, left=left, right=right)
    dims: list[Dim] = []
    for one, other in zip_longest(reversed(left.dims), reversed(right.dims)):
        if one is None or other is None:
            is_open, size = (left.open, other) if one is None else (right.open, one)
            dims.append(unknown_dim() if is_open and not shapes.exceeds_one(size) else size)
        elif one == 1 or other == 1 or shapes.same(one, other):
            dims.append(other if one == 1 else one)
        elif shapes.differ(one, other) or _are_other_multiples(one, other):
            call.fail_on_sizes(NO_BROADCAST, left=left, right=right, sizes=(one, other))
        else:
            sure = [each for each in (one, other) if shapes.exceeds_one(each)]
            numbers = [each for each in sure if isinstance(each, int)]
            dims.append((numbers or sure or [unknown_dim()])[0])
    is_open = (left.open or right.open) and not (_is_full(left, right) or _is_full(right, left))
    return Shape(tuple(reversed(dims)), is_open)


def _is_setting(size: Dim) -> bool:
    """A number or a width that a model was built with, and no size of its input."""
    number, symbols = shapes.factors([size])
    return number > 0 and all(each.reason in _SETTINGS for each in symbols)


def _are_other_multiples(one: Dim, other: Dim) -> bool:
    """Such as `width` and `2 * width`, which are known not to be the same."""
    symbols = [sorted(map(id, shapes.factors([each])[1])) for each in (one, other)]
    return symbols[0] == symbols[1] and _is_setting(one) and _is_setting(other)


def total(sizes: Sequence[Dim | None]) -> Dim:
    """The sum of some sizes."""
    known = [each for each in sizes if each is not None]
    numbers = [each for each in known if isinstance(each, int)]
    if len(numbers) == len(sizes):
        return sum(numbers)
    if known and all(each is known[0] for each in sizes):
        return shapes.product([len(sizes), known[0]])
    size = unknown_dim()
    if len(known) == len(sizes) and all(map(_is_setting, known)):
        size.slots[_TERMS] = Items(tuple(map(shapes.dim_value, known)))
    return size


def terms_of(size: Dim) -> list[Dim]:
    """The sizes that `total` added up, where they are positive and the sum is not a number."""
    terms = size.slots.get(_TERMS) if isinstance(size, Symbol) else None
    return [as_dim(each) for each in terms.values] if isinstance(terms, Items) else []


def _meets_samples(batch: Shape, vector: Shape) -> bool:
    """Whether one value for each sample of a batch lines up with its features or its pixels."""
    if vector.rank != 1 or (batch.rank or 0) < 2 or not isinstance(width := batch.dims[-1], int):
        return False
    counts = batch.dims[0], vector.dims[0]
    return width > 1 and all(shapes.show(each) == shapes.BATCH for each in counts)


def _is_full(shape: Shape, other: Shape) -> bool:
    """A batch with four dimensions is taken to gain none from a mask or a bias of unknown rank."""
    if (shape.rank or 0) < max(4, len(other.dims)) or 1 in shape.dims:
        return False
    first = shape.dims[0]  # a table of embeddings starts with a setting instead
    return isinstance(first, Symbol) and first.reason is not Reason.PARAMETER


def same(call: Call) -> Shape:
    return shape_of(call.receiver)


def unknown(call: Call) -> Shape:
    return UNKNOWN_SHAPE


def scalar(call: Call) -> Shape:
    return SCALAR


def broadcasting(*parameters: str) -> ShapePolicy:
    def policy(call: Call) -> Shape:
        shape = SCALAR
        for each in parameters:
            shape = broadcast(call, shape, shape_of(call[each]))
        return shape

    return policy


def without(shape: Shape, indices: Iterable[int | None], keep: bool | None) -> Shape:
    """What a reduction over some dimensions leaves."""
    axes = {shape.axis(each) for each in indices}
    if None in axes or keep is None:
        return shape.blurred() if keep else UNKNOWN_SHAPE
    dims = (1 if n in axes else dim for n, dim in enumerate(shape.dims) if keep or n not in axes)
    return Shape(tuple(dims), shape.open)


def reduced(call: Call) -> Shape:
    shape, keep = same(call), "keepdim" in call.event.args and call.flag("keepdim")
    if call.is_none("dim"):
        return SCALAR if keep is False else shape.blurred() if keep else UNKNOWN_SHAPE
    dims = integers(call["dim"]) or [None]
    for each in dims:
        axis_of(call, shape, each)
    return without(shape, dims, keep) if shape.dims or shape.open else SCALAR


def along_dim(call: Call) -> Shape:
    """The same shape, for an operation whose `dim` must exist."""
    shape = same(call)
    axis_of(call, shape, call.integer("dim"))
    return shape
