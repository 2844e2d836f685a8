"""Convolutions, plain, transposed and lazy."""

from dataclasses import replace
from functools import partial

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Bound, Function
from torchlint.domain.shapes import Dim, unknown_dim
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Const, Items, Value, items_of, number_kind
from torchlint.libraries.pytorch.nn.checks import (
    LAYER_SIZE,
    expect_batch,
    expect_dtype,
    expect_size,
)
from torchlint.libraries.pytorch.nn.layer import (
    FACTORY,
    F,
    State,
    abstract,
    layer,
    optional,
    parameter,
    run_as,
)
from torchlint.libraries.pytorch.nn.sizes import (
    REFUSED_SETTING,
    as_size,
    dims_per_axis,
    divided,
    per_axis,
    require_divisible,
    scaled,
    size,
    with_tail,
)
from torchlint.libraries.pytorch.nn.windows import memory_format, slid, spread
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.results import derive

_OPERANDS = "input:tensor, weight:tensor, bias:tensor=None, stride=1, padding=0"
_WINDOW = "out_channels, kernel_size, stride=1, padding=0"
_PLAIN = f"{_WINDOW}, dilation=1, groups=1, bias=True, padding_mode='zeros', {FACTORY}"
_TRANSPOSED = (
    f"{_WINDOW}, output_padding=0, groups=1, bias=True, dilation=1, padding_mode='zeros', {FACTORY}"
)
_CONVOLUTION = abstract("_ConvNd")


def _is_embedded_for(source: Tensor, channels: Dim) -> bool:
    """Whether an embedding's width is meant for the channels, which is where its length is."""
    made, shape = source.origin, source.shape
    if made and made.name == "dropout" and isinstance(made.receiver, Tensor):
        made = made.receiver.origin
    length = shape.size(-2) or unknown_dim()
    is_embedded = made is not None and made.name == "embedding"
    return is_embedded and shape.size(-1) == channels and length != channels


def _convolve(call: Call, axes: int, is_transposed: bool) -> Value:
    weight = tensor(call, "weight")
    dims = weight.shape.dims
    if weight.shape.rank not in (None, axes + 2):  # old code gave `Conv1d` a kernel for images
        return derive(call)
    shape = expect_batch(call, axes + 2)
    if weight.shape.open:
        dims = tuple(unknown_dim() for _ in range(axes + 2))
    whole, grouped = dims[0], scaled(dims[1], as_size(call["groups"]))
    taken, made = (whole, grouped) if is_transposed else (grouped, whole)
    expect_size(call, shape, -axes - 1, taken, "in_channels")
    if axes == 1 and _is_embedded_for(tensor(call), taken):
        facts = {"expected": taken, "got": shape.dims[-2], "axis": -2, "setting": "in_channels"}
        call.fail_on_sizes(LAYER_SIZE, "input", **facts)
    dtype = expect_dtype(call, weight)
    kernel = [each if isinstance(each, int) else None for each in dims[2:]]
    if not is_transposed:
        sizes = slid(call, shape.dims[-axes:], kernel, call["stride"])
    elif call.is_none("output_size"):
        sizes = spread(call, shape.dims[-axes:], kernel)
    else:
        sizes = [unknown_dim() for _ in kernel]
    order = memory_format(tensor(call)) if axes == 2 else None
    return derive(call, with_tail(shape, made, *sizes), dtype, order=order)


def _state(call: Call, axes: int, is_transposed: bool) -> State:
    taken: Dim = unknown_dim()
    made, groups = size(call, "out_channels"), as_size(call["groups"])
    if "in_channels" in call.event.args:
        taken = size(call, "in_channels")
        require_divisible(call, "in_channels", "groups")
    require_divisible(call, "out_channels", "groups")
    if call["padding"] == Const("same") and any(
        each not in (None, 1) for each in per_axis(call["stride"], axes)
    ):
        call.fail_on_sizes(REFUSED_SETTING, "padding", reason="needs a stride of 1")
    whole, grouped = (taken, made) if is_transposed else (made, taken)
    kernel = dims_per_axis(call["kernel_size"], axes)
    state = {
        "weight": parameter(call, whole, divided(grouped, groups), *kernel),
        "bias": optional(call, "bias", made),
    }
    for name in ("kernel_size", "stride", "padding", "dilation"):  # the layer keeps tuples
        if number_kind(value := call[name]):
            state[name] = Items((value,) * axes)
    if (given := items_of(call["kernel_size"])) and given.count not in (None, axes):
        state["weight"] = parameter(call, whole, grouped, *map(as_size, given.values))
    return state


def _with_own_weight(call: Call, function: str) -> Value:
    """`_conv_forward(input, weight, bias)`, which subclasses call."""
    return run_as(call, LIBRARY.rows[function])


def _forward(call: Call, plain: Transfer) -> Value:
    """A subclass may replace `_conv_forward`, as to cast the weights."""
    own = call.host.method(call.receiver, "_conv_forward")
    if not (isinstance(own, Bound) and isinstance(own.callee, Function)):
        return plain(call)
    weights = (call.host.attribute(call.receiver, each, call.node) for each in ("weight", "bias"))
    return call.invoke(own, *call.rest.values(), *weights)


def _transposed_forward(call: Call, function: str) -> Value:
    """The second argument of the layer is `output_size`, which the function lacks."""
    if (passed := call.event.passed) and len(passed.positional) > 2:
        keywords = passed.keywords | {"output_size": passed.positional[2]}
        call.event.passed = replace(passed, positional=passed.positional[:2], keywords=keywords)
    return run_as(call, LIBRARY.rows[function])


for _axes in (1, 2, 3):
    for _name, _function, _layer_signature, _settings in (
        (f"Conv{_axes}d", f"conv{_axes}d", _PLAIN, "dilation=1, groups=1"),
        (
            f"ConvTranspose{_axes}d",
            f"conv_transpose{_axes}d",
            _TRANSPOSED,
            "output_padding=0, groups=1, dilation=1",
        ),
    ):
        _is_transposed = _layer_signature is _TRANSPOSED
        tensor_row(f"F.{_function} torch.{_function}", f"{_OPERANDS}, {_settings}")(
            partial(_convolve, axes=_axes, is_transposed=_is_transposed)
        )
        _op, _build = f"{F}.{_function}", partial(_state, axes=_axes, is_transposed=_is_transposed)
        layer(_name, f"in_channels, {_layer_signature}", _op, _build, _CONVOLUTION)
        layer(f"Lazy{_name}", _layer_signature, _op, _build, f"torch.nn.{_name}")
        if _is_transposed:
            _forwards = f"torch.nn.{_name}.forward torch.nn.Lazy{_name}.forward"
            LIBRARY.add(_forwards, "self", partial(_transposed_forward, function=_op))
        else:
            _plain = LIBRARY.rows[f"torch.nn.{_name}.forward"].transfer
            LIBRARY.add(f"torch.nn.{_name}.forward", "self", partial(_forward, plain=_plain))
            LIBRARY.add(
                f"torch.nn.{_name}._conv_forward", "self", partial(_with_own_weight, function=_op)
            )
