"""`torch.distributions`: the shapes of samples and densities, and which of them carry a graph."""

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import SCALAR, UNKNOWN_SHAPE, Shape, unknown_dim
from torchlint.domain.signature import signature
from torchlint.domain.tensors import Tensor, data_in, presumed
from torchlint.domain.values import NONE, Items, Value, number_kind
from torchlint.libraries.pytorch import devices, shaping
from torchlint.libraries.pytorch.placement import check_devices
from torchlint.libraries.pytorch.results import derive

PACKAGE = "torch.distributions"
DISTRIBUTION = f"{PACKAGE}.Distribution"
_PARAMETERS = "<parameters of a distribution>"

# The submodule and the parameters of those that treat each element on its own.
ELEMENTWISE = {
    "Normal": ("normal", "loc, scale"),
    "LogNormal": ("log_normal", "loc, scale"),
    "Laplace": ("laplace", "loc, scale"),
    "Uniform": ("uniform", "low, high"),
    "Beta": ("beta", "concentration1, concentration0"),
    "Gamma": ("gamma", "concentration, rate"),
    "Exponential": ("exponential", "rate"),
    "Bernoulli": ("bernoulli", "probs=None, logits=None"),
}
_OTHERS = {
    "Categorical": ("categorical", "probs=None, logits=None"),
    "MultivariateNormal": (
        "multivariate_normal",
        "loc, covariance_matrix=None, precision_matrix=None, scale_tril=None",
    ),
}


def _constructor(form: str) -> Transfer:
    def construct(call: Call) -> Value:
        given = (call[name] for name in signature(form).positional if not call.is_none(name))
        call.store.write(call.owner, _PARAMETERS, Items(tuple(given)))
        return NONE

    return construct


def _parameters(distribution: Value) -> tuple[Value, ...]:
    held = distribution.slots.get(_PARAMETERS) if isinstance(distribution, Instance) else None
    return held.values if isinstance(held, Items) else ()


def _is(call: Call, name: str) -> bool:
    return isinstance(call.receiver, Instance) and call.receiver.is_a(f"{PACKAGE}.{name}")


def _shape(value: Value) -> Shape:
    like = presumed(value)
    return like.shape if like else SCALAR if number_kind(value) else UNKNOWN_SHAPE


def _broadcast(shapes: list[Shape]) -> Shape:
    """The shape that all fit into, where one of them plainly is that."""
    if not shapes or any(each.open for each in shapes):
        return UNKNOWN_SHAPE
    widest = max(shapes, key=lambda each: len(each.dims))
    dims = list(widest.dims)
    for shape in shapes:
        for axis, size in enumerate(shape.dims, len(dims) - len(shape.dims)):
            dims[axis] = size if dims[axis] == 1 else dims[axis]
    return Shape(tuple(dims))


def _batch_shape(call: Call) -> Shape:
    shapes = [_shape(each) for each in _parameters(call.receiver)]
    if _is(call, "MultivariateNormal") or not shapes:
        return UNKNOWN_SHAPE
    if _is(call, "Categorical"):
        return Shape(shapes[0].dims[:-1], shapes[0].open)
    return _broadcast(shapes)


def _result(call: Call, shape: Shape, *operands: Value, dtype: str | None = None) -> Tensor:
    held = _parameters(call.receiver) or (call.unknown(),)
    call.event.inputs = data_in((*held, *operands))
    # The constructor expands the parameters to one shape, so none passes for a number any longer.
    batch, name = _batch_shape(call), call.event.name
    own = [
        each.but(shape=batch) if batch.dims else each for each in filter(None, map(presumed, held))
    ]
    if name != "entropy":
        check_devices(call, [*own, *filter(None, map(presumed, operands))])
    result = derive(call, shape, dtype, differentiable=name != "sample")
    if all(map(number_kind, held)) and (not operands or _is(call, "Uniform")):
        result.device = devices.default_place(call)
    elif name == "entropy" and len({each.device for each in own}) > 1:
        result.device = None
    return result


def _sample(call: Call) -> Value:
    shape = _batch_shape(call)
    if "sample_shape" in call.event.given:
        leading = shaping.as_shape(call["sample_shape"])
        if leading == UNKNOWN_SHAPE:  # nobody passes an empty one
            leading = Shape((unknown_dim(),), open=True)
        shape = UNKNOWN_SHAPE if shape.open else Shape(leading.dims + shape.dims, leading.open)
    return _result(call, shape, dtype="int64" if _is(call, "Categorical") else None)


@LIBRARY.row(f"{DISTRIBUTION}.log_prob", "self, value")
def _log_prob(call: Call) -> Value:
    return _result(call, _broadcast([_batch_shape(call), _shape(call["value"])]), call["value"])


@LIBRARY.row(f"{DISTRIBUTION}.entropy", "self")
def _entropy(call: Call) -> Value:
    """It may depend on the spread alone, and so carry no graph although the mean does."""
    result = _result(call, _batch_shape(call))
    held = [presumed(each) for each in _parameters(call.receiver)]
    if result.requires_grad and not all(each and each.requires_grad for each in held):
        result.requires_grad = result.is_leaf = None
    return result


def _statistic(call: Call) -> Value:
    call.event.inputs = data_in(_parameters(call.receiver))
    return call.unknown()


@LIBRARY.row(f"{PACKAGE}.kl_divergence {PACKAGE}.kl.kl_divergence", "p, q")
def _divergence(call: Call) -> Value:
    others = _parameters(call["q"]) or (call["q"],)
    return _result(call, UNKNOWN_SHAPE, *others)


LIBRARY.bases[DISTRIBUTION] = None
for _name, (_submodule, _form) in (ELEMENTWISE | _OTHERS).items():
    LIBRARY.add_class(f"{PACKAGE}.{_name}", _form, _constructor(_form), DISTRIBUTION)
    LIBRARY.aliases[f"{PACKAGE}.{_submodule}.{_name}"] = f"{PACKAGE}.{_name}"
for _name in ("sample", "rsample"):
    LIBRARY.add(f"{DISTRIBUTION}.{_name}", "self, sample_shape=()", _sample)
for _name in ("mean", "stddev", "variance", "loc", "scale", "probs", "logits"):
    LIBRARY.add(f"{DISTRIBUTION}.{_name}", "self", _statistic, is_property=True)
