"""Indexing, reshaping, joining and casting arrays, and reading their sizes."""

from dataclasses import replace

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.shapes import (
    UNKNOWN_SHAPE,
    Dim,
    Shape,
    as_dim,
    dim_value,
    product,
    unknown_dim,
)
from torchlint.domain.tensors import Array, is_floating, is_integral, presumed
from torchlint.domain.values import NONE, Api, Const, Items, Value, as_int, items_of, number_kind
from torchlint.libraries.pytorch.arrays.creation import spelled_shape
from torchlint.libraries.pytorch.arrays.values import (
    NDARRAY,
    add_function,
    as_array,
    computed,
    converted,
    is_from_table,
    made,
    prepended,
    promote,
    requested,
)
from torchlint.libraries.pytorch.shaping import as_shape
from torchlint.libraries.stdlib.containers import as_slice, is_slice

INDEX = f"{NDARRAY}.__getitem__"
FLIPS = ("numpy.flip", "numpy.fliplr", "numpy.flipud")
_ELLIPSIS = Const(...)


def index_parts(index: Value) -> tuple[Value, ...]:
    """What stands between the commas of a subscript."""
    is_tuple = isinstance(index, Items) and index.exact and not is_slice(index)
    return index.values if is_tuple and isinstance(index, Items) else (index,)


def steps_backward(part: Value) -> bool:
    return isinstance(part, Items) and is_slice(part) and (as_int(part.values[2]) or 1) < 0


def _sliced(size: Dim, part: Value) -> Dim:
    bounds = as_slice(part)
    if bounds and isinstance(size, int):
        return len(range(size)[bounds])
    return size if bounds in (slice(None), slice(None, None, -1)) else unknown_dim()


def _is_position(part: Value) -> bool:
    is_numpy_integer = isinstance(part, Array) and part.is_scalar and part.dtype == "int64"
    return bool(is_numpy_integer) or number_kind(part) == "int"


def _indexed(shape: Shape, parts: tuple[Value, ...]) -> Shape:
    consumed = sum(each not in (NONE, _ELLIPSIS) for each in parts)
    if shape.open or consumed > len(shape.dims):
        keeps_one = any(is_slice(each) or each == NONE for each in parts)
        return Shape((unknown_dim(),) * keeps_one, open=True)
    dims, rest = list[Dim](), list(shape.dims)
    for part in parts:
        if part == NONE:
            dims.append(1)
        elif part == _ELLIPSIS:
            skipped = len(shape.dims) - consumed
            dims, rest = dims + rest[:skipped], rest[skipped:]
        elif not rest:
            return UNKNOWN_SHAPE
        elif is_slice(part):
            dims.append(_sliced(rest.pop(0), part))
        elif _is_position(part):
            rest.pop(0)
        else:
            return _picked(shape, parts)
    return Shape((*dims, *rest))


def _picked(shape: Shape, parts: tuple[Value, ...]) -> Shape:
    """Indexing by an array, a list or an unknown."""
    chooser = as_array(parts[0])
    if len(parts) > 1 or chooser is None or chooser.dtype is None:
        return Shape((unknown_dim(),) * any(map(is_slice, parts)), open=True)
    if chooser.dtype == "bool":
        is_flat = chooser.shape.rank == 1
        return shape.spliced(0, 1, unknown_dim()) if is_flat else Shape((unknown_dim(),), True)
    return Shape(chooser.shape.dims + shape.dims[1:], chooser.shape.open)


def _may_hold_objects(array: Array) -> bool:
    """As a column of a table does once lists or arrays have been put in its cells."""
    if array.dtype is not None:
        return False
    return array.shape.open or (array.shape.rank == 1 and not is_from_table(array))


@LIBRARY.row(INDEX, "input, index")
def _get(call: Call) -> Value:
    source, parts = converted(call.receiver), index_parts(call["index"])
    stays_array = any(is_slice(each) or each in (NONE, _ELLIPSIS) for each in parts)
    if _may_hold_objects(source) and not stays_array:
        return call.unknown()
    result = computed(call, _indexed(source.shape, parts), source.dtype)
    if _ELLIPSIS in parts:
        result.is_scalar = False
    if source.negative_strides is not False:
        result.negative_strides = None
    elif any(map(steps_backward, parts)):
        result.negative_strides = all(is_slice(each) or each == _ELLIPSIS for each in parts) or None
    return result


@LIBRARY.row(f"{NDARRAY}.__iter__", "input")
def _rows(call: Call) -> Value:
    source = converted(call.receiver)
    shape, size = _indexed(source.shape, (Const(0),)), source.shape.size(0)
    row = call.unknown() if source.dtype is None else computed(call, shape, source.dtype)
    return Items((row,), exact=False, length=size if isinstance(size, int) else None)


def _view(call: Call, shape: Shape) -> Value:
    source = as_array(call.receiver)
    if source is None:
        return call.unknown()
    strides = False if source.negative_strides is False else None
    is_scalar = False if shape.dims else source.is_scalar and None
    return Array(shape, source.dtype, is_scalar, strides, call.event)


def _reshaped(call: Call, wanted: Shape) -> Value:
    source = converted(call.receiver).shape
    if -1 not in wanted.dims:
        return _view(call, wanted)
    total, others = product(source.dims), product(each for each in wanted.dims if each != -1)
    free = total if others == 1 and not source.open else unknown_dim()
    if isinstance(total, int) and isinstance(others, int) and others > 0 and not source.open:
        free = total // others
    return _view(call, Shape(tuple(free if each == -1 else each for each in wanted.dims)))


def _flattened(call: Call) -> Value:
    flat = _reshaped(call, Shape((-1,)))
    return replace(flat, negative_strides=False) if isinstance(flat, Array) else flat


def _transpose(call: Call) -> Value:
    shape, axes = converted(call.receiver).shape, call.get("axes")
    if axes == NONE or (isinstance(axes, Items) and axes.count == 0):
        return _view(call, UNKNOWN_SHAPE if shape.open else Shape(shape.dims[::-1]))
    order = as_shape(axes)
    if order.open:
        return _view(call, shape.blurred())
    sizes = (shape.size(each if isinstance(each, int) else None) for each in order.dims)
    return _view(call, Shape(tuple(unknown_dim() if each is None else each for each in sizes)))


def _expand_dims(call: Call) -> Value:
    shape, axis = converted(call.receiver).shape, call.integer("axis")
    place = shape.spliced(0, 0, 1).axis(axis)
    return _view(
        call, UNKNOWN_SHAPE if place is None or shape.open else shape.spliced(place, place, 1)
    )


def _squeeze(call: Call) -> Value:
    shape = converted(call.receiver).shape
    if (axis := shape.axis(call.integer("axis"))) is not None:
        return _view(call, shape.spliced(axis, axis + 1))
    is_known = call.is_none("axis") and all(isinstance(each, int) for each in shape.dims)
    kept = Shape(tuple(each for each in shape.dims if each != 1))
    return _view(call, kept if is_known and not shape.open else UNKNOWN_SHAPE)


def _flip(call: Call) -> Value:
    source = converted(call.receiver)
    negative = True if source.negative_strides is False else None
    return Array(
        source.shape,
        source.dtype,
        False if source.is_scalar is False else None,
        negative,
        call.event,
    )


def _rotate(call: Call) -> Value:
    source = converted(call.receiver)
    return Array(source.shape.blurred(), source.dtype, origin=call.event)


def _stack(call: Call) -> Value:
    whole = converted(call.receiver)
    axis = whole.shape.axis(call.integer("axis"))
    if axis is None or whole.shape.open or (whole.dtype is None and whole.shape.rank == 1):
        return made(call, prepended(unknown_dim(), UNKNOWN_SHAPE), requested(call, whole.dtype))
    rest = whole.shape.spliced(0, 1)
    return made(call, rest.spliced(axis, axis, whole.shape.dims[0]), requested(call, whole.dtype))


def _concatenate(call: Call) -> Value:
    items = items_of(call.receiver) or Items((), exact=False)
    parts = [converted(each) for each in items.values] or [Array()]
    shape = parts[0].shape
    axis = shape.axis(call.integer("axis"))
    if axis is None or shape.open:
        shape = prepended(unknown_dim(), UNKNOWN_SHAPE)
    else:
        sizes = [size for each in parts if isinstance(size := each.shape.size(axis), int)]
        is_known = items.exact and len(sizes) == len(parts)
        shape = shape.spliced(axis, axis + 1, sum(sizes) if is_known else unknown_dim())
    return made(call, shape, requested(call, promote(each.dtype for each in parts)))


def _rearranged(call: Call) -> Value:
    """New memory with the same dtype, in a shape that is not followed."""
    source = converted(call.receiver)
    shape = prepended(unknown_dim(), UNKNOWN_SHAPE) if source.is_scalar is False else UNKNOWN_SHAPE
    return made(call, shape, source.dtype)


def _sorted_shape(call: Call) -> Shape:
    shape = converted(call.receiver).shape
    is_flattened = "axis" in call.event.given and call.is_none("axis")
    return Shape((unknown_dim(),)) if is_flattened or shape.rank == 0 else shape


def _copy(call: Call) -> Value:
    source = converted(call.receiver)
    is_scalar = source.is_scalar and call.event.op != "numpy.copy"
    return replace(made(call, source.shape, requested(call, source.dtype)), is_scalar=is_scalar)


def _size(call: Call) -> Value:
    shape = converted(call.receiver).shape
    return call.unknown("int") if shape.open else dim_value(product(shape.dims))


def _sizes(call: Call) -> Value:
    shape = converted(call.receiver).shape
    if shape.open:
        return Items((unknown_dim(),), exact=False, node=call.node)
    return Items(tuple(map(dim_value, shape.dims)), node=call.node)


def _rank(call: Call) -> Value:
    rank = converted(call.receiver).shape.rank
    return call.unknown("int") if rank is None else Const(rank)


def _dtype(call: Call) -> Value:
    dtype = converted(call.receiver).dtype
    return Api(f"numpy.{dtype}") if dtype else call.unknown()


@LIBRARY.row(f"{NDARRAY}.__len__", "input")
def _length(call: Call) -> Value:
    size = converted(call.receiver).shape.size(0)
    return call.unknown("int") if size is None else dim_value(size)


@LIBRARY.row(f"{NDARRAY}.item", "input")
def _item(call: Call) -> Value:
    dtype = converted(call.receiver).dtype
    return call.unknown("float" if is_floating(dtype) else "int" if is_integral(dtype) else None)


def _method_reshape(call: Call) -> Value:
    sizes = call.iterate(call["shape"])
    is_spread = sizes.exact and len(sizes.values) > 1
    return _reshaped(
        call, Shape(tuple(map(as_dim, sizes.values))) if is_spread else as_shape(sizes)
    )


add_function("np.reshape", "input, shape", lambda c: _reshaped(c, spelled_shape(c["shape"])))
add_function(".reshape", "input, *shape", _method_reshape)
add_function(".flatten ravel", "input", _flattened)
add_function("np.transpose", "input, axes=None", _transpose)
add_function(".transpose", "input, *axes", _transpose)
add_function(
    "swapaxes np.moveaxis np.rollaxis",
    "input",
    lambda call: _view(call, converted(call.receiver).shape.blurred()),
)
add_function("np.expand_dims", "input, axis", _expand_dims)
add_function("squeeze", "input, axis=None", _squeeze)
for _name in FLIPS:
    LIBRARY.add(_name, "input, axis=None", _flip)
add_function("np.rot90", "input, k=1", _rotate)
add_function("np.stack", "input, axis=0", _stack)
add_function("np.concatenate", "input, axis=0", _concatenate)
for _name in ("vstack", "hstack", "dstack", "column_stack", "pad", "delete"):
    add_function(f"np.{_name}", "input", _rearranged)
add_function(
    "argsort",
    "input",
    lambda call: (
        call.unknown() if presumed(call.receiver) else made(call, _sorted_shape(call), "int64")
    ),
)
add_function("np.sort", "input", lambda c: made(c, _sorted_shape(c), converted(c.receiver).dtype))
add_function("np.copy", "input", _copy)
add_function(".copy", "input", _copy)
add_function(".astype", "input, dtype", _copy)
add_function(".__setitem__", "input, index, value", lambda _: NONE)
_PROPERTIES: dict[str, Transfer] = {
    "shape": _sizes, "ndim": _rank, "size": _size, "dtype": _dtype, "T": _transpose,
}  # fmt: skip
for _name in ("real", "imag", "flat", "data", "base", "strides", "flags", "nbytes", "itemsize"):
    _PROPERTIES[_name] = Call.unknown
for _name, _transfer in _PROPERTIES.items():
    LIBRARY.add(f"{NDARRAY}.{_name}", "input", _transfer, is_property=True)


@LIBRARY.row(f"{NDARRAY}.resize", "input")
def _resize(call: Call) -> Value:
    """It works in place. An array has no snapshots, so its shape is forgotten on every path."""
    if isinstance(array := call["input"], Array):
        array.shape = UNKNOWN_SHAPE
    return NONE
