"""How libraries are described to the interpreter: rows of transfer functions."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Protocol

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import Event, Fault
from torchlint.domain.objects import Arguments, Bound, Class, Function, Instance
from torchlint.domain.signature import signature
from torchlint.domain.slots import CONTENT
from torchlint.domain.store import Store
from torchlint.domain.tensors import Array, Device, Tensor
from torchlint.domain.values import (
    FOREIGN,
    NONE,
    PATH,
    Api,
    Cell,
    Const,
    Consumer,
    Container,
    Items,
    Reason,
    Stream,
    Symbol,
    Value,
    as_int,
    as_text,
)
from torchlint.project.loader import Project
from torchlint.syntax import ir


class Host(Protocol):
    """All that a transfer function can ask of the interpreter: Python's own operations."""

    store: Store
    library: Library
    project: Project
    script: Path  # the file that is being run

    @property
    def now(self) -> int:
        """The index of the next event."""

    def call(self, callee: Value, arguments: Arguments, node: ir.Node) -> Value: ...
    def attribute(self, owner: Value, name: str, node: ir.Node) -> Value: ...
    def set_attribute(self, owner: Value, name: str, value: Value, node: ir.Node) -> None: ...
    def operate(self, operator: str, left: Value, right: Value, node: ir.Node) -> Value:
        """A binary operator as Python spells it, or "[]" for a subscript."""

    def iterate(self, iterable: Value, node: ir.Node) -> Items: ...
    def open(self, iterable: Value, node: ir.Node) -> Items | Stream:
        """As `iterate`, but code that would run on demand is left to wait."""

    def draw(self, stream: Stream, consumer: Consumer) -> bool:
        """Give each element to `consumer`, and say whether they were exactly those."""

    def method(self, owner: Value, name: str) -> Value | None:
        """A method that the owner's class is known to have."""

    def fill_registry(self, mapping: Container, key: Value) -> None:
        """Run the decorators, in files that are imported, that may enter this key in a dict."""

    def summary(self, file: str, name: str) -> Value:
        """A function of `torchlint/summaries`."""

    def imported(self, dotted: str) -> Value:
        """What a dotted name means that the program imports by its text."""

    def loaded_module(self, dotted: str) -> Value | None:
        """The variables of a file that has been imported."""

    def annotation_of(self, function: Function, parameter: ir.Parameter) -> Value | None: ...

    def declared_class(self, value: Value) -> Class | None:
        """The class of the project that an unknown argument is annotated with."""

    def patch(self, name: str) -> None:
        """Take a dotted name of a library for unknown from now on."""

    def is_patched(self, name: str) -> bool: ...
    def havoc(self, values: Collection[Value], event: Event | None = None) -> None:
        """Forget what unseen code, such as that of `event`, could change through some values."""


class Violation(Exception):
    """Ends a transfer function whose operation must raise. The result is then unknown."""


@dataclass(slots=True)
class Call:
    """What a transfer function gets: the event being recorded, and the heap."""

    event: Event
    host: Host
    store: Store

    def __getitem__(self, parameter: str) -> Value:
        return self.event.args[parameter]

    @property
    def node(self) -> ir.Node:
        return self.event.node

    @property
    def receiver(self) -> Value:
        return self.event.receiver

    def get(self, parameter: str) -> Value:
        return self.event.args.get(parameter, NONE)

    @property
    def owner(self) -> Cell:
        """The receiver of a method, as something to keep state on."""
        receiver = self.receiver
        return receiver if isinstance(receiver, Cell) else Symbol(Reason.PARAMETER)

    @property
    def rest(self) -> Arguments:
        """The arguments after the first, to pass on as they came."""
        passed = self.event.passed or Arguments([])
        keywords = passed.keywords
        if not passed.positional:  # the first has been passed by its name
            first = next(iter(self.event.args), None)
            keywords = {name: each for name, each in keywords.items() if name != first}
        return Arguments(passed.positional[1:], keywords, passed.unplaced, passed.more_keywords)

    def integer(self, parameter: str) -> int | None:
        return as_int(self[parameter])

    def text(self, parameter: str) -> str | None:
        return as_text(self[parameter])

    def flag(self, parameter: str) -> bool | None:
        value = self.event.args[parameter]
        return bool(value.value) if type(value) is Const else self.store.decide(value)

    def is_none(self, parameter: str) -> bool:
        value = self.event.args.get(parameter, NONE)
        return type(value) is Const and value.value is None

    def become(self, row: Row, arguments: Arguments | None = None) -> None:
        """Turn the event into one of another operation, before running that one's transfer."""
        event = self.event
        event.op = row.op
        passed = arguments or event.passed or Arguments([])
        event.args, event.given = signature(row.signature).bind(passed)

    def assume(self, assumption: Assumption, subject: str = "") -> None:
        """The event rests on this, and so does all that it makes or changes."""
        self.event.assume(self.store.premises.mask(assumption, subject))

    def escape(self, *values: Value) -> None:
        """Hand values to code that is not seen."""
        self.host.havoc(values, self.event)

    def unknown(self, kind: str | None = None) -> Symbol:
        made = Symbol(Reason.COMPUTED, kind, origin=self.event)
        self.store.fresh.append(made)
        return made

    def tensor(self, **facts: Any) -> Tensor:
        made = Tensor(self.store.new(Cell()), origin=self.event, **facts)
        self.store.fresh.append(made)
        return made

    def container(self, kind: str, items: Items, *sources: Value) -> Container:
        return self.store.new(Container(kind, items, self.node, sources))

    def instance(self, cls: str, **fields: Value) -> Instance:
        made = self.store.new(Instance(self.host.library.lineage(cls), self.node))
        made.slots.update(fields)
        return made

    def keep(self) -> Value:
        """Store every argument of a constructor on its instance, under the parameter's name."""
        for name, value in list(self.event.args.items())[1:]:
            self.store.write(self.owner, name, value)
        return NONE

    def fill(self, items: Items) -> Value:
        self.store.write(self.owner, CONTENT, items)
        return NONE

    def invoke(self, callee: Value | str, *values: Value) -> Value:
        callee = Api(callee) if isinstance(callee, str) else callee
        return self.host.call(callee, Arguments.of(*values), self.node)

    def iterate(self, iterable: Value) -> Items:
        return self.host.iterate(iterable, self.node)

    def fail(self, kind: str, parameter: str | None = None, **facts: Any) -> NoReturn:
        self.event.fault = Fault(kind, parameter, facts)
        raise Violation

    def fail_on_sizes(self, kind: str, parameter: str | None = None, **facts: Any) -> NoReturn:
        """Sizes may come from the defaults of options, so they count only where those hold."""
        if not guards.follows_defaults(self.event.guard):
            self.assume(Assumption.PAIRED_CHOICES)
        self.fail(kind, parameter, **facts)

    def fail_on_gpu(self, kind: str, parameter: str | None = None, **facts: Any) -> NoReturn:
        """Devices are those of a GPU run, so they count only on a path that such a run takes."""
        guard = self.event.guard
        asks_device = any(
            isinstance(subject, Symbol) and subject.kind == "device"
            for test in guard
            for subject in guards.subjects(test)
        )
        if asks_device or not self.store.on_gpu_path(guard):
            self.assume(Assumption.OFF_THE_GPU_PATH)
        self.fail(kind, parameter, **facts)


Transfer = Callable[[Call], Value]


@dataclass(slots=True)
class Row:
    op: str
    signature: str
    transfer: Transfer
    is_property: bool = False
    is_classmethod: bool = False
    # Usually a row runs once for each alternative of a `Choice`. Not so one that only stores it.
    keeps_choices: bool = False
    is_sketch: bool = False  # the library's source says more, where it is at hand


_TYPE_NAMES: dict[type, str] = {
    Tensor: "torch.Tensor",
    Array: "numpy.ndarray",
    Device: "torch.device",
    Items: "tuple",
}
_NAMES_OF_KINDS: dict[str | None, str] = {"str": "str", PATH: PATH}
_NAMES_OF_KINDS.update(dict.fromkeys(("int", "float", "number"), "float"))


def type_name(value: Value) -> str | None:
    """Under which name the rows for a value's methods stand. Instances go by their lineage."""
    if type(value) is Symbol:
        return _NAMES_OF_KINDS.get(value.kind, "?")
    if type(value) is Const:
        return type(value.value).__name__
    return value.kind if isinstance(value, Container) else _TYPE_NAMES.get(type(value))


@dataclass
class Library:
    """Builtins go by their bare names, and a constructor by the name of its class."""

    # A row named "Class.attribute=" runs when the attribute is assigned.
    rows: dict[str, Row] = field(default_factory=dict)
    row_makers: dict[str, Callable[[str], Row | None]] = field(default_factory=dict)  # by prefix
    packages: set[str] = field(default_factory=set)  # never looked for in the project
    bases: dict[str, str | None] = field(default_factory=dict)  # of every known class
    partly_known: set[str] = field(default_factory=set)  # classes with methods that have no row
    # For a base class, the function that calls the methods of its subclasses.
    drivers: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)  # to the canonical dotted name
    as_base: dict[str, str] = field(default_factory=dict)  # what a subclass derives from instead
    constants: dict[str, Value] = field(default_factory=dict)
    stands_for: dict[str, str] = field(default_factory=dict)  # in `isinstance`, another class
    distinct: set[str] = field(default_factory=set)  # objects that equal only themselves
    # Dotted names, with all below them, that change nothing that they are given.
    harmless: set[str] = field(default_factory=set)
    # Likewise, those that at most write numbers into a tensor that they are given.
    write_numbers: set[str] = field(default_factory=set)
    # Methods that run when their object is called. One that cannot be followed is taken to leave
    # all that `on_escape` forgets.
    called_as: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)  # classes whose attributes anyone may set
    own_attributes: set[str] = field(default_factory=set)  # no computed name spells one
    # Dotted names below which an installed package's own source is followed. Any package of which
    # nothing is described here is followed whole.
    followed: set[str] = field(default_factory=set)
    watched: set[str] = field(default_factory=set)  # attributes whose absence is recorded
    moves: set[str] = field(default_factory=set)  # methods that send their object somewhere
    own_package: str = ""
    rewriting: set[str] = field(default_factory=set)  # attributes that replace a tensor's content
    compilers: set[str] = field(default_factory=set)  # decorators of code that is not run as Python
    foreign_packages: set[str] = field(default_factory=set)  # whose objects only look like its own
    # What an unbound name means in a pasted fragment.
    fragment_names: dict[str, Callable[[Host, ir.Node], Value]] = field(default_factory=dict)
    # What a symbol turns out to be when it has a method of this name called on it.
    roles: dict[str, Callable[[Host, Symbol, Arguments], Value]] = field(default_factory=dict)
    # What an unknown value turns out to be when it is annotated with this dotted name.
    annotations: dict[str, Callable[[Host, Symbol], Value]] = field(default_factory=dict)
    # The last names of the generic types whose subscript states a shape. See `interp.contracts`.
    stating: set[str] = field(default_factory=set)
    # Run on each comparison that an `assert` needs, with the events of its operands before it.
    on_assert: list[Callable[[Host, list[Event]], None]] = field(default_factory=list)
    # Methods that say nothing about their receiver in a file that defines one of the same name.
    weak_roles: set[str] = field(default_factory=set)
    # Run on each class of the project, once its body has run.
    on_class: list[Callable[[Class], None]] = field(default_factory=list)
    # Run when unknown code gets hold of an object.
    on_escape: list[Callable[[Host, Cell], None]] = field(default_factory=list)
    # Likewise, where that code is a function of the project's that mentions this name.
    on_mention: dict[str, Callable[[Host, Cell], None]] = field(default_factory=dict)
    # The slots of `Store.ambient` that a context manager of unknown kind may set, as they are then.
    in_unknown_context: dict[str, Value] = field(default_factory=dict)
    # Run before a function that nobody calls is entered, with the values of its parameters.
    on_entry: list[Callable[[Host, Function, list[Value]], None]] = field(default_factory=list)
    # In a run that sizes a model, each may say more exactly what a row has given.
    on_exact_result: list[Callable[[Call, Value], Value]] = field(default_factory=list)
    never_returns: Value = field(default_factory=lambda: Symbol(Reason.CALL))  # from `exit()`
    _resolved: dict[str, Value] = field(default_factory=dict)
    _made: dict[str, Row | None] = field(default_factory=dict)
    _lineages: dict[str, tuple[Value, ...]] = field(default_factory=dict)

    def add(self, names: str, signature: str, transfer: Transfer, **traits: bool) -> None:
        """Describe a function that goes by any of `names`. Its events bear the first."""
        spellings = names.split()
        row = Row(spellings[0], signature, transfer, **traits)
        self.rows.update(dict.fromkeys(spellings, row))

    def row(self, names: str, signature: str, **traits: bool) -> Callable[[Transfer], Transfer]:
        def register(transfer: Transfer) -> Transfer:
            self.add(names, signature, transfer, **traits)
            return transfer

        return register

    def add_class(
        self,
        name: str,
        signature: str = "",
        transfer: Transfer = Call.keep,
        base: str | None = None,
    ) -> None:
        self.bases[name] = base
        row = Row(name, f"self, {signature}", transfer)
        self.rows[f"{name}.__init__"] = row

    def row_by_pattern(self, name: str) -> Row | None:
        """For the families of names that are too many to list."""
        if name not in self._made:
            rows = (make(name) for start, make in self.row_makers.items() if name.startswith(start))
            self._made[name] = next(filter(None, rows), None)
        return self._made[name]

    def resolve(self, name: str) -> Value:
        if name not in self._resolved:
            canonical = self.aliases.get(name, name)
            self._resolved[name] = self.constants.get(canonical) or Api(canonical)
        return self._resolved[name]

    def knows(self, name: str) -> bool:
        return any(name in table for table in (self.rows, self.bases, self.aliases, self.constants))

    def follows(self, name: str) -> bool:
        return _is_below(name, self.followed) or name.partition(".")[0] not in self.described

    @cached_property
    def described(self) -> frozenset[str]:
        """The packages of which something is described."""
        names = (*self.rows, *self.bases, *self.row_makers, *self.packages, *self.harmless)
        return frozenset(each.partition(".")[0] for each in names)

    def has_unknown(self, lineage: tuple[Value, ...]) -> bool:
        """Whether one of these classes is neither the project's own nor described at all."""
        others = (each for each in lineage if not isinstance(each, Class))
        return not all(isinstance(each, Api) and each.name in self.bases for each in others)

    def knows_all(self, lineage: tuple[Value, ...]) -> bool:
        """Whether each of these classes is the project's own, or described here."""
        return all(
            isinstance(each, Class)
            or (
                isinstance(each, Api)
                and each.name in self.bases
                and each.name not in self.partly_known
            )
            for each in lineage
        )

    def lineage(self, name: str) -> tuple[Value, ...]:
        if name not in self._lineages:
            base = self.bases.get(name)
            self._lineages[name] = (Api(name), *(self.lineage(base) if base else ()))
        return self._lineages[name]

    def only_reads(self, callee: Value) -> bool:
        """Whether an unmodelled function or method is known to change none of its arguments."""
        callee = callee.callee if isinstance(callee, Bound) else callee
        return isinstance(callee, Api) and self.is_harmless(callee.name)

    def is_harmless(self, name: str) -> bool:
        return _is_below(name, self.harmless)

    def only_writes_numbers(self, name: str) -> bool:
        """A trailing underscore marks such a function by convention."""
        return name.endswith("_") or _is_below(name, self.write_numbers)

    def is_foreign(self, value: Value) -> bool:
        if isinstance(value, Api):
            return value.name.partition(".")[0] in self.foreign_packages
        if isinstance(value, Instance):
            return any(map(self.is_foreign, value.lineage))
        return isinstance(value, Symbol) and value.kind == FOREIGN

    def guesses_in(self, module: ir.Module) -> bool:
        """Whether an unknown value in this file may be taken for one of the own package."""
        packages = module.packages
        return self.own_package in packages or self.foreign_packages.isdisjoint(packages)


def _is_below(name: str, prefixes: set[str]) -> bool:
    while name and name not in prefixes:
        name = name.rpartition(".")[0]
    return bool(name)


LIBRARY = Library()
