"""Dtypes: their names, and policies for the dtype of a result."""

from collections.abc import Callable, Iterable

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.tensors import Array, Tensor, is_floating, is_integral, presumed
from torchlint.domain.values import Api, Const, Value, as_text, number_kind

DtypePolicy = Callable[[Call], str | None]

NEEDS_FLOATS = "needs floats"  # facts: `dtype`
NOT_AN_INDEX = "not an index"  # facts: `index`, a tensor or a number
NOT_A_MASK = "not a mask"  # facts: `mask`, a tensor
MIXED_DTYPES = "mixed dtypes"  # facts: `left` and `right`, two tensors
LOSSY_IN_PLACE = "lossy in place"  # facts: `target`, a tensor, and the `dtype` of the result

DEFAULT_DTYPE = "<default dtype>"  # a slot of `Store.ambient`, once the program sets it
DTYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
SHORT_NAMES = {
    "float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32",
    "short": "int16", "cfloat": "complex64", "cdouble": "complex128",
}  # fmt: skip
LARGEST = {"float16": 65504.0, "bfloat16": 3.3895313892515355e38, "float32": 3.4028234663852886e38}
ITEM_BYTES = {
    "bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8, "float16": 2,
    "bfloat16": 2, "float32": 4, "float64": 8, "complex64": 8, "complex128": 16,
}  # fmt: skip
AN_INTEGER = Const(2)
_REAL_PARTS = {"complex64": "float32", "complex128": "float64"}
_PYTHON_TYPES = {"float": "float64", "int": "int64", "bool": "bool"}
LIBRARY.distinct.update(f"torch.{each}" for each in DTYPES)
LIBRARY.aliases.update({f"torch.{short}": f"torch.{full}" for short, full in SHORT_NAMES.items()})


def as_dtype(value: Value) -> str | None:
    """The dtype that a value such as `torch.long` or `float` names."""
    if not isinstance(value, Api):
        return None
    name = value.name.removeprefix("torch.")
    return _PYTHON_TYPES.get(value.name) or (name if name in DTYPES else None)


def default_float(call: Call) -> str | None:
    chosen = call.store.ambient.slots.get(DEFAULT_DTYPE)
    if chosen is not None:
        return as_text(chosen)
    return None if is_set_by_importers(call, "set_default_dtype") else "float32"


def is_set_by_importers(call: Call, setter: str) -> bool:
    """Whether a script that imports the checked one may have changed a default."""
    called = call.host.project.set_defaults
    return setter in called or "set_default_tensor_type" in called


def category(dtype: str) -> int:
    return 0 if dtype == "bool" else 1 if "int" in dtype else 2 if "float" in dtype else 3


def promote(call: Call, operands: Iterable[Value]) -> str | None:
    """The dtype of arithmetic. Within a category, a tensor with dimensions beats one without."""
    found: list[Tensor] = []
    numbers = set()
    for each in operands:
        if (like := presumed(each)) and like.dtype:
            found.append(like)
        elif kind := number_kind(each):
            numbers.add(kind)
        elif isinstance(each, Array) and each.is_scalar:  # it counts as a Python number
            numbers.add("float" if is_floating(each.dtype) else "number")
        else:
            return None
    if len(distinct := {each.dtype for each in found}) == 1 and is_floating(found[0].dtype):
        return distinct.pop()
    top = max((category(each.dtype or "") for each in found), default=3)
    if top == 3 or (top < 2 and "number" in numbers):
        return None
    if top < 2 and "float" in numbers:
        return default_float(call)
    if top == 0 and "int" in numbers:
        return "int64"
    rivals = [each for each in found if category(each.dtype or "") == top]
    dtypes = {each.dtype or "" for each in rivals}
    if len(dtypes) > 1:
        if any(each.shape.open and not each.shape.dims for each in rivals):
            return None
        dtypes = {each.dtype or "" for each in rivals if each.shape.dims} or dtypes
    if dtypes in ({"uint8", "int8"}, {"float16", "bfloat16"}):
        return None
    return max(dtypes, key=DTYPES.index)


def same(call: Call) -> str | None:
    like = presumed(call.receiver)
    return like.dtype if like else None


def promoted(call: Call) -> str | None:
    return promote(call, (call.receiver, call["other"]))


def floating(policy: DtypePolicy = same) -> DtypePolicy:
    """For an operation that turns integers into floats."""
    return lambda call: default_float(call) if is_integral(dtype := policy(call)) else dtype


def summed(call: Call) -> str | None:
    dtype = same(call)
    return "int64" if is_integral(dtype) else dtype


def only_floats(call: Call) -> str | None:
    """For an operation that refuses integers, unless its `dtype` keyword converts them."""
    dtype = requested(same)(call)
    if is_integral(dtype):
        call.fail(NEEDS_FLOATS, "input", dtype=dtype)
    return dtype


def real(policy: DtypePolicy = same) -> DtypePolicy:
    """For an operation that turns complex numbers into real ones."""
    return lambda call: _REAL_PARTS.get(dtype := policy(call) or "", dtype) or None


def complex_of(call: Call) -> str | None:
    dtype = floating()(call)
    return next((whole for whole, part in _REAL_PARTS.items() if dtype in (whole, part)), None)


def agreed(call: Call, left: Tensor, right: Tensor) -> str | None:
    """The dtype of two tensors that must have the same one."""
    if left.dtype and right.dtype and left.dtype != right.dtype:
        call.fail(MIXED_DTYPES, left=left, right=right)
    return left.dtype or right.dtype


def check_index(call: Call, parameter: str = "index") -> None:
    index = presumed(call[parameter])
    if index and is_floating(index.dtype) and 0 not in index.shape.dims:  # no element, no check
        call.fail(NOT_AN_INDEX, parameter, index=index)


def check_mask(call: Call, parameter: str = "mask") -> None:
    """Masks of bytes are a legacy form, which is another matter."""
    if (mask := presumed(call[parameter])) and mask.dtype not in (None, "bool", "uint8"):
        call.fail(NOT_A_MASK, parameter, mask=mask)


def always(dtype: str | None) -> DtypePolicy:
    return lambda _: dtype


def requested(otherwise: DtypePolicy) -> DtypePolicy:
    """For an operation with a `dtype` keyword."""

    def policy(call: Call) -> str | None:
        is_open = call.event.passed is not None and call.event.passed.more_keywords
        return (
            otherwise(call)
            if call.is_none("dtype") and not is_open
            else as_dtype(call.get("dtype"))
        )

    return policy
