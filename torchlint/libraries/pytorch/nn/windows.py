"""How many places a sliding window takes: the geometry of convolution and pooling."""

from torchlint.domain.library import Call
from torchlint.domain.shapes import Dim, exceeds_one, same, unknown_dim
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import NONE, Const, Value, items_of
from torchlint.libraries.pytorch.layout import Order
from torchlint.libraries.pytorch.nn.sizes import REFUSED_SETTING, dims_per_axis, per_axis

INPUT_TOO_SMALL = "input too small"  # facts: the `size` of an axis, and the `span` of the window

_CHANNELS_LAST = (0, 2, 3, 1)
_ZERO, _ONE = Const(0), Const(1)


def memory_format(source: Tensor) -> Order:
    """A batch of images that was permuted from channels-last stays so in memory."""
    if source.shape.rank == 4 and all(each != 1 for each in source.shape.dims[1:]):
        is_known = source.order == () or exceeds_one(source.shape.dims[1])
        return source.order if is_known and source.order in ((), _CHANNELS_LAST) else None
    return None


def _settings(call: Call, count: int, stride: Value) -> list[tuple[int | None, ...]]:
    """The stride, padding and dilation along each axis."""
    args = call.event.args
    padding = _ZERO if args.get("padding") == Const("valid") else args.get("padding", _ZERO)
    columns = (per_axis(each, count) for each in (stride, padding, args.get("dilation", _ONE)))
    return list(zip(*columns, strict=True))


def slid(call: Call, sizes: tuple[Dim, ...], kernel: list[int | None], stride: Value) -> list[Dim]:
    if call.get("padding") == Const("same"):
        return list(sizes)
    rounds_up = call.flag("ceil_mode") if "ceil_mode" in call.event.args else False
    found: list[Dim] = []
    settings = _settings(call, len(sizes), stride)
    for size, width, (step, padding, dilation) in zip(sizes, kernel, settings, strict=True):
        if not width or not step or not dilation or padding is None or rounds_up is None:
            found.append(unknown_dim())
            continue
        span = dilation * (width - 1) + 1
        if not isinstance(size, int):
            found.append(size if step == 1 and span == 2 * padding + 1 else unknown_dim())
            continue
        places = (size + 2 * padding - span + (step - 1) * rounds_up) // step + 1
        if rounds_up and (places - 1) * step >= size + padding:  # it would start in the padding
            places -= 1
        if places < 1:
            call.fail_on_sizes(INPUT_TOO_SMALL, "input", size=size, span=span)
        found.append(places)
    return found


def spread(call: Call, sizes: tuple[Dim, ...], kernel: list[int | None]) -> list[Dim]:
    """The sizes after a transposed convolution."""
    found: list[Dim] = []
    settings = _settings(call, len(sizes), call["stride"])
    extras = per_axis(call["output_padding"], len(sizes))
    for size, width, extra, (step, padding, dilation) in zip(
        sizes, kernel, extras, settings, strict=True
    ):
        if isinstance(size, int) and width and step and dilation and None not in (padding, extra):
            reach = (size - 1) * step + dilation * (width - 1) + 1
            found.append(max(reach + (extra or 0) - 2 * (padding or 0), 0) or unknown_dim())
        else:
            found.append(unknown_dim())
    return found


def pooled(call: Call, sizes: tuple[Dim, ...]) -> list[Dim]:
    """A pooling window moves by its own width, unless told otherwise."""
    kernel, stride = call["kernel_size"], call["stride"]
    items = items_of(stride)
    is_default = stride == NONE or (items is not None and items.count == 0)
    is_plain = call.get("padding") in (_ZERO, NONE) and call.get("dilation") in (_ONE, NONE)
    if is_plain and all(map(same, sizes, dims_per_axis(kernel, len(sizes)))):
        return [1] * len(sizes)  # as in `max_pool1d(x, x.size(2))`
    widths = per_axis(kernel, len(sizes))
    for width, padding in zip(widths, per_axis(call.get("padding"), len(sizes)), strict=True):
        if width and padding and 2 * padding > width:
            call.fail_on_sizes(REFUSED_SETTING, "padding", reason="may be half the window at most")
    return slid(call, sizes, widths, kernel if is_default else stride)
