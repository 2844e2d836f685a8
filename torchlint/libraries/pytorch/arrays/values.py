"""What NumPy makes of a value: its shape, its dtype, and the dtype of arithmetic on it."""

from collections.abc import Iterable
from functools import reduce

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import SCALAR, UNKNOWN_SHAPE, Dim, Shape, unknown_dim
from torchlint.domain.tensors import Array, Tensor, current, is_floating, is_integral
from torchlint.domain.values import Api, Value, as_text, items_of, number_kind
from torchlint.libraries.pytorch.dtypes import DTYPES

NDARRAY = "numpy.ndarray"
# The slot in which a table or an image holds what NumPy makes of it.
ARRAY = "<array>"
READ_TABLE = "pandas.read_csv"

OTHER_DTYPE_NAMES = {
    "float": "float64", "float_": "float64", "double": "float64", "single": "float32",
    "half": "float16", "int": "int64", "int_": "int64", "long": "int64", "bool_": "bool",
}  # fmt: skip
_PYTHON_NUMBERS = {"bool": "bool", "int": "int64", "float": "float64"}
_MAX_NESTING = 6


def as_dtype(value: Value) -> str | None:
    """The dtype that `np.float32`, `"float32"` or `float` names."""
    name = value.name.removeprefix("numpy.") if isinstance(value, Api) else as_text(value)
    return name if name in DTYPES else OTHER_DTYPE_NAMES.get(name or "")


def requested(call: Call, otherwise: str | None) -> str | None:
    return otherwise if call.is_none("dtype") else as_dtype(call["dtype"])


def made(call: Call, shape: Shape, dtype: str | None) -> Array:
    """An array with memory of its own."""
    return Array(shape, dtype, negative_strides=False, origin=call.event)


def computed(call: Call, shape: Shape, dtype: str | None) -> Array:
    """The result of arithmetic or of indexing: without dimensions it is a scalar."""
    is_scalar = False if shape.dims else None if shape.open else True
    return Array(shape, dtype, is_scalar, negative_strides=False, origin=call.event)


def prepended(size: Dim, shape: Shape) -> Shape:
    if shape.open:
        return shape if shape.dims else Shape((unknown_dim(),), open=True)
    return shape.spliced(0, 0, size)


def promote(dtypes: Iterable[str | None]) -> str | None:
    distinct = set(dtypes)
    if len(distinct) > 1:
        distinct.discard("bool")
    if len(distinct) == 1:
        return distinct.pop()
    if any("complex" in (each or "") for each in distinct):
        return None
    if "float64" in distinct or (distinct & {"int32", "int64"} and any(map(is_floating, distinct))):
        return "float64"
    if distinct == {"float32", "uint8"}:
        return "float32"
    return "int64" if "int64" in distinct and all(map(is_integral, distinct)) else None


def as_array(value: Value, depth: int = 0) -> Array | None:
    """The array that an array, a number, a table or nested lists of them would become."""
    value = current(value)
    if isinstance(value, Instance):
        value = value.slots.get(ARRAY, value)
    if isinstance(value, Array):
        return value
    if kind := number_kind(value):
        return Array(SCALAR, _PYTHON_NUMBERS.get(kind), is_scalar=True)
    items = items_of(value)
    if items is None or depth > _MAX_NESTING:
        return None
    rows = [converted(each, depth + 1) for each in items.values] or [Array()]
    size = unknown_dim() if items.count is None else items.count
    shape = reduce(Shape.join, (each.shape for each in rows))
    return Array(prepended(size, shape), promote(each.dtype for each in rows))


def converted(value: Value, depth: int = 0) -> Array:
    """What `np.asarray` gives for any value."""
    if isinstance(value, Tensor):
        return Array(value.shape, value.dtype)
    return as_array(value, depth) or Array(UNKNOWN_SHAPE)


def is_from_table(array: Array) -> bool:
    """Whether it holds the numbers that pandas read, which are float64 or int64."""
    source: Array | None = array
    while source and source.dtype is None and source.origin:
        event = source.origin
        if event.op == READ_TABLE:
            return True
        if "dtype" in event.given or "other" in event.args:
            break
        source = as_array(event.receiver)
    return False


def floated(array: Array) -> str | None:
    """The dtype of a mean or a quotient."""
    return "float64" if is_integral(array.dtype) or is_from_table(array) else array.dtype


def add_function(names: str, signature: str, transfer: Transfer) -> None:
    """ "sum" is both `np.sum` and the method, "np.flip" the function and ".astype" the method."""
    spellings = []
    for name in names.split():
        owner, dot, bare = name.rpartition(".")
        if owner or not dot:
            spellings.append(f"numpy.{bare}")
        if not owner:
            spellings.append(f"{NDARRAY}.{bare}")
    LIBRARY.add(" ".join(spellings), signature, transfer)
