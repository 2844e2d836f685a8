"""What an object holds when the run is over."""

from torchlint.domain.objects import Class
from torchlint.domain.values import NONE, Cell, Value


def setting_of(value: Value, name: str) -> Value:
    """An attribute, such as the argument that a library's class keeps. None if it is not known."""
    return value.slots.get(name, NONE) if isinstance(value, Cell) else NONE


def is_attribute_of(owner: Cell, value: Value) -> bool:
    return value in owner.slots.values()


def defines(value: Value, name: str) -> bool:
    """Whether one of the project's classes gives a class, or its instance, this member."""
    classes = (value, *getattr(value, "lineage", ()))
    return any(isinstance(each, Class) and name in each.slots for each in classes)
