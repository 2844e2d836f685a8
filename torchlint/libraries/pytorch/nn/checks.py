"""What layers require of their inputs."""

from typing import TypeGuard

from torchlint.domain.library import Call
from torchlint.domain.shapes import Dim, Shape, as_dim
from torchlint.domain.tensors import Place, Tensor, is_floating, is_integral, presumed
from torchlint.domain.values import Cell, Items, Reason, Symbol, Value
from torchlint.libraries.pytorch.nn.sizes import apart, padded
from torchlint.libraries.pytorch.operands import likeness
from torchlint.libraries.pytorch.ops.facts import size_along
from torchlint.libraries.pytorch.results import RUNS_IN_LOW_PRECISION, low_precision, under_autocast
from torchlint.libraries.pytorch.shaping import shape_of

# Facts: `expected` and `got`, two sizes; the `axis` of the input; the `setting` that says so.
LAYER_SIZE = "layer size"
INPUT_RANK = "input rank"  # facts: `ranks`, those that would do
# Facts: `expected` and `got`, two dtypes; the `given` tensor; `is_unsettled`.
LAYER_DTYPE = "layer dtype"
INDEX_DTYPE = "index dtype"
# An extra argument of an event that works only if two parameters of a constructor are equal.
ASSUMED_EQUAL = "<assumed equal>"

_HALVES = ("float16", "bfloat16")


def _is_free(size: Dim | None) -> TypeGuard[Symbol]:
    return isinstance(size, Symbol) and size.reason is Reason.PARAMETER


def expect_size(
    call: Call, shape: Shape, axis: int, expected: Dim | None, setting: str, of: str = "input"
) -> None:
    got = shape.size(axis)
    if got == expected:
        return
    if apart(got, expected):
        call.fail_on_sizes(LAYER_SIZE, of, expected=expected, got=got, axis=axis, setting=setting)
    if _is_free(got) and _is_free(expected):
        call.event.args[ASSUMED_EQUAL] = Items((expected, got))


def expect_rank(call: Call, *ranks: int, of: str = "input") -> Shape:
    """The input's shape, with as many dimensions spelt out as it must have."""
    shape = shape_of(call[of])
    count = len(shape.dims)
    if count > ranks[-1] or (not shape.open and count not in ranks):
        call.fail(INPUT_RANK, of, ranks=ranks)
    if not shape.open:
        return shape
    shape = padded(shape, ranks[0])
    return _closed(call[of], ranks[-1]) if len(shape.dims) == ranks[-1] else shape


def _closed(value: Value, rank: int) -> Shape:
    """The shape at a rank that has come to be known. Its sizes agree with `x.size(0)`."""
    source = likeness(value, value if isinstance(value, Symbol) else Cell())
    known = source.shape.dims
    return Shape((*(as_dim(size_along(source, n)) for n in range(rank - len(known))), *known))


def expect_batch(call: Call, rank: int, of: str = "input") -> Shape:
    """For a layer that takes a batch or one sample. A model is taken to be given batches."""
    shape = expect_rank(call, rank - 1, rank, of=of)
    if shape.open and any(each.receiver for each in call.event.region.outward()):
        return _closed(call[of], rank)
    return shape


def dtype_of(value: Value) -> str | None:
    like = presumed(value)
    return like.dtype if like else None


def expect_dtype(
    call: Call,
    weight: Value | None,
    of: str = "input",
    *,
    takes_half: bool = False,
    part: Value | None = None,
) -> str | None:
    """Compare the input's dtype with the weight's, and give the result's.

    `part` is the tensor to look at where the argument is a tuple.
    """
    given = part or call[of]
    got, expected = dtype_of(given), dtype_of(weight) if weight else None
    if got is None or expected is None:
        return got if takes_half else got or expected
    if (
        low_precision(call, getattr(presumed(given), "device", None))
        and {got, expected} <= {*_HALVES, "float32"}
        and call.event.name in RUNS_IN_LOW_PRECISION
    ):
        return got  # autocast casts both
    if got == expected or (takes_half and got in _HALVES):
        return got
    # Where the users of a class decide, they may cast it, or run it under autocast.
    is_unsettled = isinstance(weight, Tensor) and weight.device is Place.MODULE
    is_mixed = is_floating(got) and (got in _HALVES or expected in _HALVES)
    if is_mixed and (is_unsettled or under_autocast(call)):
        return None
    if is_floating(got) or is_integral(got):
        call.fail(
            LAYER_DTYPE, of, expected=expected, got=got, given=given, is_unsettled=is_unsettled
        )
    return None


def expect_indices(call: Call, of: str = "input") -> None:
    if dtype_of(call[of]) not in (None, "int64", "int32"):
        call.fail(INDEX_DTYPE, of)
