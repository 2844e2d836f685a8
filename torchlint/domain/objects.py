"""What a program defines and calls: scopes, functions, classes, instances and arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

from torchlint.domain.slots import ENTRIES
from torchlint.domain.values import MISSING, Api, Cell, Container, Reason, Symbol, Value
from torchlint.syntax import ir


class Scope(Cell):
    """The variables of a module, a class body, a call or a comprehension."""

    __slots__ = ("declared", "is_captured", "module", "parent", "stars")

    def __init__(self, parent: Scope | None, module: ir.Module) -> None:
        super().__init__()
        self.parent, self.module = parent, module
        self.is_captured = False  # by code that may run later
        self.declared: dict[str, Scope] = {}  # by `global` and `nonlocal`
        self.stars: list[Value] = []  # modules that were imported with `*`

    def holder_of(self, name: str) -> Scope:
        """The nearest scope that has this variable, or else the module's."""
        scope = self
        while name not in scope.slots and scope.parent:
            scope = scope.parent
        return scope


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

    __slots__ = (
        "_library_classes",
        "cls",
        "has_unseen_base",
        "intercepts_reads",
        "lineage",
        "node",
    )

    def __init__(self, lineage: tuple[Value, ...], node: ir.Node) -> None:
        super().__init__()
        self.cls, self.lineage, self.node = lineage[0], lineage, node
        self._library_classes: list[str] = []
        self.intercepts_reads = self.has_unseen_base = False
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
        may_be_set = inherited or (self.has_unseen_base and key.isidentifier())
        return Symbol(Reason.MERGE) if may_be_set else MISSING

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


def mapping_of(value: Value) -> Container | None:
    """A dict, or the dict that an instance of a subclass is."""
    found = value.slots.get(ENTRIES) if isinstance(value, Instance) else value
    return found if isinstance(found, Container) and found.kind == "dict" else None
