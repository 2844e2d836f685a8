"""Tensors and NumPy arrays. Each fact stands alone, and `None` means that it is not known."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from torchlint.domain.shapes import UNKNOWN_SHAPE, Shape
from torchlint.domain.slots import NOW, PRESUMED
from torchlint.domain.values import (
    Alternatives,
    Cell,
    Choice,
    Const,
    Container,
    Items,
    Symbol,
    Value,
    content,
)

if TYPE_CHECKING:
    from torchlint.domain.events import Event


class Place(Enum):
    CPU = "the CPU"
    GPU = "the GPU"  # any accelerator, and any device that the user picks
    MODULE = "the module's device"  # wherever the users of a class put it

    __hash__ = object.__hash__  # an enum's own is written in Python


@dataclass(frozen=True, slots=True)
class Device(Value):
    """A `torch.device`. `type` is "cuda", "cpu" and so on."""

    place: Place | None
    type: str | None = None
    assumes: int = field(default=0, compare=False)
    is_current: bool = field(default=False, compare=False)  # a GPU that is named without an index


@dataclass(slots=True, eq=False, repr=False)
class Tensor(Value):
    """A snapshot: a change makes a new one with the same `identity` (see `Store.update`)."""

    identity: Cell
    shape: Shape = UNKNOWN_SHAPE
    dtype: str | None = None  # as torch names it: "float32", "int64", "bool"
    device: Place | None = None
    requires_grad: bool | None = None
    is_leaf: bool | None = None
    is_parameter: bool = False
    order: tuple[int, ...] | None = None  # the dimensions by falling stride; () is the plain order
    base: Tensor | None = None  # the tensor whose memory this one shares
    origin: Event | None = None  # what made or last changed it
    merged: Alternatives = ()  # what it is one of, in place of an origin
    stands_for_each: bool = False  # a loop variable: a change applies to all of `merged`
    assumes: int = 0

    def but(self, **facts: Any) -> Tensor:
        """A copy with some facts changed: `dataclasses.replace`, at a third of its cost."""
        copy = Tensor(*_FACTS(self))
        for name, fact in facts.items():
            setattr(copy, name, fact)
        return copy

    @property
    def storage(self) -> Cell:
        return (self.base or self).identity

    @property
    def is_inferred(self) -> bool:
        """It is an unknown value that is taken for a tensor because of how it is used."""
        return isinstance(self.identity, Symbol)

    def __repr__(self) -> str:
        return f"Tensor({self.shape}, {self.dtype}, {self.device}, grad={self.requires_grad})"


_FACTS = attrgetter(*Tensor.__match_args__)


@dataclass(slots=True, eq=False, repr=False)
class Array(Value):
    """A NumPy array, or with `is_scalar` a NumPy scalar."""

    shape: Shape = UNKNOWN_SHAPE
    dtype: str | None = None
    is_scalar: bool | None = False
    negative_strides: bool | None = None
    origin: Event | None = None
    merged: Alternatives = ()

    def __repr__(self) -> str:
        return f"Array({self.shape}, {self.dtype})"


# The values that know where they came from.
Traced = Tensor | Array | Symbol


def current(value: Value) -> Value:
    """The latest snapshot of a tensor, or the tensor that a symbol has turned out to be."""
    if type(value) is Tensor:
        return value.identity.slots.get(NOW, value)
    if type(value) is Symbol:
        return value.slots.get(NOW, value)
    return value


def presumed(value: Value) -> Tensor | None:
    """A tensor itself, or what an unknown value is like should it be one."""
    like = value.slots.get(PRESUMED) if type(value) is Symbol else value
    return like if type(like) is Tensor else None


def data_in(values: Iterable[Value], *, opens_lists: bool = True) -> tuple[Traced, ...]:
    """The tensors, arrays and unknowns among some values, and inside their tuples and lists."""
    found: list[Traced] = []
    for value in values:
        if type(value) is Const:
            continue
        if type(value) is Tensor or type(value) is Symbol or type(value) is Array:
            found.append(value)
        elif type(value) is Choice:
            found += data_in([each for _, each in value.alternatives], opens_lists=opens_lists)
        elif type(value) is Items:
            found += _data_among(value, opens_lists)
        elif type(value) is Container and opens_lists:  # a list inside another may be a cycle
            found += _data_among(content(value), False)
    return tuple(found)


def _data_among(items: Items, opens_lists: bool) -> tuple[Traced, ...]:
    if items.has_data is False:
        return ()
    inner = [current(each) for each in items.values if type(each) is not Container]
    found = data_in(inner, opens_lists=opens_lists)
    items.has_data = bool(found) or any(
        type(each) is Choice or (type(each) is Items and each.has_data) for each in inner
    )
    return found


_MAX_SIZES = 8


def assumed_of(values: Iterable[Value]) -> int:
    """All that the facts of some values rest on."""
    mask = 0
    for value in values:
        mask |= value.assumes
        if type(value) is Tensor:
            mask |= value.identity.assumes
        elif type(value) is Items and len(value.values) <= _MAX_SIZES:
            for size in value.values:
                mask |= size.assumes if type(size) is Const else 0
    return mask


def is_floating(dtype: str | None) -> bool:
    return dtype is not None and "float" in dtype


def is_integral(dtype: str | None) -> bool:
    """Known to be an integer type or bool."""
    return dtype is not None and ("int" in dtype or dtype == "bool")
