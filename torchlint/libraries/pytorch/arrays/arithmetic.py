"""Arithmetic, comparisons and reductions on arrays.

NumPy's functions hand a tensor or a table back as it came, so an unknown operand gives an
unknown result.
"""

import math
from dataclasses import replace

from torchlint.domain.library import Call, Transfer, Violation
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import SCALAR, UNKNOWN_SHAPE, Shape
from torchlint.domain.tensors import Array, is_floating, is_integral, presumed
from torchlint.domain.values import Const, Items, Value, as_int, items_of, kind_of, number_kind
from torchlint.libraries.pytorch import shaping
from torchlint.libraries.pytorch.arrays.values import (
    add_function,
    as_array,
    computed,
    floated,
    is_from_table,
    promote,
    requested,
)

_FLOAT_FUNCTIONS = "sqrt exp log log2 log10 log1p expm1 sin cos tan tanh arctan"
_REDUCTION = "input, axis=None, *, keepdims=False, dtype=None"


def _operand(value: Value) -> Array | None:
    return None if isinstance(value, Instance) else as_array(value)


def _broadcast(call: Call, left: Shape, right: Shape) -> Shape:
    try:
        return shaping.broadcast(call, left, right)
    except Violation:  # a mistake in NumPy code is not ours to report
        call.event.fault = None
        return UNKNOWN_SHAPE


def _arithmetic_dtype(left: Value, right: Value) -> str | None:
    """A Python number takes the array's dtype, unless that would drop its fraction."""
    for array, number in ((left, right), (right, left)):
        if isinstance(array, Array) and (kind := number_kind(number)):
            if kind == "float" or is_floating(array.dtype):
                return floated(array)
            return None if kind == "number" or array.dtype == "bool" else array.dtype
    operands = [_operand(each) or Array() for each in (left, right)]
    dtype = promote(each.dtype for each in operands)
    widens = any(each.is_scalar is False and each.dtype != dtype for each in operands)
    # Before NumPy 2, a scalar did not widen an array.
    by_array = any(each.is_scalar is False and each.dtype == dtype for each in operands)
    return None if widens and not by_array else dtype


def _binary(gives: str = "promoted") -> Transfer:
    def transfer(call: Call) -> Value:
        values = call["input"], call["other"]
        left, right = map(_operand, values)
        if kind_of(values[0]) == "str":
            return call.unknown("str" if call.event.name == "__mod__" else None)
        is_scalar = any(isinstance(each, Array) and each.is_scalar is not False for each in values)
        if is_scalar and any(map(items_of, values)):  # an integer repeats a list
            return call.unknown()
        if left and left.is_scalar is False and not right and not presumed(values[1]):
            right = Array()
        if not left or not right:
            return call.unknown()
        dtype = "bool" if gives == "bool" else _arithmetic_dtype(*values)
        if gives == "quotient" and (is_integral(dtype) or is_from_table(left)):
            dtype = "float64"
        result = computed(call, _broadcast(call, left.shape, right.shape), dtype)
        is_array = any(each.shape.open and each.is_scalar is False for each in (left, right))
        return replace(result, is_scalar=False) if is_array else result

    return transfer


def _in_place(call: Call) -> Value:
    target = call.receiver
    if isinstance(target, Array) and target.is_scalar is False:
        return target
    return call.unknown()  # a scalar is replaced, and not changed


def _elementwise(gives: str) -> Transfer:
    def transfer(call: Call) -> Value:
        source = _operand(call.receiver)
        if source is None:
            return call.unknown()
        dtype = {"bool": "bool", "same": source.dtype}.get(gives, floated(source))
        if gives == "float" and source.dtype in ("bool", "uint8", "int8", "int16"):
            dtype = None  # the narrowest float that holds it
        if gives == "bounded":
            dtype = source.dtype if is_floating(source.dtype) else None
        result = computed(call, source.shape, dtype)
        return replace(result, is_scalar=source.is_scalar) if source.shape.open else result

    return transfer


def _reduced(call: Call, shape: Shape) -> Shape:
    keep = call.flag("keepdims")
    if call.is_none("axis"):
        return SCALAR if keep is False else shape.blurred() if keep else UNKNOWN_SHAPE
    axes = items_of(call["axis"]) or Items((call["axis"],))
    return shaping.without(shape, map(as_int, axes.values) if axes.exact else [None], keep)


def _reduction(gives: str) -> Transfer:
    def transfer(call: Call) -> Value:
        source = _operand(call.receiver)
        if source is None or (call.event.passed and len(call.event.passed.positional) > 2):
            return call.unknown()
        total = source.dtype if is_floating(source.dtype) or source.dtype == "int64" else None
        dtypes = {"mean": floated(source), "same": source.dtype, "total": total}
        dtype = requested(call, dtypes.get(gives, gives))
        return computed(call, _reduced(call, source.shape), dtype)

    return transfer


def _product(call: Call) -> Value:
    """`np.prod(shape)` is how the width of a layer is often spelled."""
    items = items_of(call.receiver)
    if items is None:
        return _reduction("total")(call)
    sizes = [size for each in items.values if (size := as_int(each)) is not None]
    result = call.unknown()
    if items.exact and 0 < len(sizes) == len(items.values):
        result.default = Const(math.prod(sizes))
    return result


def _matrix_product(call: Call) -> Value:
    left, right = _operand(call["input"]), _operand(call["other"])
    if not left or not right:
        return call.unknown()
    shape = UNKNOWN_SHAPE
    if left.shape.rank in (1, 2) and right.shape.rank in (1, 2):
        shape = Shape(left.shape.dims[:-1] + right.shape.dims[1:])
    return computed(call, shape, promote((left.dtype, right.dtype)))


def _where(call: Call) -> Value:
    if "x" not in call.event.given and len(call.rest.positional) < 2:
        return call.unknown()
    shape = SCALAR
    for name in ("input", "x", "y"):
        shape = _broadcast(call, shape, (as_array(call[name]) or Array()).shape)
    return Array(shape, _arithmetic_dtype(call["x"], call["y"]), origin=call.event)


for _name in ("add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor"):
    add_function(f".__{_name}__", "input, other", _binary())
for _name in ("add", "subtract", "multiply", "power", "maximum", "minimum"):
    add_function(f"np.{_name}", "input, other", _binary())
add_function(".__truediv__ np.divide np.true_divide", "input, other", _binary("quotient"))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    add_function(f".__{_name}__", "input, other", _binary("bool"))
for _name in ("add", "sub", "mul", "truediv"):
    add_function(f".__i{_name}__", "input, other", _in_place)
add_function("dot np.matmul .__matmul__", "input, other", _matrix_product)
add_function("np.where", "input, x, y", _where)
for _name in _FLOAT_FUNCTIONS.split():
    add_function(f"np.{_name}", "input", _elementwise("float"))
for _name in ("np.abs .__abs__", ".__neg__", ".__invert__", "np.sign", "np.nan_to_num"):
    add_function(_name, "input", _elementwise("same"))
for _name in ("clip", "round np.around", "np.floor", "np.ceil", "np.square"):
    add_function(_name, "input", _elementwise("bounded"))
add_function("np.isnan", "input", _elementwise("bool"))
for _gives, _names in {
    "mean": "mean std var np.median np.nanmean",
    "same": "max min np.amax np.amin",
    "total": "sum",
    "int64": "argmax argmin",
    "bool": "any all",
}.items():
    for _name in _names.split():
        add_function(_name, _REDUCTION, _reduction(_gives))
add_function("prod", _REDUCTION, _product)
