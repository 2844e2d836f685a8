"""Operations on each element, with broadcasting."""

from collections.abc import Callable

from torchlint.domain.library import Call, Transfer
from torchlint.domain.shapes import SCALAR, Shape, unknown_dim
from torchlint.domain.tensors import Tensor, is_floating, presumed
from torchlint.domain.values import NONE, Container, Items, Value, kind_of
from torchlint.libraries.pytorch import dtypes, layout, shaping
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import DOES_NOT_FIT, operation, tensor_row, with_in_place
from torchlint.libraries.pytorch.results import derive

BOOL_ARITHMETIC = "subtraction with a mask"  # the fault's parameter holds the mask
BINARY = "input:operand, other:operand"

_BOOL = dtypes.always("bool")


def elementwise(
    names: str,
    signature: str = BINARY,
    dtype: dtypes.DtypePolicy = dtypes.promoted,
    operands: tuple[str, ...] = ("input", "other"),
    *,
    differentiable: bool = True,
) -> None:
    @tensor_row(names, signature)
    def transfer(call: Call) -> Value:
        values = [each for each in map(call.event.args.__getitem__, operands) if each is not NONE]
        shape = SCALAR
        for each in values:
            if type(each) is Tensor:
                shape = shaping.broadcast(call, shape, each.shape)
                continue
            if isinstance(each, (Items, Container)) or kind_of(each) in ("str", "NoneType"):
                return call.unknown("str" if call.event.name == "remainder" else None)
            shape = shaping.broadcast(call, shape, shaping.shape_of(each))
        order = layout.elementwise(shape, values)
        return derive(call, shape, dtype(call), order=order, differentiable=differentiable)


def _unary(
    names: str,
    dtype: dtypes.DtypePolicy = dtypes.same,
    more: str = "",
    *,
    differentiable: bool = True,
) -> None:
    signature = f"input:tensor, {more}"
    operation(names, signature, dtype=dtype, order=layout.kept, differentiable=differentiable)


def _refusing(
    is_refused: Callable[[str | None], bool], fault: str, policy: dtypes.DtypePolicy
) -> dtypes.DtypePolicy:
    def checked(call: Call) -> str | None:
        for name in ("input", "other"):
            if (like := presumed(call.get(name))) and is_refused(like.dtype):
                call.fail(fault, name, mask=like)
        return policy(call)

    return checked


def _signed(policy: dtypes.DtypePolicy) -> dtypes.DtypePolicy:
    return _refusing(lambda dtype: dtype == "bool", BOOL_ARITHMETIC, policy)


def _bitwise(policy: dtypes.DtypePolicy) -> dtypes.DtypePolicy:
    return _refusing(is_floating, dtypes.NOT_A_MASK, policy)


def _divided(call: Call) -> str | None:
    dtype = dtypes.floating(dtypes.promoted) if call.is_none("rounding_mode") else dtypes.promoted
    return dtype(call) if kind_of(call["rounding_mode"]) else None


def _among(*parameters: str) -> dtypes.DtypePolicy:
    return lambda call: dtypes.promote(call, (call[n] for n in parameters if not call.is_none(n)))


def _power(call: Call) -> str | None:
    exponent = "exponent" if "exponent" in call.event.given else "other"
    return dtypes.promote(call, (call.receiver, call[exponent]))


def _accumulating(names: str, dtype: dtypes.DtypePolicy) -> None:
    """`add(x, 2, y)` is an old way to write `add(x, y, alpha=2)`."""
    signature = f"{BINARY}, scaled:operand=None, *, alpha=1"

    def policy(call: Call) -> str | None:
        return dtype(call) if call.is_none("scaled") else None

    elementwise(names, signature, policy, ("input", "other", "scaled"))


_accumulating("add add_ __add__ __iadd__", dtypes.promoted)
_accumulating("sub sub_ subtract __sub__ __isub__", _signed(dtypes.promoted))
for _names in (
    "mul mul_ multiply __mul__ __imul__",
    "remainder remainder_ __mod__ __imod__",
    "fmod fmod_",
    *("maximum", "minimum", "fmax", "fmin", "logaddexp", "hypot"),
):
    elementwise(_names)
elementwise("floor_divide floor_divide_ __floordiv__ __ifloordiv__")
elementwise(
    "pow pow_ __pow__ __ipow__",
    f"{BINARY}=None, *, exponent:operand=None",
    _power,
    ("input", "other", "exponent"),
)
elementwise(
    "div div_ divide true_divide __truediv__ __itruediv__",
    f"{BINARY}, *, rounding_mode=None",
    _divided,
)
for _names in ("atan2 arctan2", "xlogy torch.special.xlogy", "copysign"):
    elementwise(_names, dtype=dtypes.floating(dtypes.promoted))
for _name in ("and", "or", "xor"):
    _names = f"{with_in_place(f'bitwise_{_name}')} __{_name}__ __i{_name}__"
    elementwise(_names, dtype=_bitwise(dtypes.promoted))
    elementwise(with_in_place(f"logical_{_name}"), dtype=_BOOL)
for _name, _side in {"lshift": "left", "rshift": "right"}.items():
    elementwise(f"bitwise_{_side}_shift __{_name}__")
for _name, _long_name in {
    "eq": "", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal",
}.items():  # fmt: skip
    elementwise(f"{_name} {_name}_ __{_name}__ {_long_name}", dtype=_BOOL)
operation("isclose", "input:tensor, other:tensor", shaping.broadcasting("input", "other"), _BOOL)
operation("torch.isin", "input:operand, test_elements:operand", dtype=_BOOL)
for _name in ("complex", "polar"):
    operation(
        f"torch.{_name}",
        "input:tensor, other:tensor",
        shaping.broadcasting("input", "other"),
        dtypes.always(None),
    )
_BOUNDS = ("input", "min", "max")
elementwise(
    with_in_place("clamp clip"),
    "input:tensor, min:operand=None, max:operand=None",
    _among(*_BOUNDS),
    _BOUNDS,
)
for _name in ("min", "max"):
    _signature = f"input:tensor, {_name}:operand"
    elementwise(
        with_in_place(f"clamp_{_name}"), _signature, _among("input", _name), ("input", _name)
    )
_ENDS = ("input", "end", "weight")
elementwise("lerp lerp_", "input:tensor, end:tensor, weight:operand", _among(*_ENDS), _ENDS)
_TERMS = ("input", "tensor1", "tensor2", "scaled")  # an old form puts `value` second
for _name in ("addcmul", "addcdiv"):
    _signature = "input:tensor, tensor1:operand, tensor2:operand, scaled:operand=None, *, value=1"
    elementwise(with_in_place(_name), _signature, _among(*_TERMS), _TERMS)

_TO_FLOATS = """
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan sinh cosh asin acos atan
    asinh acosh atanh erf erfc erfinv lgamma digamma logit sinc deg2rad rad2deg
"""
for _name in _TO_FLOATS.split():
    _is_inverse = _name.startswith("a")
    _unary(f"{with_in_place(_name)} {f'arc{_name[1:]}' * _is_inverse}", dtypes.floating())
_unary("sigmoid sigmoid_ F.sigmoid torch.special.expit", dtypes.floating())
_unary("tanh tanh_ F.tanh", dtypes.floating())
_unary("abs abs_ absolute __abs__", dtypes.real())
_unary("angle", dtypes.real(dtypes.floating()))
_unary("neg neg_ negative __neg__", _signed(dtypes.same))
_unary("square square_", lambda call: dtypes.promote(call, (call.receiver, dtypes.AN_INTEGER)))
_unary("bitwise_not bitwise_not_ __invert__", _bitwise(dtypes.same))
for _name in ("round", "floor", "ceil", "trunc", "frac", "sign", "sgn", "nan_to_num"):
    _unary(with_in_place(_name))
for _name in ("isnan", "isinf", "isfinite", "isneginf", "isposinf", "logical_not", "signbit"):
    _unary(_name, _BOOL)


def _perhaps_itself(dtype: dtypes.DtypePolicy) -> Transfer:
    """For an operation that returns a real tensor as it is."""

    def transfer(call: Call) -> Value:
        result = derive(call, shaping.same(call), dtype(call))
        result.is_leaf = None
        return result

    return transfer


for _names in ("positive __pos__", "conj"):
    tensor_row(_names, "input:tensor")(_perhaps_itself(dtypes.same))
for _name in ("real", "imag"):
    tensor_row(f"torch.{_name}", "input:tensor")(_perhaps_itself(dtypes.real()))
    tensor_row(f"Tensor.{_name}", "input:tensor", is_property=True)(_perhaps_itself(dtypes.real()))


@tensor_row("clone", "input:tensor, *, memory_format=None")
def _clone(call: Call) -> Value:
    source = tensor(call)
    order = layout.copied(source) if call.is_none("memory_format") else None
    result = derive(call, source.shape, source.dtype, order=order)
    result.dtype = source.dtype
    return result


def _masked(call: Call) -> str | None:
    dtypes.check_mask(call)
    return dtypes.same(call)


_UNDER_MASK = shaping.broadcasting("input", "mask")
operation(
    "masked_fill masked_fill_", "input:tensor, mask:tensor, value:operand", _UNDER_MASK, _masked
)
operation(
    with_in_place("masked_scatter"),
    "input:tensor, mask:tensor, source:tensor",
    _UNDER_MASK,
    _masked,
)


@tensor_row("masked_select", "input:tensor, mask:tensor")
def _masked_select(call: Call) -> Value:
    _UNDER_MASK(call)
    return derive(call, Shape((unknown_dim(),)), _masked(call), order=())


@tensor_row("Tensor.where", "input:tensor, condition:tensor, other:operand")
def _choose(call: Call) -> Value:
    call.event.op = "torch.where"
    dtypes.check_mask(call, "condition")
    shape = shaping.broadcasting("condition", "input", "other")(call)
    return derive(call, shape, dtypes.promote(call, (call["input"], call["other"])))


@tensor_row("torch.where", "condition:tensor, input:operand=None, other:operand=None")
def _where(call: Call) -> Value:
    if "input" not in call.event.given and call.is_none("input"):
        return positions(call, shaping.shape_of(call["condition"]))
    return _choose(call)


def positions(call: Call, shape: Shape) -> Items:
    """For each dimension, where along it the elements that are not zero lie."""
    found = Shape((unknown_dim(),))
    count = max(shape.rank or 0, 1)
    return Items(tuple(derive(call, found, "int64") for _ in range(count)), exact=not shape.open)


@tensor_row("Tensor.copy_", "input:tensor, src")
def _copy(call: Call) -> Value:
    target, source = tensor(call), shaping.shape_of(call["src"])
    if not shaping.fits_into(source, target.shape):
        call.fail_on_sizes(DOES_NOT_FIT, shape=source, target=target.shape)
    return derive(call, target.shape, target.dtype)


operation("Tensor.fill_", "input:tensor, value=None")
for _name in ("zero", "bernoulli", "random", "geometric", "fill_diagonal"):
    operation(f"Tensor.{_name}_")
for _name in ("normal", "uniform", "exponential", "log_normal", "cauchy"):
    operation(f"Tensor.{_name}_", dtype=dtypes.only_floats)
