"""Batch, instance, group and layer normalisation."""

from functools import partial

from torchlint.domain.library import Call
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape, factors, unknown_dim
from torchlint.domain.values import NONE, Const, Items, Symbol, Value, as_int, items_of, number_kind
from torchlint.libraries.pytorch.nn.checks import (
    expect_batch,
    expect_dtype,
    expect_rank,
    expect_size,
)
from torchlint.libraries.pytorch.nn.layer import (
    FACTORY,
    F,
    State,
    abstract,
    as_buffers,
    buffer,
    layer,
    optional,
    parameter,
    private,
)
from torchlint.libraries.pytorch.nn.sizes import as_size, padded, require_divisible, size, with_tail
from torchlint.libraries.pytorch.nn.windows import memory_format
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import operation, tensor_row
from torchlint.libraries.pytorch.results import derive
from torchlint.libraries.pytorch.shaping import shape_of

SINGLE_VALUE = "one value for each channel"

_AFFINE = "weight:tensor=None, bias:tensor=None"
_STATISTICS = "running_mean:tensor=None, running_var:tensor=None"
_BASE = abstract("_NormBase")
_BATCH_NORM, _INSTANCE_NORM = abstract("_BatchNorm", _BASE), abstract("_InstanceNorm", _BASE)


def _per_channel(call: Call, shape: Shape, axis: int, setting: str) -> Value:
    """Normalise along a channel axis, whose size the layer's own tensors tell."""
    state = call.get("running_mean") if call.is_none("weight") else call["weight"]
    channels = shape_of(state).size(0)
    expect_size(call, shape, axis, channels, setting)
    position = shape.axis(axis)
    if channels and position is not None and not isinstance(shape.dims[position], int):
        shape = shape.spliced(position, position + 1, channels)
    order = memory_format(tensor(call)) if call.event.name == "batch_norm" else None
    dtype = expect_dtype(call, call["weight"], takes_half=True)
    return derive(call, shape, dtype, order=order)


@tensor_row(
    "F.batch_norm",
    f"input:tensor, {_STATISTICS}, {_AFFINE}, training=False, momentum=0.1, eps=1e-05, "
    "*, axes=None",
)
def _batch_norm(call: Call) -> Value:
    axes, shape = call.integer("axes"), tensor(call).shape
    if axes:
        shape = expect_rank(call, 2, 3) if axes == 1 else expect_rank(call, axes + 2)
    result = _per_channel(call, shape, 1, "num_features")
    if shape.rank and {shape.dims[0], *shape.dims[2:]} == {1} and call.flag("training"):
        call.fail_on_sizes(SINGLE_VALUE, "input")
    return result


@tensor_row(
    "F.instance_norm",
    f"input:tensor, {_STATISTICS}, {_AFFINE}, use_input_stats=True, momentum=0.1, eps=1e-05, "
    "*, axes=None, training=None",
)
def _instance_norm(call: Call) -> Value:
    if axes := call.integer("axes"):
        return _per_channel(call, expect_batch(call, axes + 2), -axes - 1, "num_features")
    return _per_channel(call, tensor(call).shape, 1, "num_features")


@tensor_row("F.group_norm", f"input:tensor, num_groups, {_AFFINE}, eps=1e-05")
def _group_norm(call: Call) -> Value:
    return _per_channel(call, tensor(call).shape, 1, "num_channels")


def _normalized(value: Value) -> list[Dim]:
    items = items_of(value)
    if items is None:
        return [as_size(value)] if number_kind(value) or as_int(value) else []
    return [as_size(each) for each in items.values] if items.exact else []


@tensor_row("F.layer_norm", f"input:tensor, normalized_shape, {_AFFINE}, eps=1e-05")
@tensor_row("F.rms_norm", "input:tensor, normalized_shape, weight:tensor=None, eps=None")
def _layer_norm(call: Call) -> Value:
    shape, dims = tensor(call).shape, _normalized(call["normalized_shape"])
    for axis, each in enumerate(dims, -len(dims)):
        expect_size(call, shape, axis, each, "normalized_shape")
    if dims and shape.open:
        known = zip(padded(shape, len(dims)).dims[-len(dims) :], dims, strict=True)
        shape = with_tail(shape, *(old if isinstance(old, int) else new for old, new in known))
    elif shape == UNKNOWN_SHAPE and isinstance(setting := call["normalized_shape"], Symbol):
        width = unknown_dim()  # the setting may be a tuple, so this only counts as its multiple
        width.factors = factors([as_size(setting)])
        shape = Shape((width,), open=True)
    is_strict = call.event.name == "layer_norm"
    dtype = expect_dtype(call, call["weight"] if is_strict else None, takes_half=True)
    return derive(call, shape, dtype)


def _scale_and_shift(call: Call, switch: str, *dims: Dim) -> State:
    if call.flag(switch) is False:
        return {"weight": NONE, "bias": NONE}
    weight = {"weight": parameter(call, *dims)}
    return (
        {**weight, "bias": optional(call, "bias", *dims)} if "bias" in call.event.args else weight
    )


def _running_state(call: Call, axes: int | None) -> State:
    channels = size(call, "num_features") if "num_features" in call.event.args else unknown_dim()
    state = {private("axes"): Const(axes), **_scale_and_shift(call, "affine", channels)}
    if call.flag("affine") is None and call.flag("track_running_stats") is not True:
        state["weight"] = state["bias"] = parameter(call)  # without them, any size will do
    if call.flag("track_running_stats") is False:
        return state | {"running_mean": NONE, "running_var": NONE}
    dims = (channels if call.flag("track_running_stats") else unknown_dim(),)
    return {
        **state,
        **as_buffers(running_mean=buffer(call, *dims), running_var=buffer(call, *dims)),
    }


def _group_state(call: Call) -> State:
    require_divisible(call, "num_channels", "num_groups")
    return _scale_and_shift(call, "affine", size(call, "num_channels"))


def _layer_state(call: Call) -> State:
    given = call["normalized_shape"]
    state = dict(_scale_and_shift(call, "elementwise_affine", *_normalized(given)))
    if number_kind(given) or as_int(given):
        state["normalized_shape"] = Items((given,))
    return state


def _running(default: bool, more: str = "") -> str:
    flags = f"affine={default}, track_running_stats={default}"
    return f"eps=1e-05, momentum=0.1, {flags}, {more}{FACTORY}, *, bias=True"


for _axes in (1, 2, 3):
    for _kind, _function, _base in (
        ("Batch", "batch_norm", _BATCH_NORM),
        ("Instance", "instance_norm", _INSTANCE_NORM),
    ):
        _name, _op = f"{_kind}Norm{_axes}d", f"{F}.{_function}"
        _build = partial(_running_state, axes=_axes)
        layer(_name, f"num_features, {_running(_kind == 'Batch')}", _op, _build, _base)
        layer(f"Lazy{_name}", _running(True), _op, _build, _base)
for _name, _more, _base in (
    ("_BatchNorm", "", _BASE),
    ("SyncBatchNorm", "process_group=None, ", _BATCH_NORM),
):
    _build = partial(_running_state, axes=None)
    layer(_name, f"num_features, {_running(True, _more)}", f"{F}.batch_norm", _build, _base)
layer(
    "GroupNorm",
    f"num_groups, num_channels, eps=1e-05, affine=True, {FACTORY}, *, bias=True",
    f"{F}.group_norm",
    _group_state,
)
layer(
    "LayerNorm",
    f"normalized_shape, eps=1e-05, elementwise_affine=True, bias=True, {FACTORY}",
    f"{F}.layer_norm",
    _layer_state,
)
layer(
    "RMSNorm",
    f"normalized_shape, eps=None, elementwise_affine=True, {FACTORY}",
    f"{F}.rms_norm",
    _layer_state,
)
_RESPONSE = "size, alpha=0.0001, beta=0.75, k=1.0"
operation("F.local_response_norm", f"input:tensor, {_RESPONSE}")
layer("LocalResponseNorm", _RESPONSE, f"{F}.local_response_norm")
operation("F.normalize", "input:tensor, p=2.0, dim=1, eps=1e-12, out=None")
