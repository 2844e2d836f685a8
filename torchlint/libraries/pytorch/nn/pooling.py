"""Pooling, by window or to a given size."""

from functools import partial

from torchlint.domain.library import Call
from torchlint.domain.shapes import Dim, Shape, unknown_dim
from torchlint.domain.values import NONE, Items, Value, items_of
from torchlint.libraries.pytorch import dtypes
from torchlint.libraries.pytorch.nn.checks import expect_rank
from torchlint.libraries.pytorch.nn.layer import F, layer
from torchlint.libraries.pytorch.nn.sizes import dims_per_axis, padded, with_tail
from torchlint.libraries.pytorch.nn.windows import memory_format, pooled
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import operation, tensor_row
from torchlint.libraries.pytorch.results import derive

_WINDOW = "kernel_size, stride=None, padding=0"
_AVERAGE = f"{_WINDOW}, ceil_mode=False, count_include_pad=True"


def _with_indices(call: Call, shape: Shape) -> Value:
    order = memory_format(tensor(call)) if call.event.op.endswith("2d") else None
    dtype = dtypes.floating()(call) if "lp_pool" in call.event.op else dtypes.same(call)
    values = derive(call, shape, dtype, order=order)
    if call.is_none("return_indices") or (has_indices := call.flag("return_indices")) is False:
        return values
    if has_indices is None:  # hardly ever passed on through `**kwargs`
        return call.unknown() if "return_indices" in call.event.given else values
    return Items((values, derive(call, shape, "int64")), node=call.node)


def _pool(call: Call, axes: int) -> Value:
    shape = expect_rank(call, axes + 1, axes + 2)
    return _with_indices(call, with_tail(shape, *pooled(call, shape.dims[-axes:])))


def _adapt(call: Call, axes: int) -> Value:
    shape = tensor(call).shape
    if axes == 1 or (len(shape.dims) < axes and not shape.open):  # some sizes allow any rank
        expect_rank(call, axes + 1, axes + 2)
    shape = padded(shape, axes)
    sizes: list[Dim] = dims_per_axis(call["output_size"], axes)
    if (given := items_of(call["output_size"])) and given.count == axes:
        kept = zip(given.values, shape.dims[-axes:], sizes, strict=True)
        sizes = [old if each == NONE else new for each, old, new in kept]
    return _with_indices(call, with_tail(shape, *sizes))


def _resized(call: Call, axes: int) -> Shape:
    return with_tail(tensor(call).shape, *(unknown_dim() for _ in range(axes)))


for _axes in (1, 2, 3):
    _average = _AVERAGE if _axes == 1 else f"{_AVERAGE}, divisor_override=None"
    _power = "norm_type, kernel_size, stride=None, ceil_mode=False"
    _indexed = "output_size, return_indices=False"
    _maximum = f"{_WINDOW}, dilation=1, ceil_mode=False, return_indices=False"
    for _name, _function, _settings, _transfer in (
        ("MaxPool", "max_pool", _maximum, _pool),
        ("AvgPool", "avg_pool", _average, _pool),
        ("LPPool", "lp_pool", _power, _pool),
        ("AdaptiveAvgPool", "adaptive_avg_pool", "output_size", _adapt),
        ("AdaptiveMaxPool", "adaptive_max_pool", _indexed, _adapt),
    ):
        _op = f"{F}.{_function}{_axes}d"
        tensor_row(_op, f"input:tensor, {_settings}")(partial(_transfer, axes=_axes))
        if _settings is _maximum:  # the layer has the last two the other way round
            _settings = f"{_WINDOW}, dilation=1, return_indices=False, ceil_mode=False"
        layer(f"{_name}{_axes}d", _settings, _op)
    _op = f"{F}.max_unpool{_axes}d"
    operation(_op, "input:tensor, indices:tensor", partial(_resized, axes=_axes))
    layer(f"MaxUnpool{_axes}d", _WINDOW, _op)
