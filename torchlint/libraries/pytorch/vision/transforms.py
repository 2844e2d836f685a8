"""Transforms of images. Most take a Pillow image or a tensor, and give back the same kind."""

from collections.abc import Callable

from torchlint.domain.library import LIBRARY, Call, Transfer, Violation
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import Dim, Shape, as_dim, same, unknown_dim
from torchlint.domain.tensors import Array, Place, Tensor, presumed
from torchlint.domain.values import Value, items_of, number_kind
from torchlint.libraries.pytorch.arrays.sources import IMAGE, image, image_channels, image_sizes
from torchlint.libraries.pytorch.arrays.values import converted
from torchlint.libraries.pytorch.data import held
from torchlint.libraries.pytorch.dtypes import as_dtype, default_float
from torchlint.libraries.pytorch.results import derive

PACKAGE = "torchvision.transforms"
V2 = f"{PACKAGE}.v2"
TO_TENSOR = (f"{PACKAGE}.ToTensor.__call__", f"{PACKAGE}.functional.to_tensor")
WRONG_IMAGE_TYPE = "wrong type of image"  # facts: `takes` and `gets`, in words
_KEEPS_SIZE = """
    RandomHorizontalFlip RandomVerticalFlip ColorJitter RandomAffine RandomGrayscale GaussianBlur
    RandomPerspective RandomInvert RandomAutocontrast RandomAdjustSharpness AutoAugment RandAugment
    TrivialAugmentWide
"""

Sizes = tuple[Dim, Dim]  # height and width


def _is_image(value: Value) -> bool:
    return isinstance(value, Instance) and value.is_a(IMAGE)


def _unknown_sizes() -> Sizes:
    return unknown_dim(), unknown_dim()


def _requested_sizes(call: Call, _: Sizes) -> Sizes:
    size = held(call, "size")
    if number_kind(size):
        return as_dim(size), as_dim(size)
    items = items_of(size)
    if items and items.count == 2 and items.exact:
        return as_dim(items.values[0]), as_dim(items.values[1])
    return _unknown_sizes()


def _resized(call: Call, sizes: Sizes) -> Sizes:
    """One number is the length of the shorter side."""
    if number_kind(held(call, "size")) and not same(*sizes):
        return _unknown_sizes()
    return _requested_sizes(call, sizes)


def _padded(call: Call, sizes: Sizes) -> Sizes:
    padding = as_dim(held(call, "padding"))
    height, width = sizes
    if isinstance(padding, int) and isinstance(height, int) and isinstance(width, int):
        return height + 2 * padding, width + 2 * padding
    return _unknown_sizes()


def _rotated(call: Call, sizes: Sizes) -> Sizes:
    return sizes if call.store.decide(held(call, "expand")) is False else _unknown_sizes()


def _geometric(resize: Callable[[Call, Sizes], Sizes], takes_arrays: bool = False) -> Transfer:
    def transfer(call: Call) -> Value:
        source = call["img"]
        if _is_image(source):
            return image(call, image_channels(source), *resize(call, image_sizes(source)))
        if isinstance(source, Array) and not takes_arrays:
            call.fail(WRONG_IMAGE_TYPE, takes="a Pillow image or a tensor", gets="a NumPy array")
        if not isinstance(source, Tensor):
            return call.unknown()
        dims = (*_unknown_sizes(), *source.shape.dims)
        sizes = resize(call, (dims[-2], dims[-1]))
        call.event.inputs = (source,)
        return derive(
            call, Shape((*source.shape.dims[:-2], *sizes), source.shape.open), source.dtype
        )

    return transfer


def _grayscale(call: Call) -> Value:
    source = call["img"]
    if not _is_image(source):
        return call.unknown()
    return image(call, as_dim(held(call, "num_output_channels")), *image_sizes(source))


def _to_tensor(call: Call) -> Tensor:
    source = call["img"]
    if isinstance(source, Tensor) and not source.is_inferred:
        call.fail(WRONG_IMAGE_TYPE, takes="a Pillow image or a NumPy array", gets="a tensor")
    dtype = "uint8" if _is_image(source) else converted(source).dtype
    channels = image_channels(source) or unknown_dim()
    return call.tensor(
        shape=Shape((channels, *image_sizes(source))),
        dtype=default_float(call) if dtype == "uint8" else dtype,
        device=Place.CPU,
        requires_grad=False,
        is_leaf=True,
    )


def _on_tensor(call: Call) -> Value:
    source = call["img"]
    if _is_image(source) or isinstance(source, Array):
        gets = "a Pillow image" if _is_image(source) else "a NumPy array"
        call.fail(WRONG_IMAGE_TYPE, takes="a tensor", gets=gets)
    like = presumed(source)
    if like is None:
        return call.unknown()
    call.event.inputs = (like,)
    return derive(call, like.shape, like.dtype)


@LIBRARY.row("torchvision.utils.make_grid", "tensor")
def _grid(call: Call) -> Value:
    source = presumed(call.receiver)
    if source is None:
        return call.unknown()
    shape = Shape((unknown_dim(), *_unknown_sizes()))
    return call.tensor(shape=shape, dtype=source.dtype, device=source.device)


def _compose(call: Call) -> Value:
    steps, value = call.iterate(held(call, "transforms")), call["img"]
    if not steps.exact:
        return call.unknown()
    for each in steps.values:
        value = call.invoke(call.store.view(each), value)
    return value


def _pixels(call: Call) -> Value:
    """The numbers of a Pillow image or an array as they are, with the channels first."""
    source = call["img"]
    if not (_is_image(source) or isinstance(source, Array)):
        return call.unknown()
    made = _to_tensor(call)
    made.dtype = "uint8" if _is_image(source) else converted(source).dtype
    return made


def _cast(call: Call) -> Value:
    source = call["img"]
    if not isinstance(source, Tensor):
        return call.unknown()
    call.event.inputs = (source,)
    return derive(call, source.shape, as_dtype(held(call, "dtype")))


def _lenient(transfer: Transfer) -> Transfer:
    """A transform of `v2` takes several values at once, and may pass on what it does not know."""

    def lenient(call: Call) -> Value:
        if len(call.rest.values()) != 1 or call.rest.open:
            return call.unknown()
        try:
            return transfer(call)
        except Violation:
            call.event.fault = None
            return call.unknown()

    return lenient


def _add_transform(
    name: str, signature: str, transfer: Transfer, packages: tuple[str, ...] = (PACKAGE, V2)
) -> None:
    for package in packages:
        LIBRARY.add_class(f"{package}.{name}", signature)
        run = _lenient(transfer) if package == V2 else transfer
        LIBRARY.add(f"{package}.{name}.__call__", "self, img", run)


_add_transform("Compose", "transforms", _compose)
_add_transform(
    "Lambda", "lambd", lambda call: call.invoke(held(call, "lambd"), call["img"]), (PACKAGE,)
)
_add_transform("PILToTensor", "", lambda c: _pixels(c) if _is_image(c["img"]) else c.unknown())
_add_transform("ToImage", "", _pixels, (V2,))
_add_transform("ToDtype", "dtype", _cast, (V2,))
_add_transform("ConvertImageDtype", "dtype", _cast)
_add_transform("ToTensor", "", _to_tensor)
_add_transform("ToPILImage", "", lambda call: image(call, None), (PACKAGE,))
_add_transform("Grayscale", "num_output_channels=1", _grayscale)
_add_transform("Resize", "size", _geometric(_resized))
_add_transform("Pad", "padding", _geometric(_padded))
_add_transform("RandomRotation", "degrees, interpolation=None, expand=False", _geometric(_rotated))
for _name in ("Normalize", "RandomErasing"):
    _add_transform(_name, "", _on_tensor)
for _name in ("CenterCrop", "RandomCrop", "RandomResizedCrop"):
    _add_transform(_name, "size", _geometric(_requested_sizes))
for _name in _KEEPS_SIZE.split():  # with some settings they return their input unseen
    _add_transform(_name, "", _geometric(lambda _, sizes: sizes, takes_arrays=True))
LIBRARY.add(TO_TENSOR[1], "img", _to_tensor)
LIBRARY.aliases[f"{PACKAGE}.transforms"] = PACKAGE
