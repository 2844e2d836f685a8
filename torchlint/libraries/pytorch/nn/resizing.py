"""Layers without parameters that change a shape: flattening, padding, sampling, shuffling."""

import math

from torchlint.domain.library import Call
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape, product, unknown_dim
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    Items,
    Value,
    as_int,
    as_number,
    items_of,
    number_kind,
)
from torchlint.libraries.pytorch import dtypes, shaping
from torchlint.libraries.pytorch.nn.checks import expect_rank
from torchlint.libraries.pytorch.nn.layer import Builder, F, State, layer, private
from torchlint.libraries.pytorch.nn.sizes import (
    REFUSED_SETTING,
    dims_per_axis,
    divided,
    padded,
    scaled,
    with_tail,
)
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import operation

_SAMPLING = "size=None, scale_factor=None"
_INTERPOLATION = f"{_SAMPLING}, mode='nearest', align_corners=None, recompute_scale_factor=None"
_PATCHES = "kernel_size, dilation=1, padding=0, stride=1"
_WITHOUT_CORNERS = ("nearest", "nearest-exact", "area")
_AXES_OF_MODE = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def _patches(call: Call) -> Shape:
    shape = tensor(call).shape
    if shape.rank not in (3, 4):
        return UNKNOWN_SHAPE
    *batch, channels, height, width = shape.dims
    kernel, counts = list[Dim](), list[Dim]()
    for axis, size in enumerate((height, width)):
        given = (call[each] for each in ("kernel_size", "dilation", "padding", "stride"))
        span, gap, padding, stride = (_along(each, axis) for each in given)
        kernel.append(span or unknown_dim())
        if isinstance(size, int) and span and gap and padding is not None and stride:
            counts.append(max((size + 2 * padding - gap * (span - 1) - 1) // stride + 1, 0))
        else:
            counts.append(unknown_dim())
    return Shape((*batch, product((channels, *kernel)), product(counts)))


def _along(setting: Value, axis: int) -> int | None:
    listed = items_of(setting)
    return as_int(listed.values[axis] if listed and listed.count == 2 else setting)


def _pad(call: Call) -> Shape:
    shape, amounts = tensor(call).shape, items_of(call["pad"])
    if amounts is None or not amounts.exact or len(amounts.values) % 2:
        return shape.blurred()
    sides = [as_int(each) for each in amounts.values]
    if not shape.open and len(sides) > 2 * len(shape.dims):
        return UNKNOWN_SHAPE
    dims = list(padded(shape, len(sides) // 2).dims)
    for axis, (before, after) in enumerate(zip(sides[::2], sides[1::2], strict=True), 1):
        if (before, after) != (0, 0):
            old = dims[-axis]
            if isinstance(old, int) and before is not None and after is not None:
                dims[-axis] = old + before + after
            else:
                dims[-axis] = unknown_dim()
    return Shape(tuple(dims), shape.open)


def _padding(axes: int, mode: str) -> Builder:
    def build(call: Call) -> State:
        amounts = call["padding"]
        if items_of(amounts) is None:
            is_number = number_kind(amounts) or as_int(amounts) is not None
            amounts = Items(tuple(amounts if is_number else unknown_dim() for _ in range(2 * axes)))
        return {"padding": amounts, private("pad"): amounts, private("mode"): Const(mode)}

    return build


def _stretched(size: Dim, factor: Value) -> Dim:
    times = as_number(factor)
    if isinstance(size, int) and times:
        return math.floor(size * times) or unknown_dim()
    return scaled(size, int(times) if times and times == int(times) else None)


def _interpolate(call: Call) -> Shape:
    shape, size, factor = tensor(call).shape, call["size"], call["scale_factor"]
    if tensor(call).dtype in ("int64", "int32", "bool"):  # images of bytes are taken
        call.fail(dtypes.NEEDS_FLOATS, "input", dtype=tensor(call).dtype)
    if call.text("mode") in _WITHOUT_CORNERS and call["align_corners"] in (TRUE, FALSE):
        call.fail(REFUSED_SETTING, "align_corners", reason="needs a mode that interpolates")
    listed = items_of(factor if size == NONE else size)
    axes = _AXES_OF_MODE.get(call.text("mode") or "") or (listed and listed.count)
    shape = expect_rank(call, axes + 2) if axes else shape
    if shape.open or len(shape.dims) < 3:
        return UNKNOWN_SHAPE
    old = shape.dims[2:]
    if size != NONE:
        return with_tail(shape, *dims_per_axis(size, len(old)))
    factors = listed.values if listed and listed.count == len(old) else (factor,) * len(old)
    return with_tail(shape, *map(_stretched, old, factors))


def _shuffled(call: Call) -> Shape:
    shape, times = padded(tensor(call).shape, 3), call.integer("upscale_factor")
    channels, *sides = shape.dims[-3:]
    return with_tail(
        shape, divided(channels, times and times**2), *(scaled(s, times) for s in sides)
    )


def _unshuffled(call: Call) -> Shape:
    shape, times = padded(tensor(call).shape, 3), call.integer("downscale_factor")
    channels, *sides = shape.dims[-3:]
    return with_tail(
        shape, scaled(channels, times and times**2), *(divided(s, times) for s in sides)
    )


def _sampled(call: Call) -> Shape:
    source, grid = tensor(call).shape, tensor(call, "grid").shape
    if source.rank in (4, 5) and source.rank == grid.rank:
        return Shape((*source.dims[:2], *grid.dims[1:-1]))
    return (
        with_tail(source, *(unknown_dim() for _ in source.dims[2:]))
        if source.rank
        else UNKNOWN_SHAPE
    )


def _distances(call: Call) -> Shape:
    shape = shaping.broadcasting("x1", "x2")(call)
    return shaping.without(shape, [call.integer("dim")], call.flag("keepdim"))


layer("Flatten", "start_dim=1, end_dim=-1", "torch.flatten")
layer(
    "Unflatten",
    "dim, unflattened_size",
    "torch.unflatten",
    lambda call: {private("sizes"): call["unflattened_size"]},
)

operation("F.pad", "input:tensor, pad, mode='constant', value=None", _pad)
for _axes in (1, 2, 3):
    for _name, _mode in (
        ("Zero", "constant"),
        ("Constant", "constant"),
        ("Reflection", "reflect"),
        ("Replication", "replicate"),
        ("Circular", "circular"),
    ):
        _signature = "padding, value" if _name == "Constant" else "padding"
        layer(f"{_name}Pad{_axes}d", _signature, f"{F}.pad", _padding(_axes, _mode))

operation(
    "F.interpolate F.upsample", f"input:tensor, {_INTERPOLATION}, antialias=False", _interpolate
)
layer("Upsample", _INTERPOLATION, f"{F}.interpolate")
for _name in ("UpsamplingNearest2d", "UpsamplingBilinear2d"):
    layer(_name, _SAMPLING, f"{F}.interpolate", base="torch.nn.Upsample")
operation("F.grid_sample", "input:tensor, grid:tensor", _sampled)
operation("F.affine_grid", "theta:tensor, size, align_corners=None", shaping.unknown)

operation("F.pixel_shuffle torch.pixel_shuffle", "input:tensor, upscale_factor", _shuffled)
layer("PixelShuffle", "upscale_factor", f"{F}.pixel_shuffle")
operation("F.pixel_unshuffle torch.pixel_unshuffle", "input:tensor, downscale_factor", _unshuffled)
layer("PixelUnshuffle", "downscale_factor", f"{F}.pixel_unshuffle")
operation("F.channel_shuffle", "input:tensor, groups")
layer("ChannelShuffle", "groups", f"{F}.channel_shuffle")
operation("F.unfold", f"input:tensor, {_PATCHES}", _patches)
layer("Unfold", _PATCHES, f"{F}.unfold")
operation("F.fold", f"input:tensor, output_size, {_PATCHES}", shaping.unknown)
layer("Fold", f"output_size, {_PATCHES}", f"{F}.fold")

_PAIR = "x1:tensor, x2:tensor"
_UNTYPED = dtypes.always(None)
operation(
    "F.cosine_similarity torch.cosine_similarity",
    f"{_PAIR}, dim=1, eps=1e-08, *, keepdim=False",
    _distances,
    _UNTYPED,
)
layer("CosineSimilarity", "dim=1, eps=1e-08", f"{F}.cosine_similarity")
_NORM = "p=2.0, eps=1e-06, keepdim=False"
operation(
    "F.pairwise_distance torch.pairwise_distance",
    f"{_PAIR}, {_NORM}, *, dim=-1",
    _distances,
    _UNTYPED,
)
layer("PairwiseDistance", _NORM, f"{F}.pairwise_distance")
