"""Operations that fold dimensions away, or that work along one."""

from torchlint.domain.library import Call
from torchlint.domain.shapes import SCALAR, UNKNOWN_SHAPE, Shape, as_dim, unknown_dim
from torchlint.domain.tensors import presumed
from torchlint.domain.values import Const, Items, Value, kind_of, number_kind
from torchlint.libraries.pytorch import dtypes, layout, shaping
from torchlint.libraries.pytorch.operands import NOT_A_TENSOR, tensor
from torchlint.libraries.pytorch.operation import operation, tensor_row
from torchlint.libraries.pytorch.ops.elementwise import positions
from torchlint.libraries.pytorch.placement import ASIDE, check_devices
from torchlint.libraries.pytorch.results import derive

OUT_OF_BOUNDS = "out of bounds"  # facts: `shape`, `dim`, and in words what is `asked` of it
REDUCTION = "input:tensor, dim=None, keepdim=False"

_INDICES = dtypes.always("int64")
_SPREAD = "input:tensor, dim=None, unbiased=True, keepdim=False"


def named(call: Call, **parts: Value) -> Items:
    """A named tuple of results."""
    return Items(tuple(parts.values()), fields=tuple(parts), node=call.node)


def _with_indices(call: Call, shape: Shape, order: layout.Order = None) -> Items:
    values = derive(call, shape, dtypes.same(call), order=order)
    return named(call, values=values, indices=derive(call, shape, "int64", order=order))


def _extreme(call: Call) -> Value:
    """`max(x)` is a scalar, `max(x, dim)` a pair, and `max(x, y)` is `maximum`."""
    dim = call["other"] if "other" in call.event.given else call["dim"]
    if other := presumed(dim):
        call.event.inputs = (source := tensor(call), other)
        call.event.args.pop(ASIDE, None)
        check_devices(call, [source, other])
        shape = shaping.broadcast(call, source.shape, other.shape)
        return derive(call, shape, dtypes.promote(call, (source, other)))
    if call.is_none("dim") and "other" not in call.event.given:
        return derive(call, shaping.reduced(call), dtypes.same(call))
    passed = call.event.passed
    if isinstance(dim, Const) and isinstance(dim.value, float):  # meant as a bound
        call.fail(NOT_A_TENSOR, "other" if "other" in call.event.given else "dim")
    if number_kind(dim) or (passed and "dim" in passed.keywords):
        return _with_indices(call, shaping.reduced(call))
    return call.unknown()


def _spread(call: Call) -> Shape:
    return SCALAR if kind_of(call["dim"]) == "bool" else shaping.reduced(call)  # `std(False)`


def _truth(call: Call) -> str | None:
    dtype = dtypes.same(call)
    return dtype if dtype in (None, "uint8") else "bool"


for _name in ("max", "min", "median", "nanmedian"):
    tensor_row(_name, REDUCTION)(_extreme)
for _name in ("sum", "prod", "nansum"):
    operation(_name, REDUCTION, shaping.reduced, dtypes.requested(dtypes.summed))
for _name in ("mean", "nanmean"):
    operation(_name, REDUCTION, shaping.reduced, dtypes.only_floats)
for _name in ("amax", "amin"):
    operation(_name, REDUCTION, shaping.reduced)
for _name in ("argmax", "argmin"):
    operation(_name, REDUCTION, shaping.reduced, _INDICES)
operation("count_nonzero", "input:tensor, dim=None", shaping.reduced, _INDICES)
for _name in ("all", "any"):
    operation(_name, REDUCTION, shaping.reduced, _truth, differentiable=False)
operation("logsumexp torch.special.logsumexp", REDUCTION, shaping.reduced, dtypes.floating())
for _name in ("std", "var"):
    operation(_name, _SPREAD, _spread, dtypes.real(dtypes.only_floats))
for _names, _parameters in {
    "norm": "p=2, dim=None",
    "torch.linalg.norm": "ord=None, dim=None",
    "torch.linalg.vector_norm": "ord=2, dim=None",
    "torch.linalg.matrix_norm": "ord=None, dim=(-2, -1)",
}.items():
    _signature = f"input:tensor, {_parameters}, keepdim=False"
    operation(_names, _signature, shaping.reduced, dtypes.real(dtypes.only_floats))
operation("dist", "input:tensor, other:tensor, p=2", shaping.scalar, dtypes.real(dtypes.promoted))


def _spread_and_mean(call: Call) -> Value:
    shape, dtype = _spread(call), dtypes.only_floats(call)
    spread = derive(call, shape, dtypes.real()(call))
    return Items((spread, derive(call, shape, dtype)), node=call.node)


for _name in ("torch.std_mean", "torch.var_mean"):
    tensor_row(_name, _SPREAD)(_spread_and_mean)


@tensor_row("aminmax", "input:tensor, *, dim=None, keepdim=False")
def _aminmax(call: Call) -> Value:
    facts = shaping.reduced(call), dtypes.same(call)
    return named(call, min=derive(call, *facts), max=derive(call, *facts))


@tensor_row("mode", "input:tensor, dim=-1, keepdim=False")
@tensor_row("kthvalue", "input:tensor, k, dim=-1, keepdim=False")
def _one_along(call: Call) -> Value:
    return _with_indices(call, shaping.reduced(call))


@tensor_row("quantile", "input:tensor, q:operand, dim=None, keepdim=False")
def _quantile(call: Call) -> Value:
    shape = shaping.reduced(call) if number_kind(call["q"]) else UNKNOWN_SHAPE
    return derive(call, shape, dtypes.only_floats(call))


@tensor_row("topk", "input:tensor, k, dim=-1")
def _topk(call: Call) -> Value:
    old, dim, count = tensor(call).shape, call.integer("dim"), as_dim(call["k"])
    if number_kind(call["k"]) == "float":
        call.fail(shaping.FRACTIONAL_SIZE, "k", size=call["k"])
    size = old.size(dim)
    if isinstance(size, int) and isinstance(count, int) and count > size:
        call.fail_on_sizes(OUT_OF_BOUNDS, shape=old, dim=dim, asked=f"the top {count}")
    return _with_indices(call, shaping.resized(call, old, dim, count), order=())


@tensor_row("sort", "input:tensor, dim=-1")
@tensor_row("cummax", "input:tensor, dim")
@tensor_row("cummin", "input:tensor, dim")
def _along(call: Call) -> Value:
    return _with_indices(call, shaping.along_dim(call))


operation("argsort", "input:tensor, dim=-1", shaping.along_dim, _INDICES)
for _name in ("cumsum", "cumprod"):
    operation(_name, "input:tensor, dim", shaping.along_dim, dtypes.requested(dtypes.summed))
operation("logcumsumexp", "input:tensor, dim", shaping.along_dim)
operation("renorm renorm_")


@tensor_row("diff", "input:tensor, n=1, dim=-1, prepend:tensor=None, append:tensor=None")
def _diff(call: Call) -> Value:
    old, dim = tensor(call).shape, call.integer("dim")
    is_simple = call["n"] == Const(1) and call.is_none("prepend") and call.is_none("append")
    size = old.size(dim)
    shorter = max(size - 1, 0) if is_simple and isinstance(size, int) else unknown_dim()
    dtype = dtypes.same(call) if is_simple else None
    return derive(call, shaping.resized(call, old, dim, shorter), dtype)


@tensor_row("nonzero argwhere", "input:tensor, *, as_tuple=False")
def _nonzero(call: Call) -> Value:
    shape, as_tuple = tensor(call).shape, call.flag("as_tuple")
    if as_tuple is not False:
        return positions(call, shape) if as_tuple else call.unknown()
    width = unknown_dim() if shape.open else len(shape.dims)
    return derive(call, Shape((unknown_dim(), width)), "int64")


@tensor_row(
    "unique", "input:tensor, sorted=True, return_inverse=False, return_counts=False, dim=None"
)
@tensor_row(
    "unique_consecutive", "input:tensor, return_inverse=False, return_counts=False, dim=None"
)
def _unique(call: Call) -> Value:
    extras = [call.flag("return_inverse"), call.flag("return_counts")]
    if None in extras:
        return call.unknown()
    shape = Shape((unknown_dim(),)) if call.is_none("dim") else tensor(call).shape.blurred()
    values = derive(call, shape, dtypes.same(call))
    more = [derive(call, dtype="int64") for is_wanted in extras if is_wanted]
    return Items((values, *more), node=call.node) if more else values


@tensor_row("bincount", "input:tensor, weights:tensor=None")
def _bincount(call: Call) -> Value:
    dtypes.check_index(call, "input")
    dtype = "int64" if call.is_none("weights") else None
    return derive(call, Shape((unknown_dim(),)), dtype, differentiable=False)


@tensor_row("multinomial", "input:tensor, num_samples")
def _multinomial(call: Call) -> Value:
    dtypes.only_floats(call)
    old = tensor(call).shape
    if len(old.dims) > 2:
        call.fail_on_sizes(shaping.WRONG_RANK, "input", shape=old, needs="1 or 2 dimensions")
    return derive(call, Shape((*old.dims[:-1], as_dim(call["num_samples"])), old.open), "int64")


def _position_type(call: Call) -> str | None:
    return {True: "int32", False: "int64", None: None}[call.flag("out_int32")]


for _name, _signature in {
    "bucketize": "input:operand, boundaries:tensor",
    "searchsorted": "sorted_sequence:tensor, input:operand",
}.items():
    operation(
        f"torch.{_name}",
        f"{_signature}, *, out_int32=False",
        lambda call: shaping.shape_of(call["input"]),
        _position_type,
        differentiable=False,
    )
operation(
    "histc",
    "input:tensor, bins=100",
    lambda call: Shape((as_dim(call["bins"]),)),
    differentiable=False,
)
