"""The user's own dataset classes."""

from torchlint.domain.values import Api, Class, Instance, Value
from torchlint.libraries.pytorch.data import DATASET, ITERABLE_DATASET
from torchlint.syntax import ir

_BASES_WITHOUT_METHODS = (DATASET, ITERABLE_DATASET, "abc.ABC", "typing.Generic")


def classes_of(dataset: Value) -> list[Class]:
    """Its classes, if every method that it has is in sight."""
    if not isinstance(dataset, Instance):
        return []
    classes = [each for each in dataset.lineage if isinstance(each, Class)]
    others = set(dataset.lineage).difference(classes, map(Api, _BASES_WITHOUT_METHODS))
    return [] if others or any(each.node.decorators for each in classes) else classes


def methods_of(classes: list[Class]) -> list[ir.Function]:
    return [each for cls in classes for each in cls.node.body if isinstance(each, ir.Function)]
