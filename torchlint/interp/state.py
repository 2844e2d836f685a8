"""The state of one run, and of one activation within it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path as FilePath
from typing import TYPE_CHECKING, NamedTuple

from torchlint.domain.assumptions import DOUBTED, Assumption
from torchlint.domain.events import Event, Region, Turn
from torchlint.domain.library import Host, Library
from torchlint.domain.objects import Class, Function, Scope
from torchlint.domain.store import GRAD_MODE, Path, Store
from torchlint.domain.values import TRUE, Cell, Consumer, Value
from torchlint.project.loader import Project
from torchlint.syntax import ir
from torchlint.syntax.source import Source

if TYPE_CHECKING:
    from torchlint.interp.names import ProjectModule

# Budgets count steps, never seconds, so that results repeat.
SCRIPT_STEPS = 40_000  # for each statement of a script
WHOLE_SCRIPT_STEPS = 400_000
ENTRY_STEPS = 4_000
BORROWED_STEPS = 3_000  # for all that the invented callers of one file run in other files
IMPORT_STEPS = 5_000  # for the calls that all imported files make while they load
DECORATOR_STEPS = 120  # enough to wrap or register a function, and too few to document it
CHARACTERS_OF_ONE_IMPORT = 80_000  # the most that one file counts for: it may be a long table
IMPORTED_CHARACTERS = 400_000  # past these, what a file imports from its project is unknown
# A function that earlier entry points have spent this much on, in costly calls, has shown what it
# does. Without this, each of a hundred factories would build the same network again.
WORN_STEPS = 1_500
MAX_CALL_DEPTH = 32
MAX_UNROLLED = 16  # passes of one loop
MAX_UNROLLED_NESTED = 48  # the product over nested loops
MAX_NESTED_SPLITS = 2


class Budget(NamedTuple):
    script_steps: int = SCRIPT_STEPS
    import_steps: int = IMPORT_STEPS
    decorator_steps: int = DECORATOR_STEPS
    imported_characters: int = IMPORTED_CHARACTERS
    unrolled: int = MAX_UNROLLED
    unrolled_nested: int = MAX_UNROLLED_NESTED
    call_depth: int = MAX_CALL_DEPTH
    borrowed_steps: int = BORROWED_STEPS


# Each of a project's test files would build and train the same models again, as pytest does anyway.
FOR_TESTS = Budget(borrowed_steps=BORROWED_STEPS // 5)


# To size a model, every one of its layers has to be built and run.
WHOLE_MODELS = Budget(1_000_000, 300_000, 2_000, 3_000_000, 2_048, 16_384, 128)


@dataclass(slots=True)
class Exits:
    """The paths that have left for the end of a call, a loop or a pass."""

    position: int
    paths: list[Path] = field(default_factory=list)


@dataclass(slots=True)
class Frame:
    run: Run
    scope: Scope
    function: Function | None = None
    returns: Exits | None = None
    breaks: Exits | None = None
    continues: Exits | None = None
    on_yield: Consumer | None = None
    defining: Class | None = None  # the class whose body this is
    returned: Value | None = None  # by the last statement, when no other path has

    @property
    def exits(self) -> list[Exits]:
        return [each for each in (self.returns, self.breaks, self.continues) if each]


@dataclass(eq=False)
class Run:
    module: ir.Module
    project: Project
    library: Library
    host: Host = field(init=False)
    region: Region = field(init=False)
    store: Store = field(default_factory=Store)
    events: list[Event] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    modules: dict[FilePath, ProjectModule] = field(default_factory=dict)
    files: dict[Source, ir.Module] = field(default_factory=dict)  # each one that has been run
    # What the linted file defines, each with the value that its decorators made of it.
    definitions: dict[ir.Node, tuple[Function | Class, Value]] = field(default_factory=dict)
    receivers: dict[ir.Call, list[Value]] = field(default_factory=dict)  # of each method call
    # The annotation of each unknown argument. It is read only on demand, as it may load a file.
    declared: dict[Value, tuple[Scope, ir.Node]] = field(default_factory=dict)
    # The tests and calls at which a path was given up that a machine without a GPU takes.
    one_sided: set[ir.Node] = field(default_factory=set)
    first_calls: dict[ir.Function, Region] = field(default_factory=dict)  # of each constructor
    entered: set[ir.Node] = field(default_factory=set)
    stack: list[ir.Function] = field(default_factory=list)
    budget: Budget = field(default_factory=Budget)
    imported: Counter[bool] = field(default_factory=Counter)  # characters, by whether installed
    sources: dict[Value, Value] = field(default_factory=dict)  # of library names that are followed
    spent: Counter[ir.Function] = field(default_factory=Counter)
    costly_calls: Counter[ir.Function] = field(default_factory=Counter)
    blind_steps: Counter[ir.Function] = field(default_factory=Counter)
    worn: frozenset[ir.Function] = frozenset()
    import_steps: int = IMPORT_STEPS
    guessed_steps: int = 0
    borrowed_steps: int = 0
    is_borrowing: bool = False  # under an invented caller, other than that of a long `main`
    steps: int = 0
    step_limit: int = SCRIPT_STEPS
    assuming: int = 0  # what every event rests on for now, as a mask
    registered: set[str] = field(default_factory=set)  # keys that were looked for in registries
    exhausted: dict[str, ir.Node] = field(default_factory=dict)  # each budget, where it ran out
    patched: set[str] = field(default_factory=set)  # library names that the program has replaced
    cached: dict[Value, Cell] = field(default_factory=dict)  # the results of each cached function
    discarded: ir.Node | None = None  # the call that is the whole of the current statement
    awaited: ir.Node | None = None  # the operand of the innermost `await`
    splits: int = 0
    unrolled: int = 1
    is_importing: bool = False
    is_past_script: bool = False  # all that runs now has an invented caller
    steady: bool = False  # inside the steady pass of some loop
    catching: int = 0  # above zero, a handler would catch a fault
    # Told the value of each expression, for hovers and tests.
    observer: Callable[[ir.Node, Value], None] | None = None

    def record(self, op: str, node: ir.Node, args: dict[str, Value]) -> Event:
        store, index = self.store, len(self.events)
        mode = store.ambient.slots[GRAD_MODE]
        records = mode is TRUE or store.decide(mode)
        event = Event(op, node, self.region, index, store.guard, args, index + 1, records)
        if mask := self.assuming | (store.assumed_of(store.guard) if store.guard else 0):
            event.assume(mask)
        self.events.append(event)
        return event

    def turn(self, node: ir.If | ir.While | ir.Jump | ir.Return, test: Value = TRUE) -> Turn:
        now = len(self.events)
        self.turns.append(made := Turn(node, test, self.region, self.store.guard, now, now))
        return made

    @property
    def is_guessing(self) -> bool:
        """Whether what happens now can make no finding."""
        return bool((self.assuming | self.store.assumed_of(self.store.guard)) & DOUBTED)

    @property
    def may_guess(self) -> bool:
        """Whether an unknown value may be taken for the library's. A star import may bring that."""
        starred = self.files.values() if "*" in self.module.packages else ()
        own = self.library.own_package
        return self.library.guesses_in(self.module) or any(own in e.packages for e in starred)

    def premise(self, assumption: Assumption, subject: str = "") -> int:
        return self.store.premises.mask(assumption, subject)

    def enter(self, node: ir.Node, parent: Region | None) -> Region:
        self.region = Region(node, parent, self.store.guard, len(self.events))
        self.regions.append(self.region)
        return self.region

    @contextmanager
    def inside(self, node: ir.Node, parent: Region | None) -> Iterator[Region]:
        outer = getattr(self, "region", None)
        region = self.enter(node, parent)
        yield region
        region.stop = len(self.events)
        self.region = outer or region

    def release(self) -> None:
        """Cut the cycles in its record. Counting references frees that far faster than the
        garbage collector does. Nothing of the run can be used afterwards."""
        for event in self.events:
            del event.args, event.passed, event.result, event.inputs, event.reached, event.region
            del event.guard, event.layer, event.mutates, event.saves, event.fault, event.given
        for region in self.regions:
            if region.scope:
                region.scope.slots.clear()
            del region.parameters, region.scope, region.loop, region.function, region.guard
        for module in self.modules.values():
            if module.scope:
                module.scope.slots.clear()
        vars(self.store).clear()
        vars(self).clear()
