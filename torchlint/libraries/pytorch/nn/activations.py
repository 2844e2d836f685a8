"""Activations and dropout: layers that keep the shape of their input."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.shapes import Shape
from torchlint.domain.values import Const, Value, as_number
from torchlint.libraries.pytorch import dtypes, layout, shaping
from torchlint.libraries.pytorch.nn.layer import (
    FACTORY,
    F,
    State,
    abstract,
    layer,
    parameter,
    private,
)
from torchlint.libraries.pytorch.nn.sizes import REFUSED_SETTING, divided, size
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import operation, tensor_row
from torchlint.libraries.pytorch.results import derive

_IN_PLACE = "inplace=False"
_RANGE = "lower=0.125, upper=0.3333333333333333"
# Each layer with the spellings of its function, and the settings that the two share.
_ACTIVATIONS = {
    "ReLU": ("relu relu_ F.relu F.relu_", _IN_PLACE),
    "ReLU6": ("F.relu6", _IN_PLACE),
    "LeakyReLU": ("F.leaky_relu F.leaky_relu_", f"negative_slope=0.01, {_IN_PLACE}"),
    "ELU": ("F.elu F.elu_", f"alpha=1.0, {_IN_PLACE}"),
    "CELU": ("F.celu F.celu_ torch.celu", f"alpha=1.0, {_IN_PLACE}"),
    "SELU": ("F.selu F.selu_ torch.selu", _IN_PLACE),
    "GELU": ("F.gelu", "approximate='none'"),
    "SiLU": ("F.silu", _IN_PLACE),
    "Mish": ("F.mish", _IN_PLACE),
    "Hardsigmoid": ("F.hardsigmoid", _IN_PLACE),
    "Hardswish": ("F.hardswish", _IN_PLACE),
    "Hardtanh": ("F.hardtanh F.hardtanh_", f"min_val=-1.0, max_val=1.0, {_IN_PLACE}"),
    "Hardshrink": ("F.hardshrink", "lambd=0.5"),
    "Softshrink": ("F.softshrink", "lambd=0.5"),
    "Tanhshrink": ("F.tanhshrink", ""),
    "Softplus": ("F.softplus", "beta=1.0, threshold=20.0"),
    "Softsign": ("F.softsign", ""),
    "LogSigmoid": ("F.logsigmoid", ""),
    "Threshold": ("F.threshold F.threshold_", f"threshold, value, {_IN_PLACE}"),
}
_DROPOUTS = {
    "Dropout": ("dropout", True),
    "Dropout1d": ("dropout1d", True),
    "Dropout2d": ("dropout2d", True),
    "Dropout3d": ("dropout3d", True),
    "AlphaDropout": ("alpha_dropout", False),
    "FeatureAlphaDropout": ("feature_alpha_dropout", False),
}
DROPOUTS = tuple(f"{F}.{function}" for function, _ in _DROPOUTS.values())


def _pointwise(call: Call) -> Value:
    source = tensor(call)
    return derive(call, source.shape, source.dtype, order=layout.copied(source))


def _check_rate(call: Call) -> State:
    if not 0 <= (as_number(call["p"]) or 0) <= 1:
        call.fail_on_sizes(REFUSED_SETTING, "p", reason="must lie between 0 and 1")
    return {}


def _halved(call: Call) -> Shape:
    shape = tensor(call).shape
    axis = shape.axis(call.integer("dim"))
    if axis is None:
        return shape.blurred()
    return shape.spliced(axis, axis + 1, divided(shape.dims[axis], 2))


for _name, (_spellings, _settings) in _ACTIVATIONS.items():
    tensor_row(_spellings, f"input:tensor, {_settings}")(_pointwise)
    _op = "torch.relu" if _name == "ReLU" else f"{F}.{_spellings.split()[0][2:]}"
    layer(_name, _settings, _op)
layer("Sigmoid", "", "torch.sigmoid")
layer("Tanh", "", "torch.tanh")
LIBRARY.aliases.update({f"{F}.{each}": f"torch.{each}" for each in ("sigmoid", "tanh")})

tensor_row("F.rrelu", f"input:tensor, {_RANGE}, training=False, {_IN_PLACE}")(_pointwise)
layer("RReLU", f"{_RANGE}, {_IN_PLACE}", f"{F}.rrelu")
operation("F.prelu", "input:tensor, weight:tensor")
layer(
    "PReLU",
    f"num_parameters=1, init=0.25, {FACTORY}",
    f"{F}.prelu",
    lambda call: {"weight": parameter(call, size(call, "num_parameters"))},
)
operation("F.glu", "input:tensor, dim=-1", _halved)
layer("GLU", "dim=-1", f"{F}.glu")

for _name, _spellings, _op in (
    ("Softmax", "softmax F.softmax torch.special.softmax", "torch.softmax"),
    ("LogSoftmax", "log_softmax F.log_softmax torch.special.log_softmax", "torch.log_softmax"),
    ("Softmin", "F.softmin", f"{F}.softmin"),
):
    operation(
        _spellings, "input:tensor, dim=None, dtype=None", shaping.along_dim, dtypes.only_floats
    )
    layer(_name, "dim=None", _op)
layer("Softmax2d", "", "torch.softmax", lambda _: {private("dim"): Const(-3)})
operation("F.gumbel_softmax", "logits:tensor, tau=1, hard=False, eps=1e-10, dim=-1")

_DROPOUT = abstract("_DropoutNd")
for _name, (_function, _drops) in _DROPOUTS.items():
    operation(f"F.{_function}", f"input:tensor, p=0.5, training={_drops}, {_IN_PLACE}")
    layer(_name, f"p=0.5, {_IN_PLACE}", f"{F}.{_function}", _check_rate, _DROPOUT)
