"""Functions that make arrays, and NumPy's constants."""

import math
from dataclasses import replace

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.shapes import UNKNOWN_SHAPE, Shape, as_dim, unknown_dim
from torchlint.domain.tensors import Array
from torchlint.domain.values import NONE, Const, Items, Value, as_int, number_kind
from torchlint.libraries.pytorch.arrays.values import (
    OTHER_DTYPE_NAMES,
    add_function,
    as_array,
    as_dtype,
    computed,
    converted,
    made,
    prepended,
    promote,
    requested,
)
from torchlint.libraries.pytorch.dtypes import DTYPES
from torchlint.libraries.pytorch.shaping import as_shape

_GENERATOR = "numpy.random.Generator"
# Each distribution's parameters before `size`, and the dtype that it draws.
_DISTRIBUTIONS = {
    "random random_sample ranf sample standard_normal": ("", "float64"),
    "normal laplace": ("loc=0, scale=1,", "float64"),
    "uniform": ("low=0, high=1,", "float64"),
    "beta": ("a, b,", "float64"),
    "exponential": ("scale=1,", "float64"),
    "randint integers": ("low, high=None,", "int64"),
    "binomial": ("n, p,", "int64"),
    "poisson": ("lam=1,", "int64"),
}


def spelled_shape(size: Value) -> Shape:
    return Shape((as_dim(size),)) if number_kind(size) else as_shape(Items((size,)))


def _filled(call: Call) -> Value:
    dtype = converted(call["fill_value"]).dtype if "fill_value" in call.event.args else "float64"
    return made(call, spelled_shape(call["shape"]), requested(call, dtype))


def _copy(call: Call) -> Value:
    source = converted(call.receiver)
    return made(call, source.shape, requested(call, source.dtype))


def _as_array(call: Call) -> Value:
    source = call.receiver
    if isinstance(source, Array) and call.is_none("dtype"):
        return replace(source, is_scalar=False, origin=call.event, merged=())
    return _copy(call)


def _contiguous(call: Call) -> Value:
    source = converted(call.receiver)
    shape = Shape((1,)) if source.shape.rank == 0 else source.shape
    return made(call, shape, requested(call, source.dtype))


def _cast(dtype: str | None) -> Transfer:
    """`np.float32(x)` makes a scalar of a number, and an array of anything else."""
    return lambda call: computed(call, converted(call.receiver).shape, dtype)


@LIBRARY.row("numpy.arange", "*bounds, dtype=None")
def _arange(call: Call) -> Value:
    bounds = call.iterate(call["bounds"]).values
    numbers = [number for each in bounds if (number := as_int(each)) is not None]
    size = as_dim(bounds[0]) if len(bounds) == 1 and number_kind(bounds[0]) == "int" else None
    if len(numbers) == len(bounds) == 2:
        size = max(numbers[1] - numbers[0], 0)
    dtype = promote(converted(each).dtype for each in bounds)
    return made(call, Shape((unknown_dim() if size is None else size,)), requested(call, dtype))


@LIBRARY.row("numpy.linspace numpy.logspace", "start, stop, num=50, *, dtype=None, retstep=False")
def _linspace(call: Call) -> Value:
    if call.flag("retstep") is not False:
        return call.unknown()
    is_plain = number_kind(call["start"]) and number_kind(call["stop"])
    shape = Shape((as_dim(call["num"]),)) if is_plain else UNKNOWN_SHAPE
    return made(call, shape, requested(call, "float64" if is_plain else None))


@LIBRARY.row("numpy.eye", "N, M=None, k=0, dtype=None")
@LIBRARY.row("numpy.identity", "N, dtype=None")
def _eye(call: Call) -> Value:
    columns = call["N" if call.is_none("M") else "M"]
    return made(call, Shape((as_dim(call["N"]), as_dim(columns))), requested(call, "float64"))


@LIBRARY.row("numpy.loadtxt numpy.genfromtxt", "fname, dtype=None")
def _read_text(call: Call) -> Value:
    guesses = "dtype" in call.event.given and call.is_none("dtype")
    return made(call, UNKNOWN_SHAPE, None if guesses else requested(call, "float64"))


@LIBRARY.row("numpy.load", "file")
def _load(call: Call) -> Value:
    is_one_array = (call.text("file") or "").endswith(".npy")
    return made(call, UNKNOWN_SHAPE, None) if is_one_array else call.unknown()


def _draw(dtype: str) -> Transfer:
    def transfer(call: Call) -> Value:
        if not call.is_none("size"):
            return made(call, spelled_shape(call["size"]), requested(call, dtype))
        numbers = [each for name, each in call.event.args.items() if name != "self"]
        is_one = dtype == "float64" and all(each == NONE or number_kind(each) for each in numbers)
        return call.unknown("float" if is_one else None)

    return transfer


@LIBRARY.row("numpy.random.rand numpy.random.randn", "*size")
@LIBRARY.row(f"{_GENERATOR}.rand {_GENERATOR}.randn", "self, *size")
def _draw_by_sizes(call: Call) -> Value:
    sizes = call.iterate(call["size"])
    if sizes.count == 0:
        return call.unknown("float")
    shape = Shape(tuple(map(as_dim, sizes.values))) if sizes.exact else UNKNOWN_SHAPE
    return made(call, shape, "float64")


def _population(value: Value) -> Array | None:
    return Array(Shape((as_dim(value),)), "int64") if number_kind(value) else as_array(value)


@LIBRARY.row("numpy.random.permutation", "x")
@LIBRARY.row(f"{_GENERATOR}.permutation", "self, x")
def _permutation(call: Call) -> Value:
    source = _population(call["x"]) or Array(prepended(unknown_dim(), UNKNOWN_SHAPE))
    return made(call, source.shape, source.dtype)


@LIBRARY.row("numpy.random.choice", "a, size=None")
@LIBRARY.row(f"{_GENERATOR}.choice", "self, a, size=None")
def _choice(call: Call) -> Value:
    source = _population(call["a"])
    if source is None or source.shape.rank != 1 or call.is_none("size"):
        return call.unknown()
    return made(call, spelled_shape(call["size"]), source.dtype)


add_function("np.zeros np.ones np.empty", "shape, dtype=None", _filled)
add_function("np.full", "shape, fill_value, dtype=None", _filled)
add_function("np.zeros_like np.ones_like np.empty_like", "input, dtype=None", _copy)
add_function("np.full_like", "input, fill_value, dtype=None", _copy)
add_function(
    "np.array",
    "input, dtype=None, *, ndmin=None",
    lambda call: _copy(call) if call.is_none("ndmin") else made(call, UNKNOWN_SHAPE, None),
)
add_function("np.asarray np.asanyarray", "input, dtype=None", _as_array)
add_function("np.ascontiguousarray", "input, dtype=None", _contiguous)
for _name in (*DTYPES, *OTHER_DTYPE_NAMES):
    add_function(f"np.{_name}", "input", _cast(as_dtype(Const(_name))))
for _names, (_parameters, _dtype) in _DISTRIBUTIONS.items():
    for _name in _names.split():
        LIBRARY.add(f"numpy.random.{_name}", f"{_parameters} size=None", _draw(_dtype))
        LIBRARY.add(f"{_GENERATOR}.{_name}", f"self, {_parameters} size=None", _draw(_dtype))
LIBRARY.add(
    "numpy.random.default_rng numpy.random.RandomState", "", lambda call: call.instance(_GENERATOR)
)
LIBRARY.constants.update(
    {f"numpy.{name}": Const(getattr(math, name)) for name in ("pi", "e", "inf", "nan")}
)
LIBRARY.constants.update({"numpy.newaxis": NONE, "numpy.Inf": Const(math.inf)})
