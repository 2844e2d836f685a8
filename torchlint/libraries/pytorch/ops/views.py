"""Operations that arrange the same elements in another way."""

from collections.abc import Sequence
from dataclasses import replace

from torchlint.domain import guards, shapes
from torchlint.domain.library import LIBRARY, Call, Row
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape, product, unknown_dim
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Api, Items, Value, items_of
from torchlint.libraries.pytorch import dtypes, layout, shaping
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import checked, operation, tensor_row
from torchlint.libraries.pytorch.results import derive, mutate

WRONG_COUNT = "wrong number of elements"  # facts: `shape`, and the `target` with its -1
NOT_CONTIGUOUS = "not contiguous"  # facts: `target`
NO_EXPAND = "does not expand"  # facts: `shape` and `target`

_EXPANSIONS = ("expand", "expand_as", "broadcast_to")


def view(call: Call, source: Tensor, shape: Shape, order: layout.Order = None) -> Tensor:
    call.event.inputs = (source,)
    return derive(call, shape, source.dtype, order=order, view_of=source)


def picked(
    call: Call, source: Tensor, axes: Sequence[int | None], old: Shape | None = None
) -> Tensor:
    """A view with these `axes` of the source; `None` is a new one of size 1.

    `old` is the shape of the source, where the operation tells more about it.
    """
    old = old or source.shape
    shape = Shape(tuple(1 if each is None else old.dims[each] for each in axes), old.open)
    return view(call, source, shape, layout.rearranged(replace(source, shape=old), axes))


def resolved(call: Call, shape: Shape, target: Shape) -> Shape:
    """The `target` of a reshape, with its -1 worked out."""
    stated = [each for each in target.dims if each != -1]
    blanks = len(target.dims) - len(stated)
    if target.open or any(isinstance(each, int) and each <= 0 for each in stated):
        return target.blurred()
    ratio = None if shape.open else shaping.quotient(shape.dims, stated)
    if blanks > 1 or (not shape.open and _miscounts(shape.dims, stated, blanks)):
        call.fail_on_sizes(WRONG_COUNT, shape=shape, target=target)
    size = unknown_dim() if ratio is None else ratio
    return Shape(tuple(size if each == -1 else each for each in target.dims))


def _miscounts(old: Sequence[Dim], new: Sequence[Dim], blanks: int) -> bool:
    (has, symbols), (wants, wanted) = shapes.factors(old), shapes.factors(new)
    if sorted(map(id, symbols)) == sorted(map(id, wanted)):
        return has % wants != 0 if blanks else has != wants
    return not symbols and has % wants != 0


def reshaped(call: Call, source: Tensor, shape: Shape) -> Tensor:
    """A view where the memory allows one, and else a copy."""
    if not source.order:
        return view(call, source, shape, source.order)
    call.event.inputs = (source,)
    order = () if layout.blocks_view(source, shape) else None
    return derive(call, shape, source.dtype, order=order)


def _with_seams(source: Tensor) -> Tensor:
    """An expanded dimension has stride 0, so it cannot be merged with one that is not."""
    made = source.origin
    old = shaping.shape_of(made.receiver) if made and made.name in _EXPANSIONS else UNKNOWN_SHAPE
    if old.open or source.shape.open:
        return source
    before = [1] * (len(source.shape.dims) - len(old.dims)) + list(old.dims)
    order, previous = list[int](), None
    for axis, (was, size) in enumerate(zip(before, source.shape.dims, strict=True)):
        if was != 1 and not shapes.same(was, size):
            return source
        if size != 1:
            order += [layout.GAP] * (previous is (was != 1))
            previous = was == 1
        order.append(axis)
    return replace(source, order=layout.normal(order))


def _viewed(call: Call, target: Shape) -> Value:
    source = tensor(call)
    shape = resolved(call, source.shape, target)
    is_blocked = layout.blocks_view(source, shape) or layout.blocks_view(_with_seams(source), shape)
    tested = (each for test in call.event.guard for each in guards.subjects(test))
    if is_blocked and not any(each in source.shape.dims for each in tested):  # it may then be 1
        call.fail_on_sizes(NOT_CONTIGUOUS, target=target)
    return view(call, source, shape, () if source.order == () else None)


@tensor_row("Tensor.view", "input:tensor, *size")
def _view(call: Call) -> Value:
    sizes = items_of(call["size"])
    if not sizes or not sizes.values or isinstance(sizes.values[0], Api):  # as another dtype
        return derive(
            call, dtype=dtypes.as_dtype(sizes.values[0]) if sizes and sizes.values else None
        )
    return _viewed(call, shaping.sizes_in(call, "size"))


@tensor_row("reshape", "input:tensor, *shape")
def _reshape(call: Call) -> Value:
    source = tensor(call)
    return reshaped(call, source, resolved(call, source.shape, shaping.sizes_in(call, "shape")))


@tensor_row("Tensor.view_as", "input:tensor, other")
def _view_as(call: Call) -> Value:
    other = shaping.shape_of(call["other"])
    return view(call, tensor(call), other) if other.open else _viewed(call, other)


@tensor_row("Tensor.reshape_as", "input:tensor, other")
def _reshape_as(call: Call) -> Value:
    source, other = tensor(call), shaping.shape_of(call["other"])
    return reshaped(call, source, other if other.open else resolved(call, source.shape, other))


@tensor_row("flatten ravel", "input:tensor, start_dim=0, end_dim=-1")
def _flatten(call: Call) -> Value:
    source, first, last = tensor(call), call.integer("start_dim"), call.integer("end_dim")
    old, shape = source.shape, UNKNOWN_SHAPE
    start, end = shaping.axis_of(call, old, first), shaping.axis_of(call, old, last)
    if start is not None and end is not None and start <= end:
        shape = old.spliced(start, end + 1, product(old.dims[start : end + 1]))
    elif first is not None and first >= 0 and last == -1:
        shape = Shape(tuple(unknown_dim() for _ in range(first + 1)))
    result = reshaped(call, source, shape)
    if source.is_leaf is not False and (old.open or shape.rank == old.rank):
        result.is_leaf = result.is_leaf or None  # with nothing to merge, it is the tensor itself
    return result


@tensor_row("unflatten", "input:tensor, dim, sizes")
def _unflatten(call: Call) -> Value:
    source, sizes = tensor(call), shaping.sizes_in(call, "sizes")
    axis = shaping.axis_of(call, source.shape, call.integer("dim"))
    if axis is None or sizes.open:
        return view(call, source, UNKNOWN_SHAPE)
    parts = resolved(call, Shape((source.shape.dims[axis],)), sizes)
    shape = source.shape.spliced(axis, axis + 1, *parts.dims)
    return view(call, source, shape, () if source.order == () else None)


@tensor_row("Tensor.contiguous", "input:tensor, memory_format=None")
def _contiguous(call: Call) -> Value:
    source = tensor(call)
    order = () if call.is_none("memory_format") else None
    result = derive(call, source.shape, source.dtype, order=order)
    if not source.order and source.requires_grad is not False:  # it may be the tensor itself
        result.is_leaf = False if source.is_leaf is False and result.requires_grad else None
    return result


@tensor_row("unsqueeze unsqueeze_", "input:tensor, dim")
def _unsqueeze(call: Call) -> Value:
    source, dim = tensor(call), call.integer("dim")
    old = source.shape
    axis = shaping.axis_of(call, old, dim, added=1)
    if axis is not None and not old.open:
        return picked(call, source, [*range(axis), None, *range(axis, len(old.dims))])
    if axis is not None:
        shape = old.spliced(axis, axis, 1)
    else:
        shape = old if dim == 0 else old.spliced(0, 0, 1).blurred()
    return view(call, source, shape, () if source.order == () else None)


@tensor_row("squeeze squeeze_", "input:tensor, dim=None")
def _squeeze(call: Call) -> Value:
    source = tensor(call)
    if len(listed := call.rest.positional) > 1:  # `x.squeeze(0, 1)`
        call.event.args["dim"] = Items(tuple(each.value for each in listed))
    old = source.shape
    axes: Sequence[int | None] = [None] if old.open else range(len(old.dims))
    if not call.is_none("dim"):
        axes = [shaping.axis_of(call, old, n) for n in shaping.integers(call["dim"]) or [None]]
    sizes = [None if each is None else old.dims[each] for each in axes]
    if not all(each == 1 or shapes.exceeds_one(each) for each in sizes):
        return view(call, source, UNKNOWN_SHAPE, () if source.order == () else None)
    left = [n for n, size in enumerate(old.dims) if size != 1 or n not in axes]
    return picked(call, source, left)


def _swapped(call: Call, first: int | None, second: int | None) -> Value:
    source = tensor(call)
    old = source.shape
    one, other = shaping.axis_of(call, old, first), shaping.axis_of(call, old, second)
    if one is None or other is None:
        return view(call, source, old.blurred())
    axes = list(range(len(old.dims)))
    axes[one], axes[other] = other, one
    return picked(call, source, axes)


@tensor_row("transpose transpose_ swapaxes swapdims", "input:tensor, dim0, dim1, *more")
def _transpose(call: Call) -> Value:
    more = call["more"]
    if (isinstance(more, Items) and more.values) or "dim1" not in call.event.given:
        return view(call, tensor(call), UNKNOWN_SHAPE)  # NumPy's method of this name
    return _swapped(call, call.integer("dim0"), call.integer("dim1"))


@tensor_row("Tensor.T Tensor.H", "input:tensor", is_property=True)
def _reversed(call: Call) -> Value:
    source = tensor(call)
    if source.shape.open:
        return view(call, source, UNKNOWN_SHAPE)
    if not source.shape.dims:
        return replace(
            view(call, source, source.shape), is_leaf=None
        )  # it may be the tensor itself
    return picked(call, source, range(len(source.shape.dims))[::-1])


@tensor_row("t t_", "input:tensor")
def _t(call: Call) -> Value:
    shape = tensor(call).shape
    if len(shape.dims) > 2:
        call.fail_on_sizes(shaping.WRONG_RANK, "input", shape=shape, needs="at most 2 dimensions")
    if len(shape.dims) == 2:
        return picked(call, tensor(call), [1, 0], Shape(shape.dims))
    return _reversed(call)


@tensor_row("Tensor.mT Tensor.mH", "input:tensor", is_property=True)
def _matrix_transpose(call: Call) -> Value:
    return _swapped(call, -2, -1) if tensor(call).shape.dims else _reversed(call)


@tensor_row("permute", "input:tensor, *dims")
def _permute(call: Call) -> Value:
    source, dims = tensor(call), shaping.integers(call["dims"])
    if not dims:
        return view(call, source, source.shape.blurred())
    old = shaping.with_rank(call, source.shape, len(dims))
    axes = [shaping.axis_of(call, old, each) for each in dims]
    if len(set(axes) - {None}) < len(axes):
        return view(call, source, old.blurred())
    return picked(call, source, axes, old)


@tensor_row("movedim moveaxis", "input:tensor, source, destination")
def _movedim(call: Call) -> Value:
    source = tensor(call)
    start = shaping.axis_of(call, source.shape, call.integer("source"))
    end = shaping.axis_of(call, source.shape, call.integer("destination"))
    if start is None or end is None:
        return view(call, source, source.shape.blurred())
    axes = list(range(len(source.shape.dims)))
    axes.insert(end, axes.pop(start))
    return picked(call, source, axes)


def _expanded(call: Call, target: Shape) -> Value:
    source = tensor(call)
    old, extra = source.shape, len(target.dims) - len(source.shape.dims)
    known = [*(unknown_dim() for _ in range(extra)), *old.dims][-len(target.dims) :]
    dims = (was if size == -1 else size for was, size in zip(known, target.dims, strict=False))
    shape = Shape(tuple(dims), target.open)
    if not shaping.fits_into(old, shape):
        call.fail_on_sizes(NO_EXPAND, shape=old, target=target)
    return view(call, source, shape)


@tensor_row("Tensor.expand", "input:tensor, *size")
@tensor_row("broadcast_to", "input:tensor, *size")
def _expand(call: Call) -> Value:
    return _expanded(call, shaping.sizes_in(call, "size"))


@tensor_row("Tensor.expand_as", "input:tensor, other")
def _expand_as(call: Call) -> Value:
    return _expanded(call, shaping.shape_of(call["other"]))


@tensor_row("Tensor.unfold", "input:tensor, dimension, size, step")
def _unfold(call: Call) -> Value:
    source, size, step = tensor(call), shapes.as_dim(call["size"]), call.integer("step")
    old, dim = source.shape, call.integer("dimension")
    length, count = old.size(dim), None
    if isinstance(length, int) and isinstance(size, int) and step and length >= size:
        count = (length - size) // step + 1
    shape = shaping.resized(call, old, dim, count or unknown_dim())
    return view(call, source, Shape((*shape.dims, size), shape.open))


def _resize(call: Call) -> Value:
    like = call.get("the_template")
    shape = shaping.sizes_in(call, "size") if "size" in call.event.args else shaping.shape_of(like)
    call.event.inputs = (tensor(call),)
    return mutate(call, tensor(call), shape=shape, order=None)


# These may leave any shape, so they skip the checks of other operations that work in place.
for _name, _signature in {
    "resize_": "input:tensor, *size",
    "resize_as_": "input:tensor, the_template",
    "set_": "input:tensor",
    "as_strided_": "input:tensor",
}.items():
    _name = f"torch.Tensor.{_name}"
    LIBRARY.rows[_name] = Row(_name, _signature, checked(_signature, _resize))


def _as_real(call: Call) -> Shape:
    shape = shaping.same(call)
    return Shape((*shape.dims, 2), shape.open)


operation("as_strided", "input:tensor, size", lambda c: shaping.sizes_in(c, "size"), view=True)
operation("torch.view_as_real", shape=_as_real, dtype=dtypes.real(), view=True)
operation(
    "torch.view_as_complex",
    shape=lambda call: shaping.without(shaping.same(call), [-1], keep=False),
    dtype=dtypes.complex_of,
    view=True,
)
