"""Abstract Python values. A `Cell` has identity and changes through the `Store`; no other does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from enum import Enum
from itertools import count
from operator import itemgetter
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakValueDictionary

from torchlint.syntax import ir

if TYPE_CHECKING:
    from torchlint.domain.events import Event

# Slots that no Python name can collide with.
CONTENT = "<content>"  # the `Items` of a container
NOW = "<now>"  # the latest snapshot of a tensor
SHARED = "<shared>"  # set on a container that a callback may fill at any time
PRESUMED = "<presumed>"  # the `Tensor` that an unknown value is like, should it be one
PENDING = "<pending>"  # on a `Stream` whose code has not run yet
OWNER = "<owner>"  # on an unknown attribute that may be a method: whose it is
PREFIX = "<prefix>"  # what an unknown text is known to start with
DICT_CLASS = "<dict_class>"  # stands for `dict` among the bases of a class
ENTRIES = "<dict>"  # on an instance of a class that derives from `dict`: the dict that it is
BY_ATTRIBUTE = "<by attribute>"  # on a dict whose keys are attributes too
FROM_FILE = "<from file>"  # on a container that a settings file has filled
DEPENDENTS = "<dependents>"  # on such a dict: each key, and a dict and key interpolated from it
VIEWED = "<viewed>"  # on the result of `vars`: the object whose attributes it holds
AS_INT = "<as int>"  # on an unknown text: the number that it spells
# On an unknown number: a switch, what the number is while that is off, and its least value if on.
SWITCHED = "<switched>"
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
            made.size, subjects = 1, list[Value]()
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


class Scope(Cell):
    """The variables of a module, a class body, a call or a comprehension."""

    __slots__ = ("declared", "is_captured", "module", "parent", "stars")

    def __init__(self, parent: Scope | None, module: ir.Module) -> None:
        super().__init__()
        self.parent, self.module = parent, module
        self.is_captured = False  # by code that may run later
        self.declared: dict[str, Scope] = {}  # by `global` and `nonlocal`
        self.stars: list[Value] = []  # modules that were imported with `*`


@dataclass(slots=True, eq=False, repr=False)
class Function(Value):
    node: ir.Function
    scope: Scope
    defaults: dict[str, Value]
    owner: Class | None = None  # the class whose body defines it
    wraps: Value | None = None  # whose name and signature it has taken


class Class(Cell):
    """A class of the project. `lineage` is its resolution order, without itself."""

    __slots__ = ("lineage", "node", "record_fields")

    def __init__(self, node: ir.Class, lineage: tuple[Value, ...]) -> None:
        super().__init__()
        self.node, self.lineage = node, lineage
        self.record_fields: tuple[str, ...] | None = None  # of a dataclass or named tuple

    def changing_attributes(self) -> Iterator[str]:
        """What its own methods assign, other than the constructor."""
        for node in self.node.body:
            if isinstance(node, ir.Function) and node.name != "__init__":
                yield from node.stored_attributes

    def declared_fields(self) -> tuple[str, ...]:
        """The annotated names of the class body, after those of the records that it extends."""
        bases = [each for each in reversed(self.lineage) if isinstance(each, Class)]
        inherited = [name for base in bases for name in base.record_fields or ()]
        own = [
            statement.targets[0].text
            for statement in self.node.body
            if isinstance(statement, ir.Assign) and statement.annotation
            if not any(each in statement.annotation.text for each in ("ClassVar", "KW_ONLY"))
        ]
        return tuple(dict.fromkeys(inherited + own))


class Instance(Cell):
    """`node` is the call that made it."""

    __slots__ = ("_library_classes", "cls", "intercepts_reads", "lineage", "node")

    def __init__(self, lineage: tuple[Value, ...], node: ir.Node) -> None:
        super().__init__()
        self.cls, self.lineage, self.node = lineage[0], lineage, node
        self._library_classes: list[str] = []
        self.intercepts_reads = False
        for cls in lineage:
            if type(cls) is Api:
                self._library_classes.append(cls.name)
            elif type(cls) is Class:
                self.intercepts_reads |= "__getattribute__" in cls.slots

    def is_a(self, name: str) -> bool:
        """Whether it derives from the library class `name`."""
        return name in self._library_classes

    def data(self) -> dict[str, Value]:
        """Its attributes, with the values that its classes hold for it."""
        classes = (each.slots.items() for each in reversed(self.lineage) if type(each) is Class)
        shared = {k: v for each in classes for k, v in each if type(v) not in (Function, Wrapped)}
        return shared | self.slots if shared else self.slots

    @property
    def class_name(self) -> str:
        cls = self.cls
        if isinstance(cls, Class):
            return cls.node.name
        return cls.name.rpartition(".")[2] if isinstance(cls, Api) else "object"

    def unset(self, key: str) -> Value:
        inherited = any(isinstance(cls, Cell) and key in cls.slots for cls in self.lineage)
        return Symbol(Reason.MERGE) if inherited else MISSING

    def __repr__(self) -> str:
        return f"Instance({self.class_name})"


@dataclass(slots=True, eq=False)
class Bound(Value):
    """A method with its receiver. `node` is where it was looked up."""

    callee: Value
    receiver: Value
    node: ir.Node | None = None


@dataclass(slots=True, eq=False)
class Super(Value):
    after: Value  # a class
    receiver: Value


class Passed(NamedTuple):
    """An argument, and the expression that it was written as."""

    value: Value
    node: ir.Node | None = None


_VALUE: Callable[[Passed], Value] = itemgetter(0)


@dataclass(slots=True)
class Arguments:
    positional: list[Passed]
    keywords: dict[str, Passed] = field(default_factory=dict)
    unplaced: tuple[Value, ...] | None = None  # from a `*args` of unknown length on
    more_keywords: bool = False  # a `**kwargs` may hold more

    @property
    def open(self) -> bool:
        """Whether a parameter that seems to be left out may have been given."""
        return self.more_keywords or self.unplaced is not None

    @staticmethod
    def of(*values: Value) -> Arguments:
        return Arguments([Passed(value) for value in values])

    def after(self, first: Passed) -> Arguments:
        return Arguments(
            [first, *self.positional], self.keywords, self.unplaced, self.more_keywords
        )

    def values(self) -> list[Value]:
        placed = [*map(_VALUE, self.positional)]
        if self.keywords:
            placed += map(_VALUE, self.keywords.values())
        return [*placed, *self.unplaced] if self.unplaced else placed


@dataclass(slots=True, eq=False)
class Wrapped(Value):
    """A callable under a known wrapper.

    `kind` is "staticmethod", "classmethod", "property", "cached", "contextmanager", "partial"
    (with `arguments`), "within" (runs inside the context `manager`), "entered" (a context manager
    function that has been called with `arguments`), "launched" (its argument comes from a call of
    the first of `arguments` on the others) or "hidden" (behind an unknown decorator).
    """

    kind: str
    callee: Value
    arguments: Arguments | None = None
    manager: Value | None = None


def content(cell: Cell) -> Items:
    items = cell.slots.get(CONTENT)
    return items if isinstance(items, Items) else Items((Symbol(Reason.ELEMENT),), exact=False)


def items_of(value: Value) -> Items | None:
    """What a tuple or list holds, without running anything."""
    if isinstance(value, Items):
        return value
    return content(value) if isinstance(value, Container) and value.kind == "list" else None


def mapping_of(value: Value) -> Container | None:
    """A dict, or the dict that an instance of a subclass is."""
    found = value.slots.get(ENTRIES) if isinstance(value, Instance) else value
    return found if isinstance(found, Container) and found.kind == "dict" else None


def pairs(cell: Cell) -> list[tuple[Value, Value]]:
    """The keys and values of a dict."""
    return [
        (each.values[0], each.values[1]) if isinstance(each, Items) else (each, each)
        for each in content(cell).values
    ]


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
