"""Whether code that was not seen could have done what was not found."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from operator import attrgetter

from torchlint.domain.events import UNKNOWN_CALL, Event, Region
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Bound, Instance
from torchlint.domain.values import Choice, Container, Items, Reason, Symbol, Value, content
from torchlint.facts.order import during
from torchlint.facts.trace import Trace, once, once_for_each
from torchlint.syntax import ir

_START = attrgetter("start")


def called_name(call: Event) -> str:
    """The last name of what a call is written to call."""
    callee = call.node.callee if isinstance(call.node, ir.Call) else None
    return callee.name if isinstance(callee, (ir.Name, ir.Attribute)) else ""


def unseen_calls(trace: Trace, start: int, stop: int) -> Iterator[Event]:
    """The calls in a range of events whose effects are not known."""
    for call in during(trace.find(UNKNOWN_CALL), start, stop):
        if not LIBRARY.only_reads(call["callee"]):
            yield call


def reachable(values: Iterable[Value]) -> Iterator[Value]:
    """Some values, and all that their attributes and elements hold."""
    pending, seen = list(values), set()
    while pending:
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        yield each
        if isinstance(each, Items):
            pending += each.values
        elif isinstance(each, Container):
            pending += content(each).values
        elif isinstance(each, Bound):
            pending.append(each.receiver)
        elif isinstance(each, (Instance, Symbol)):
            pending += (value for key, value in each.slots.items() if not key.startswith("<"))
        elif isinstance(each, Choice):
            pending += members(each)


def could_touch(call: Event, is_target: Callable[[Value], bool]) -> bool:
    """Whether an unseen call gets hold of a target, or is free to find one by itself."""
    return _is_bare(call) or any(map(is_target, call.reached))


def _is_bare(call: Event) -> bool:
    """A hook, or a method of a base class that was not found."""
    is_given, callee = call.passed and call.passed.values(), call["callee"]
    is_lost = isinstance(callee, Symbol) and callee.reason is not Reason.FAULT
    return call.dropped and not is_given and is_lost


def may_be_touched(trace: Trace, start: int, stop: int, *targets: Value) -> bool:
    """Whether an unseen call in a range of events could do anything to one of `targets`."""
    wanted = set(map(id, targets))
    calls = unseen_calls(trace, start, stop)
    return any(_is_bare(each) or not wanted.isdisjoint(_reached_by(each)) for each in calls)


@once_for_each
def _reached_by(call: Event) -> set[int]:
    return set(map(id, call.reached))


@lru_cache(maxsize=1024)
def attributes_in(code: ir.Node) -> frozenset[str]:
    """The attributes that some code names, whether or not a run gets there."""
    return frozenset(filter(None, map(_attribute_named, ir.walk(code))))


def _attribute_named(node: ir.Node) -> str | None:
    if type(node) is ir.Attribute:
        return node.name
    match node:
        case ir.Call(callee=ir.Name(name="getattr"), arguments=[_, ir.Argument(value=name), *_]):
            return name.value if isinstance(name, ir.Literal) and type(name.value) is str else None
    return None


@once
def is_mentioned(trace: Trace, region: Region, name: str) -> bool:
    """Whether the code of a region, or of a function that it calls, has an attribute so named."""
    return any(name in attributes_in(each) for each in _code_of(trace, region))


def _code_of(trace: Trace, region: Region) -> set[ir.Node]:
    """Its own, and the functions that it calls."""
    regions = _regions_by_start(trace)
    first, last = (bisect_left(regions, at, key=_START) for at in (region.start, region.stop))
    return {region.node, *(each.function.node for each in regions[first:last] if each.function)}


@once
def _regions_by_start(trace: Trace) -> list[Region]:
    return sorted(trace.regions, key=_START)


@once
def has_unreached(trace: Trace, region: Region, method: str) -> bool:
    """Whether the code of a region, or of its callees, has a call of a method that never ran."""
    calls = (each for each in ir.walk(*_code_of(trace, region)) if _calls(each, method))
    return not _reached_nodes(trace).issuperset(calls)


@once
def _reached_nodes(trace: Trace) -> set[ir.Node]:
    return {each.node for each in trace.events} | {each.node for each in trace.regions}


def _calls(node: ir.Node, method: str) -> bool:
    """A call of a method, or a statement that only names it."""
    named = node.callee if isinstance(node, ir.Call) else None
    named = node.value if isinstance(node, ir.Expression) else named
    return isinstance(named, ir.Attribute) and named.name == method
