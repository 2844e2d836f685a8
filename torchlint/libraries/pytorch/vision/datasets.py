"""Datasets of labelled images."""

from functools import partial

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Class
from torchlint.domain.shapes import Shape, unknown_dim
from torchlint.domain.tensors import Place
from torchlint.domain.values import NONE, Items, Value
from torchlint.libraries.pytorch.arrays.sources import image
from torchlint.libraries.pytorch.data import add_dataset, held

_PACKAGE = "torchvision.datasets"
_TRANSFORMS = "transform=None, target_transform=None"
_OWN_DATA = "<own data>"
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
# The samples for training, and for testing.
_COUNTS = dict.fromkeys(_DIGITS, (60_000, 10_000)) | dict.fromkeys(
    ("CIFAR10", "CIFAR100"), (50_000, 10_000)
)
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


def _count(name: str, call: Call) -> int | None:
    """Unless the program has put other data into it."""
    data, is_training = call.owner.slots.get("data"), call.store.decide(held(call, "train"))
    is_whole = data is call.owner.slots.get(_OWN_DATA) and not isinstance(
        getattr(call.receiver, "cls", None), Class
    )
    return (
        _COUNTS[name][not is_training]
        if name in _COUNTS and is_whole and is_training is not None
        else None
    )


def _construct_digits(call: Call) -> Value:
    count = unknown_dim()
    for name, dims, dtype in (("data", (count, 28, 28), "uint8"), ("targets", (count,), "int64")):
        call.owner.slots[name] = call.tensor(
            shape=Shape(dims), dtype=dtype, device=Place.CPU, requires_grad=False, is_leaf=True
        )
    for prefix in ("train", "test"):  # the names that they had at first
        slots = call.owner.slots
        slots[f"{prefix}_data"], slots[f"{prefix}_labels"] = slots["data"], slots["targets"]
    call.owner.slots[_OWN_DATA] = call.owner.slots["data"]
    return call.keep()


for _name, (_parameters, _sizes) in _DATASETS.items():
    add_dataset(
        f"{_PACKAGE}.{_name}",
        f"{_parameters}, {_TRANSFORMS}",
        _sample(*_sizes),
        partial(_count, _name),
        construct=_construct_digits if _name in _DIGITS else Call.keep,
    )
for _name in ("mnist", "cifar", "folder"):
    LIBRARY.aliases[f"{_PACKAGE}.{_name}"] = _PACKAGE
LIBRARY.harmless.update((_PACKAGE, "torchvision.utils", "torchvision.transforms", "torchvision.io"))
