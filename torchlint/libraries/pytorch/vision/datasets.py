"""Datasets of labelled images."""

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.shapes import Shape, unknown_dim
from torchlint.domain.tensors import Place
from torchlint.domain.values import NONE, Items, Value
from torchlint.libraries.pytorch.arrays.sources import image
from torchlint.libraries.pytorch.data import add_dataset, held

_PACKAGE = "torchvision.datasets"
_TRANSFORMS = "transform=None, target_transform=None"
_DIGITS = ("MNIST", "FashionMNIST", "KMNIST")
# The parameters before the transforms, then the channels, height and width of an image.
_DATASETS = {
    **dict.fromkeys(_DIGITS, ("root, train=True", (1, 28, 28))),
    "EMNIST": ("root, split, *", (1, 28, 28)),
    "USPS": ("root, train=True", (1, 16, 16)),
    "CIFAR10": ("root, train=True", (3, 32, 32)),
    "CIFAR100": ("root, train=True", (3, 32, 32)),
    "SVHN": ("root, split='train'", (3, 32, 32)),
    "STL10": ("root, split='train', folds=None", (3, 96, 96)),
    "ImageFolder": ("root", (3,)),
    "ImageNet": ("root, split='train', *", (3,)),
    "Food101": ("root, split='train'", (3,)),
    "Flowers102": ("root, split='train'", (3,)),
}
DATASETS = tuple(f"{_PACKAGE}.{name}" for name in _DATASETS)


def _through(call: Call, name: str, value: Value) -> Value:
    transform = held(call, name)
    return value if transform == NONE else call.invoke(transform, value)


def _sample(*sizes: int) -> Transfer:
    def transfer(call: Call) -> Value:
        picture = call.unknown() if "loader" in call.owner.slots else image(call, *sizes)
        label = _through(call, "target_transform", call.unknown("int"))
        return Items((_through(call, "transform", picture), label))

    return transfer


def _construct_digits(call: Call) -> Value:
    count = unknown_dim()
    for name, dims, dtype in (("data", (count, 28, 28), "uint8"), ("targets", (count,), "int64")):
        call.owner.slots[name] = call.tensor(
            shape=Shape(dims), dtype=dtype, device=Place.CPU, requires_grad=False, is_leaf=True
        )
    for prefix in ("train", "test"):  # the names that they had at first
        slots = call.owner.slots
        slots[f"{prefix}_data"], slots[f"{prefix}_labels"] = slots["data"], slots["targets"]
    return call.keep()


for _name, (_parameters, _sizes) in _DATASETS.items():
    add_dataset(
        f"{_PACKAGE}.{_name}",
        f"{_parameters}, {_TRANSFORMS}",
        _sample(*_sizes),
        construct=_construct_digits if _name in _DIGITS else Call.keep,
    )
for _name in ("mnist", "cifar", "folder"):
    LIBRARY.aliases[f"{_PACKAGE}.{_name}"] = _PACKAGE
LIBRARY.harmless.update((_PACKAGE, "torchvision.utils", "torchvision.transforms", "torchvision.io"))
