"""What comes before and after an event, and what repeats."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from operator import attrgetter

from torchlint.domain import guards
from torchlint.domain.events import Event, Loop, Region
from torchlint.domain.values import Items, Reason, Symbol, Value, kind_of
from torchlint.facts.control import calls_around, may_coincide, passes_around
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.syntax import ir

NEAREST = 64  # how many passes or steps a search looks at, so that many loops cost no square
_INDEX = attrgetter("index")
_SETTINGS = (Reason.OPTION, Reason.PARAMETER, Reason.UNBOUND)


def during(events: Sequence[Event], start: int, stop: int) -> Sequence[Event]:
    """Those of some ordered events whose index is in a range."""
    first, last = (bisect_left(events, at, key=_INDEX) for at in (start, stop))
    return events[first:last]


def held_by(events: Sequence[Event], region: Region) -> Sequence[Event]:
    return during(events, region.start, region.stop)


def held_within(events: Sequence[Event], outer: Event) -> Sequence[Event]:
    """Those that happen during another event, as the closure of a step does."""
    return during(events, outer.index + 1, outer.stop)


def span_of(loop: Loop) -> tuple[int, int]:
    """The range of indices that all the passes of a loop cover."""
    return loop.passes[0].start, loop.passes[-1].stop


def is_counting(loop: Loop) -> bool:
    """Whether it runs over a `range`."""
    numbers = loop.iterable
    return isinstance(numbers, Items) and all(kind_of(each) == "int" for each in numbers.values)


def may_leave_early(loop: Loop) -> bool:
    return any(isinstance(each, (ir.Jump, ir.Return)) for each in ir.walk(loop.node))


def last_before(events: Sequence[Event], event: Event, scope: Region) -> Event | None:
    """The latest of `events` in `scope` that a run may pass on its way to `event`."""
    earlier = reversed(during(events, scope.start, event.index))
    return next((each for each in earlier if may_coincide(each, event)), None)


def first_after(events: Sequence[Event], event: Event, scope: Region) -> Event | None:
    later = during(events, event.stop, scope.stop)
    return next((each for each in later if may_coincide(each, event)), None)


def in_order(*runs: Iterable[Event]) -> list[Event]:
    return sorted({each for run in runs for each in run}, key=_INDEX)


def rounds_around(event: Event) -> list[tuple[Region, Loop]]:
    """The passes of `for` and `while` statements that hold an event, innermost first."""
    return [
        (region, region.loop)
        for region in passes_around(event)
        if region.loop and not isinstance(region.node, ir.Clause)
    ]


def round_with(event: Event, others: Sequence[Event]) -> Region:
    """The innermost pass that holds an event and one of `others`, or else its entry point."""
    shared = (region for region, _ in rounds_around(event) if held_by(others, region))
    return next(shared, event.region.entry)


def repeats(trace: Trace, event: Event, loop: Loop) -> list[Event]:
    """The same operation at the same place, in all the passes of a loop."""
    here = during(trace.at(event.node), *span_of(loop))
    # The role of an unknown receiver may show only after the first pass.
    return [each for each in here if each.op == event.op or "?" in (each.op[0], event.op[0])]


def changing_tests(event: Event, region: Region) -> list[Value]:
    """The conditions between a pass and an event that may come out differently in the next."""
    start = span_of(region.loop)[0] if region.loop else region.start

    def is_fixed(subject: Value) -> bool:
        if not isinstance(subject, Symbol):
            return False
        if subject.origin is None or subject.reason is Reason.OPTION:
            return subject.reason in (*_SETTINGS, Reason.ATTRIBUTE)
        return subject.origin.index < start and subject.reason is Reason.CALL

    own = (test for test in event.guard if test not in region.guard)
    return [test for test in own if not all(map(is_fixed, guards.subjects(test)))]


def happens_every_pass(trace: Trace, event: Event, loop: Loop) -> bool:
    """Whether nothing but a setting can keep it from any pass."""
    found = repeats(trace, event, loop)
    return len(loop.passes) > 1 and all(
        any(not changing_tests(each, region) for each in held_by(found, region))
        for region in loop.passes
    )


def is_periodic(event: Event, region: Region) -> bool:
    """Whether a test such as `step % 4 == 0` lets only some passes reach it."""
    return bool(remainders_tested(event, region))


def remainders_tested(event: Event, region: Region) -> list[Event]:
    """Each `%` whose result decides whether a pass reaches an event."""
    tested = (each for test in changing_tests(event, region) for each in guards.subjects(test))
    return [made for made in map(origin, tested) if made and made.name == "mod"]


def in_same_run(trace: Trace, event: Event, *ops: str) -> list[Event]:
    """The events with these operations that may happen in one run with `event`."""
    found = held_by(trace.find(*ops), event.region.entry)
    return [each for each in found if may_coincide(each, event)] if event.guard else list(found)


def earlier_in_run(trace: Trace, event: Event, *ops: str) -> Iterator[Event]:
    """Those of `in_same_run` that start before the end of `event`, latest first."""
    found = during(trace.find(*ops), event.region.entry.start, event.stop)
    return (each for each in reversed(found) if may_coincide(each, event))


def nearest_in_run(trace: Trace, event: Event, *ops: str) -> Iterator[Event]:
    """Those of `in_same_run`, nearest first, for a search that mostly ends soon."""
    found, entry = trace.find(*ops), event.region.entry
    earlier, later = during(found, entry.start, event.index), during(found, event.index, entry.stop)
    ordered = merge(reversed(earlier), later, key=lambda each: abs(each.index - event.index))
    return (each for each in ordered if not event.guard or may_coincide(each, event))


def region_around(first: Event, last: Event) -> Region:
    """The innermost call or loop pass that holds both events."""
    return next((each for each in last.region.outward() if each.holds(first)), last.region.entry)


def forward_around(event: Event) -> Region | None:
    """The outermost call of a `forward` method that holds an event."""
    calls = reversed(calls_around(event))
    return next((e for e in calls if e.function and e.function.node.name == "forward"), None)


def function_of(event: Event) -> Region:
    """The call, or the entry point, whose own code an event is written in."""
    return next(each for each in event.region.outward() if not each.loop)
