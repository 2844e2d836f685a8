"""A finished run over one file."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from operator import attrgetter
from typing import Any, Concatenate, ParamSpec, TypeVar

from torchlint.domain.assumptions import Premises
from torchlint.domain.events import ASSIGN, Event, Region, Turn
from torchlint.domain.objects import Class
from torchlint.domain.store import Store
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Guard, Value, as_text
from torchlint.project.pins.bounds import ANY
from torchlint.syntax import ir
from torchlint.syntax.source import Source

MUTATION = "<mutation>"  # for `find`: any operation that works in place
T = TypeVar("T")
P = ParamSpec("P")


@dataclass
class Trace:
    """`events` are in the order of running, one entry point after another."""

    module: ir.Module
    torch_version: tuple[int, int] | None
    events: list[Event] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    gpu_world: Guard = field(default_factory=dict)  # the options that put the program on a GPU
    receivers: dict[ir.Call, list[Value]] = field(default_factory=dict)  # of each method call
    premises: Premises = field(default_factory=Premises)
    files: dict[Source, ir.Module] = field(default_factory=dict)  # the user's, that have been run
    exhausted: dict[str, ir.Node] = field(default_factory=dict)  # each budget, where it ran out
    classes: list[Class] = field(default_factory=list)  # those that the file defines
    turns: list[Turn] = field(default_factory=list)
    store: Store = field(default_factory=Store)  # as the run left it
    on_last_batches: "Callable[[], Trace] | None" = None  # the run again, with each batch the last
    trace_writers: Callable[[], list["Trace"]] = list
    release_of: Callable[[str], tuple[int, int]] = lambda _: ANY.newest  # of another package
    answers: dict[object, Any] = field(default_factory=dict)  # see `once`
    one_sided: set[ir.Node] = field(default_factory=set)  # see `Run`
    on_release: list[Callable[[], None]] = field(default_factory=list)
    _merged: dict[tuple[str, ...], list[Event]] = field(default_factory=dict)

    def adopt(self, other: "Trace") -> "Trace":
        """Another run that was made to judge this one is released with it."""
        self.on_release.append(other.release)
        return other

    def release(self) -> None:
        """Free it at once. None of its events and values can be used afterwards."""
        for each in self.on_release:
            each()
        vars(self).clear()

    @cached_property
    def writers(self) -> list["Trace"]:
        """The runs of other scripts, that save what it loads."""
        return self.trace_writers()

    @cached_property
    def _index(self) -> dict[str, list[Event]]:
        index = defaultdict(list)
        for event in self.events:
            index[event.op].append(event)
            if event.fault:
                index[event.fault.kind].append(event)
            if event.mutates:
                index[MUTATION].append(event)
        return index

    def find(self, *keys: str) -> list[Event]:
        """The events with one of these operations or faults, in order."""
        index = self._index
        if len(keys) == 1:
            return index.get(keys[0], [])
        runs = [index[key] for key in keys if key in index]
        if len(runs) <= 1:
            return runs[0] if runs else []
        if keys not in self._merged:
            self._merged[keys] = sorted(set().union(*runs), key=attrgetter("index"))
        return self._merged[keys]

    def has_any(self, keys: Iterable[str]) -> bool:
        return not self._index.keys().isdisjoint(keys)

    def below(self, *prefixes: str) -> list[Event]:
        """The events of every operation whose name starts with one of these, in order."""
        return self.find(*(key for key in self._index if key.startswith(prefixes)))

    def inside(self, span: Region | Event) -> list[Event]:
        """The events in a region, or those that happened during an event such as a module call."""
        return self.events[span.start if isinstance(span, Region) else span.index + 1 : span.stop]

    def between(self, first: Event, last: Event) -> list[Event]:
        return self.events[first.index + 1 : last.index]

    @cached_property
    def _by_node(self) -> dict[ir.Node, list[Event]]:
        found = defaultdict(list)
        for event in self.events:
            found[event.node].append(event)
        return found

    def at(self, node: ir.Node) -> list[Event]:
        """All that happened at one place in the source."""
        return self._by_node.get(node, [])

    @cached_property
    def _assignments(self) -> dict[int, list[Event]]:
        found = defaultdict(list)
        for event in self.find(ASSIGN):
            found[id(identity(event["value"]))].append(event)
        return found

    def assignments(self, value: Value) -> list[Event]:
        """Each time that this very object was given a name."""
        return self._assignments.get(id(identity(value)), [])

    @cached_property
    def _by_name(self) -> dict[str | None, list[Event]]:
        found = defaultdict(list)
        for event in self.find(ASSIGN):
            found[as_text(event.args["name"])].append(event)
        return found

    def assignments_to(self, name: str) -> list[Event]:
        """Each time that a variable or an attribute of this name was set."""
        return self._by_name.get(name, [])

    def name_of(self, value: Value) -> str | None:
        """What the user first called it: `head` for `self.head`."""
        named = self.assignments(value)
        return as_text(named[0]["name"]) if named else getattr(value, "name", None) or None


def identity(value: Value) -> Value:
    """What stays the same when a tensor changes, or an unknown turns out to be one."""
    return value.identity if isinstance(value, Tensor) else value


def once(question: Callable[Concatenate[Trace, P], T]) -> Callable[Concatenate[Trace, P], T]:
    """Compute a fact about a trace one time for the same arguments, however many rules ask."""

    @wraps(question)
    def ask(trace: Trace, /, *about: P.args, **named: P.kwargs) -> T:
        key = question, about, *named.items()
        if key not in trace.answers:
            trace.answers[key] = question(trace, *about, **named)
        answer: T = trace.answers[key]
        return answer

    return ask


_of_events: dict[tuple[object, Event], Any] = {}


def once_for_each(question: Callable[[Event], T]) -> Callable[[Event], T]:
    """Compute a fact about an event one time, until `forget_events`."""

    @wraps(question)
    def ask(event: Event) -> T:
        answer: T | None = _of_events.get((question, event))
        if answer is None:
            answer = _of_events[question, event] = question(event)
        return answer

    return ask


def forget_events() -> None:
    """An event keeps its whole run in memory."""
    _of_events.clear()
