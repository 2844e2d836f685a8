"""Abstract Python values. A `Cell` has identity and changes through the `Store`; no other does."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field
from enum import Enum
from itertools import count
from pathlib import PurePath
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from torchlint.domain.slots import CONTENT, NOW, PENDING
from torchlint.syntax import ir

if TYPE_CHECKING:
    from torchlint.domain.events import Event

PATH = type(PurePath()).__name__  # the kind of a path
FOREIGN = "foreign"  # the kind of what a framework other than torch has made


class Value:
    __slots__ = ()
    assumes = 0  # what its facts rest on, as a mask of the run's `Premises`


# What must hold on a path: each condition with its outcome. Never changed in place.
Guard = Mapping[Value, bool]
ALWAYS: Guard = {}
Alternatives = tuple[tuple[Guard, Value], ...]


class Const(Value):
    """A number, text, `None` or the like. `node` is the literal that it came from."""

    __slots__ = ("assumes", "node", "value")
    __match_args__ = ("value",)

    def __init__(self, value: object, node: ir.Node | None = None, assumes: int = 0) -> None:
        self.value, self.node, self.assumes = value, node, assumes

    def __eq__(self, other: object) -> bool:
        return (
            type(other) is Const
            and type(other.value) is type(self.value)
            and other.value == self.value
        )

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Const({self.value!r})"


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)
MISSING = Value()  # what a slot holds before its first write


next_serial = count().__next__  # tells the order in which cells were made


class Cell(Value):
    """`Store.new` sets `epoch` and `guard`, for a cell that belongs to one path."""

    __slots__ = ("assumes", "epoch", "guard", "serial", "slots")

    def __init__(self) -> None:
        self.slots: dict[str, Value] = {}
        self.epoch = -1
        self.guard = ALWAYS
        self.assumes = 0
        self.serial = next_serial()

    def unset(self, key: str) -> Value:
        """What reading a slot gives on a path that never wrote it."""
        return MISSING


class Reason(str, Enum):
    """Why a value is not known."""

    PARAMETER = "parameter of an entry point"
    OPTION = "chosen by the user"
    UNBOUND = "unbound name"
    ATTRIBUTE = "unknown attribute"
    ELEMENT = "element of an unknown container"
    CALL = "call that is not modelled"
    BUDGET = "past the step or depth budget"
    MERGE = "differs between paths"
    COMPUTED = "computed at run time"
    FAULT = "result of a failing operation"
    EXCEPTION = "whether an exception is raised"


NUMBER_KINDS = frozenset({"bool", "int", "float", "number"})


class Symbol(Cell):
    """An unknown value with identity, so that two uses of `args.amp` agree.

    `kind` is a Python type ("int", "float", "number", "bool", "str") or a role learnt from use
    ("module", "optimizer", "device"). `default` is its value when the user changes nothing.
    `factors` spells an integer as a product, so that sizes cancel in a `view`.
    """

    __slots__ = (
        "default",
        "factors",
        "kind",
        "leaves",
        "menus",
        "merged",
        "name",
        "origin",
        "reason",
        "tests",
    )

    def __init__(
        self,
        reason: Reason,
        kind: str | None = None,
        *,
        name: str = "",
        origin: Event | None = None,
        merged: Alternatives = (),
        default: Value | None = None,
    ) -> None:
        self.slots, self.epoch, self.guard, self.assumes = {}, -1, ALWAYS, 0
        self.serial = next_serial()
        self.reason = reason
        self.kind = kind
        self.name = name
        self.origin = origin
        self.merged = merged
        self.leaves: list[Value] | None = None  # the `members` of `merged`, once asked for
        self.default = default
        self.tests: dict[object, Predicate] | None = None  # those whose first operand it is
        self.menus: tuple[Predicate, ...] = ()  # of them, whether it is among some constants
        self.factors: tuple[int, tuple[Symbol, ...]] | None = None

    @property
    def identity(self) -> Cell:
        return self

    def unset(self, key: str) -> Value:
        return self if key == NOW else Symbol(Reason.ATTRIBUTE)

    def __repr__(self) -> str:
        return f"Symbol({self.name or self.reason.name}, {self.kind})"


class Predicate(Value):
    """An undecided test: "not", "and", "or", "in" (a subject, then constants), "<" and so on.

    Equal tests are one object, because guards look them up all the time.
    """

    __slots__ = ("__weakref__", "constants", "operands", "operator", "size", "subjects", "tests")
    operator: str
    operands: tuple[Value, ...]
    constants: frozenset[object]  # those that an "in" lists
    size: int
    subjects: tuple[Value, ...]  # the unknown values in it
    tests: dict[object, Predicate] | None  # those whose first operand it is

    def __new__(cls, operator: str, operands: tuple[Value, ...]) -> Predicate:
        first = operands[0]
        known: MutableMapping[object, Predicate] = _of_other_values
        if type(first) is Symbol or type(first) is Predicate:
            key: object = operator, operands
            known = first.tests = {} if first.tests is None else first.tests
        else:
            key = operator, *[each if type(each) is Const else id(each) for each in operands]
        made = known.get(key)
        if made is None:
            made = known[key] = object.__new__(cls)
            made.operator, made.operands, made.tests = operator, operands, None
            made.size = 1
            subjects: list[Value] = []
            for each in operands:
                if type(each) is Predicate:
                    made.size += each.size
                    subjects += each.subjects
                elif type(each) is not Const:
                    subjects.append(each)
            made.subjects = tuple(dict.fromkeys(subjects))
            if operator == "in":
                made.constants = frozenset(e.value for e in operands[1:] if isinstance(e, Const))
                if type(first) is Symbol:
                    first.menus += (made,)
        return made


_of_other_values: WeakValueDictionary[object, Predicate] = WeakValueDictionary()


@dataclass(slots=True, eq=False)
class Choice(Value):
    """One of a few values, each under its guard."""

    alternatives: Alternatives


@dataclass(slots=True, eq=False, repr=False)
class Items(Value):
    """A tuple, or what a container holds now. A dict holds `Items` of key and value.

    When not `exact`, each element is like one of `values`, in unknown number and order.
    """

    values: tuple[Value, ...]
    exact: bool = True
    length: int | None = None  # where it is known although the items are not exact
    fields: tuple[str, ...] = ()  # of a named tuple
    node: ir.Node | None = None  # where the tuple was written or returned
    endless: bool = False  # a loop over them is left only by a jump
    is_size: bool = False  # a `torch.Size`, and no plain tuple
    # Found out on first use, as a table of settings is read many times.
    has_data: bool | None = field(default=None, init=False)
    by_key: dict[Value, Value] | None = field(default=None, init=False)

    @property
    def count(self) -> int | None:
        return len(self.values) if self.exact else self.length


class Api(Value):
    """A name outside the project, such as `torch.nn.Linear`, whether or not it is modelled.

    Equal names are one object, so that they compare fast.
    """

    __slots__ = ("name",)
    __match_args__ = ("name",)
    name: str

    def __new__(cls, name: str) -> Api:
        made = _apis.get(name)
        if made is None:
            made = _apis[name] = object.__new__(cls)
            made.name = name
        return made

    def __repr__(self) -> str:
        return f"Api({self.name!r})"


_apis: dict[str, Api] = {}


class Container(Cell):
    """A "list", "set", "dict" or "iterator". `sources` are what an iterator draws from."""

    __slots__ = ("kind", "node", "sources")

    def __init__(
        self, kind: str, items: Items, node: ir.Node | None, sources: tuple[Value, ...] = ()
    ) -> None:
        super().__init__()
        self.kind, self.node, self.sources = kind, node, sources
        self.slots[CONTENT] = items


Consumer = Callable[[Value], bool]  # gets an element, and says whether the path goes on
Producer = Callable[[Consumer], bool]  # says whether it gave each element exactly once


class Stream(Container):
    """An iterator whose code runs when it is consumed.

    One that `interleaves` has loops of its own, and runs by turns with a `for` that draws from it.
    """

    __slots__ = ("interleaves", "produce")

    def __init__(
        self, produce: Producer, node: ir.Node, sources: tuple[Value, ...], interleaves: bool
    ) -> None:
        super().__init__("iterator", Items((Symbol(Reason.ELEMENT),), exact=False), node, sources)
        self.produce, self.interleaves = produce, interleaves
        self.slots[PENDING] = TRUE


def content(cell: Cell) -> Items:
    items = cell.slots.get(CONTENT)
    return items if isinstance(items, Items) else Items((Symbol(Reason.ELEMENT),), exact=False)


def items_of(value: Value) -> Items | None:
    """What a tuple or list holds, without running anything."""
    if isinstance(value, Items):
        return value
    return content(value) if isinstance(value, Container) and value.kind == "list" else None


def pairs(cell: Cell) -> list[tuple[Value, Value]]:
    """The keys and values of a dict."""
    return [
        (each.values[0], each.values[1]) if isinstance(each, Items) else (each, each)
        for each in content(cell).values
    ]


def entries_of(cell: Cell) -> Mapping[Value, Value]:
    items = content(cell)
    if items.by_key is None:
        items.by_key = dict(reversed(pairs(cell)))
    return items.by_key


def as_number(value: Value) -> int | float | None:
    """A constant, or the default of an option: the program must at least run with those."""
    if type(value) is Symbol and value.default is not None:
        value = value.default
    if type(value) is Const and isinstance(value.value, (int, float)):
        return value.value
    return None


def as_int(value: Value) -> int | None:
    number = as_number(value)
    return number if type(number) is int else None


def as_text(value: Value) -> str | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


def by_default(value: Value) -> Const | None:
    """A constant, or what an unknown value is while the user changes nothing."""
    found = value.default if isinstance(value, Symbol) else value
    return found if isinstance(found, Const) else None


def kind_of(value: Value) -> str | None:
    """The Python type of a constant, or the kind of a symbol."""
    if type(value) is Symbol:
        return value.kind
    if type(value) is Const:
        return type(value.value).__name__
    return "bool" if type(value) is Predicate else None


def number_kind(value: Value) -> str | None:
    """The kind of what is surely a Python number. A comparison of unknowns may be a tensor."""
    if type(value) is Const:
        kind: str | None = type(value.value).__name__
    else:
        kind = value.kind if type(value) is Symbol else None
    return kind if kind in NUMBER_KINDS else None


def is_unknown(value: Value) -> bool:
    """Whether not even its kind is known."""
    return type(value) is Symbol and value.kind is None
