"""Subscripts, iteration, and the functions that pick or place elements by index."""

from dataclasses import dataclass, field, replace
from functools import partial, reduce

from torchlint.domain import shapes
from torchlint.domain.assumptions import Assumption
from torchlint.domain.library import Call
from torchlint.domain.shapes import SCALAR, UNKNOWN_SHAPE, Dim, Shape, as_dim, unknown_dim
from torchlint.domain.slots import PRESUMED
from torchlint.domain.tensors import Array, Place, Tensor, current, data_in, is_floating, presumed
from torchlint.domain.values import (
    NONE,
    Const,
    Container,
    Items,
    Symbol,
    Value,
    as_int,
    content,
    kind_of,
    number_kind,
)
from torchlint.libraries.pytorch import dtypes, layout, shaping
from torchlint.libraries.pytorch.doubts import is_confirmed, is_surely_tensor
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import (
    DOES_NOT_FIT,
    operation,
    tensor_row,
    with_in_place,
)
from torchlint.libraries.pytorch.ops.reductions import OUT_OF_BOUNDS
from torchlint.libraries.pytorch.ops.views import view
from torchlint.libraries.pytorch.placement import check_devices, has_dimensions
from torchlint.libraries.pytorch.results import derive, mutate
from torchlint.libraries.stdlib.containers import as_slice, is_slice

MASK_MISMATCH = "mask of another shape"  # facts: `shape`, and the `mask`'s shape
NEGATIVE_STEP = "negative step"  # facts: the `slice`

_ELLIPSIS = Const(...)


@dataclass(slots=True)
class _Lookup:
    """An index that is a tensor, an array or a list."""

    shape: Shape
    is_mask: bool

    @property
    def width(self) -> int:
        return len(self.shape.dims) if self.is_mask else 1


@dataclass(slots=True)
class _Selection:
    shape: Shape = UNKNOWN_SHAPE
    is_view: bool | None = None
    axes: list[int | None] = field(default_factory=list)  # of the source, for a view
    cut: list[int] = field(default_factory=list)


def _classified(call: Call, index: Value) -> Value | _Lookup | None:
    """An integer, a slice, `None` or `...` as it is; else a lookup, if enough is known."""
    for each in index.values if isinstance(index, Items) and is_slice(index) else (index,):
        if number_kind(each) == "float":
            call.fail(dtypes.NOT_AN_INDEX, "index", index=each)
    if isinstance(index, Items) and is_slice(index) and (as_int(index.values[2]) or 0) < 0:
        # What a module or a loader is only presumed to hold may be a list of tensors.
        if not is_confirmed(call.receiver):
            call.assume(Assumption.SHARED_METHOD)
        call.fail(NEGATIVE_STEP, "index", slice=index)
    if is_slice(index) or index in (NONE, _ELLIPSIS) or number_kind(index) == "int":
        return index
    data = index if isinstance(index, Array) else presumed(current(index))
    if isinstance(data, Tensor):
        if is_floating(data.dtype):
            call.fail(dtypes.NOT_AN_INDEX, "index", index=data)
        # A GPU tensor takes indices from anywhere, and an assignment moves them where it must.
        is_read = call.event.name != "__setitem__"
        if is_read and tensor(call).device is Place.CPU and data.shape.dims:
            check_devices(call, [tensor(call), data])
    if data and data.dtype and not data.shape.open:
        is_mask = data.dtype in ("bool", "uint8")
        if data.shape.dims:
            return _Lookup(data.shape, is_mask)
        return None if is_mask else unknown_dim()
    if isinstance(index, Container) and index.kind == "list":
        items = content(index)
        if items.values and all(number_kind(each) == "int" for each in items.values):
            return _Lookup(Shape((items.count or unknown_dim(),)), is_mask=False)
    return None


def _width(part: Value | _Lookup) -> int:
    """How many dimensions a part of an index uses up."""
    return part.width if isinstance(part, _Lookup) else int(part not in (NONE, _ELLIPSIS))


def _is_whole(part: Value | _Lookup) -> bool:
    return isinstance(part, Items) and set(part.values) == {NONE}


def _sliced(size: Dim, index: Items) -> tuple[Dim, bool]:
    """What a slice leaves of a size, and whether it surely skips some of it."""
    start, stop, step = index.values
    if step == NONE and stop == NONE and start in (NONE, Const(0)):
        return size, False
    if (bounds := as_slice(index)) and isinstance(size, int):
        length = len(range(size)[bounds])
        return length, step == NONE and length < size
    total = stop.origin if isinstance(stop, Symbol) else None
    if total and total.op == "operator.add" and list(total.args.values()) == [start, Const(1)]:
        return 1, False  # `x[i : i + 1]`
    return unknown_dim(), step == NONE and ((as_int(start) or 0) > 0 or (as_int(stop) or 0) < 0)


def _selection(call: Call, shape: Shape, index: Value) -> _Selection:
    is_tuple = isinstance(index, Items) and not is_slice(index)
    written = index.values if isinstance(index, Items) and is_tuple else (index,)
    found = [_classified(call, each) for each in written]
    parts = [each for each in found if each is not None]
    if len(parts) < len(found) or (isinstance(index, Items) and not index.exact):
        return _Selection()
    is_view = not any(isinstance(each, _Lookup) for each in parts)
    spare = len(shape.dims) - sum(map(_width, parts))
    if shape.open:
        leading = 0
        while leading < len(parts) and parts[leading] == NONE:
            leading += 1
        if leading == len(parts):
            return _Selection(shape, is_view)
        if is_view and parts[0] != _ELLIPSIS and _is_whole(parts[-1]):  # `x[:, 0, :]`
            return _Selection(Shape(shape.dims[-1:], open=True), is_view)
        if parts[0] != _ELLIPSIS or not (is_view or len(parts) == 2):
            return _Selection(is_view=is_view)
        shape = shape.spliced(0, 0, *(unknown_dim() for _ in range(-spare)))
    elif spare < 0:
        needs = f"at least {len(shape.dims) - spare} dimension{'s' * (len(shape.dims) - spare > 1)}"
        call.fail_on_sizes(shaping.WRONG_RANK, "input", shape=shape, needs=needs)
    if parts.count(_ELLIPSIS) > 1:
        return _Selection()
    return _walk(call, shape, parts if _ELLIPSIS in parts else [*parts, _ELLIPSIS], max(spare, 0))


def _walk(call: Call, shape: Shape, parts: list[Value | _Lookup], spare: int) -> _Selection:
    """`spare` dimensions go to the `...` that `parts` hold."""
    result, axis = _Selection(), 0
    dims: list[Dim] = []
    lookups: list[tuple[int, Shape]] = []  # each with its place among `dims`
    for part in parts:
        if isinstance(part, _Lookup):
            covered = shape.dims[axis : axis + part.width]
            if part.is_mask and any(map(shapes.differ, covered, part.shape.dims)):
                call.fail_on_sizes(MASK_MISMATCH, "index", shape=shape, mask=part.shape)
            lookups.append((len(dims), Shape((unknown_dim(),)) if part.is_mask else part.shape))
        elif part == NONE:
            dims.append(1)
            result.axes.append(None)
        elif part == _ELLIPSIS:
            dims += shape.dims[axis : axis + spare]
            result.axes += range(axis, axis + spare)
            axis += spare
        elif isinstance(part, Items):
            size, is_cut = _sliced(shape.dims[axis], part)
            dims.append(size)
            result.axes.append(axis)
            result.cut += [axis] * is_cut
        else:
            _check_position(call, shape, axis, as_int(part))
            result.cut += [axis] * (shape.dims[axis] != 1)
        axis += _width(part)
    if lookups:
        places = {place for place, _ in lookups}
        place = places.pop() if len(places) == 1 else 0
        dims[place:place] = reduce(partial(shaping.broadcast, call), (s for _, s in lookups)).dims
    result.shape, result.is_view = Shape(tuple(dims), shape.open), not lookups
    return result


def _check_position(call: Call, shape: Shape, axis: int, position: int | None) -> None:
    size = shape.dims[axis]
    if isinstance(size, int) and position is not None and not -size <= position < size:
        dim = axis - len(shape.dims) if shape.open else axis
        call.fail_on_sizes(OUT_OF_BOUNDS, shape=shape, dim=dim, asked=f"index {position}")


def subscript(call: Call, source: Tensor, index: Value) -> Tensor:
    chosen = _selection(call, source.shape, index)
    if chosen.is_view:
        order = None if chosen.shape.open else layout.rearranged(source, chosen.axes, chosen.cut)
        return view(call, source, chosen.shape, order)
    call.event.inputs = (source,)
    return derive(call, chosen.shape, source.dtype)


def along(axis: int, index: Value) -> Items:
    """The subscript that applies `index` to one dimension, counted from the end if negative."""
    whole = span(NONE, NONE)
    return Items((*[whole] * axis, index) if axis >= 0 else (_ELLIPSIS, index, *[whole] * ~axis))


def span(start: Value, stop: Value) -> Items:
    return Items((start, stop, NONE), fields=("start", "stop", "step"))


@tensor_row("__getitem__", "input:tensor, index")
def _get(call: Call) -> Value:
    if kind_of(call["index"]) == "str":
        return call.unknown()
    return subscript(call, tensor(call), call["index"])


def _has_mask(index: Value) -> bool:
    return any((like := presumed(each)) and like.dtype == "bool" for each in data_in([index]))


def _check_stored(call: Call, target: Tensor, value: Tensor) -> None:
    """A slice copies from any device. Indices and masks do that only with a single number."""
    if any(size != 1 for size in value.shape.dims) or (value.shape.open and has_dimensions(value)):
        check_devices(call, [target, value], target)


@tensor_row("__setitem__", "input:tensor, index, value")
def _set(call: Call) -> Value:
    target, value = tensor(call), presumed(call["value"])
    chosen = _selection(call, target.shape, call["index"])
    if value:
        dims = value.shape.dims
        while dims and not shapes.exceeds_one(dims[0]):  # leading sizes of 1 are dropped
            dims = dims[1:]
        if not shaping.fits_into(Shape(dims), chosen.shape):
            call.fail_on_sizes(DOES_NOT_FIT, shape=value.shape, target=chosen.shape)
        if chosen.is_view is False or _has_mask(call["index"]):
            _check_stored(call, target, value)
        if chosen.is_view is False and dims:
            dtypes.agreed(call, target, value)
    call.event.inputs = (target, *data_in([call["value"]]))
    index = call["index"]
    suits_list = is_slice(index) or not (isinstance(index, Items) or presumed(index))
    if is_confirmed(target) or (is_surely_tensor(target) and not suits_list):
        mutate(call, target)
    else:  # arrays and lists are assigned to as well, so it stays unknown
        call.event.mutates = target
        if target.requires_grad is False:
            call.store.write(target.identity, PRESUMED, replace(target, requires_grad=None))
    return NONE


@tensor_row("__iter__", "input:tensor")
def _rows(call: Call) -> Value:
    source = tensor(call)
    if source.shape.rank == 0:
        call.fail_on_sizes(shaping.WRONG_RANK, "input", shape=SCALAR, needs="at least 1 dimension")
    size = source.shape.size(0)
    row = subscript(call, source, unknown_dim())
    return Items((row,), exact=False, length=size if isinstance(size, int) else None)


@tensor_row("select", "input:tensor, dim, index")
def _select(call: Call) -> Value:
    source, dim, position = tensor(call), call.integer("dim"), call.integer("index")
    if dim is None or shaping.axis_of(call, source.shape, dim) is None:
        return view(call, source, UNKNOWN_SHAPE)
    return subscript(call, source, along(dim, unknown_dim() if position is None else call["index"]))


@tensor_row("narrow", "input:tensor, dim, start, length")
def _narrow(call: Call) -> Value:
    source = tensor(call)
    shape = shaping.resized(call, source.shape, call.integer("dim"), as_dim(call["length"]))
    return view(call, source, shape, source.order)


def _matched_index(call: Call) -> Shape:
    """The shape of an index that must have the rank of the input."""
    dtypes.check_index(call)
    shape, index = shaping.along_dim(call), shaping.shape_of(call["index"])
    if shape.rank and index.rank != 0 and 0 not in index.dims:
        return shaping.with_rank(call, index, shape.rank, "index")
    return index


def _scattered(call: Call) -> Shape:
    _matched_index(call)
    if source := presumed(call["src"]):
        dtypes.agreed(call, tensor(call), source)
    return shaping.same(call)


def _selected(call: Call) -> Shape:
    dtypes.check_index(call)
    index = shaping.shape_of(call["index"])
    if len(index.dims) > 1:
        call.fail_on_sizes(shaping.WRONG_RANK, "index", shape=index, needs="1 dimension")
    size = unknown_dim() if index.open else shapes.product(index.dims)
    return shaping.resized(call, shaping.same(call), call.integer("dim"), size)


def _placed(call: Call) -> Shape:
    dtypes.check_index(call)
    if source := presumed(call.get("source")):
        dtypes.agreed(call, tensor(call), source)
    return shaping.along_dim(call)


def _put(call: Call) -> Shape:
    target, values = tensor(call), tensor(call, "values")
    if has_dimensions(values):
        check_devices(call, [target, values], target)
    return target.shape


def _one_hot(call: Call) -> Shape:
    dtypes.check_index(call, "tensor")
    old, count = shaping.shape_of(call["tensor"]), as_dim(call["num_classes"])
    return Shape((*old.dims, unknown_dim() if count == -1 else count), old.open)


_BY_INDEX = "input:tensor, dim, index:tensor"
operation("gather", _BY_INDEX, _matched_index, order=layout.plain)
operation("index_select", _BY_INDEX, _selected)
for _name in ("scatter", "scatter_add", "scatter_reduce"):
    operation(with_in_place(_name), f"{_BY_INDEX}, src:operand=None", _scattered)
for _name in ("index_add", "index_copy"):
    operation(with_in_place(_name), f"{_BY_INDEX}, source:tensor", _placed)
operation(with_in_place("index_fill"), f"{_BY_INDEX}, value", _placed)
operation(with_in_place("index_put"), "input:tensor, indices, values:index", _put)
operation(with_in_place("put"), "input:tensor, index:tensor, source:tensor")
operation("take", "input:tensor, index:tensor", lambda call: shaping.shape_of(call["index"]))
operation("take_along_dim", "input:tensor, indices:tensor, dim=None", shaping.unknown)
operation(
    "F.one_hot",
    "tensor:tensor, num_classes=-1",
    _one_hot,
    dtypes.always("int64"),
    order=layout.plain,
)
