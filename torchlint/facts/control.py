"""When an event happens: in which loops and calls, and on which paths."""

from torchlint.domain import guards
from torchlint.domain.events import Event, Region, Turn
from torchlint.domain.join import members
from torchlint.domain.objects import Instance
from torchlint.domain.values import Choice, Container, Value
from torchlint.facts.effort import spend
from torchlint.facts.trace import Trace, once_for_each
from torchlint.libraries.stdlib.iteration import PROGRESS_BAR
from torchlint.syntax import ir


def passes_around(event: Event) -> list[Region]:
    """The loop passes that hold an event, innermost first, through calls."""
    return [region for region in event.region.outward() if region.loop]


def calls_around(event: Event) -> list[Region]:
    """The calls of project functions that hold an event, innermost first."""
    return [region for region in event.region.outward() if region.function]


def is_in_constructor(event: Event) -> bool:
    return any(e.function and e.function.node.name == "__init__" for e in event.region.outward())


def written_in(event: Event, region: Region) -> ir.Node:
    """The event's own node, or the call by which the code of `region` leads to it."""
    node = event.node
    for each in event.region.outward():
        if each is region:
            break
        if each.function:
            node = each.node
    return node


def may_coincide(first: Event, second: Event) -> bool:
    """Whether one run might go through both."""
    spend()
    known, other = _compatible_with(first), id(second.guard)
    if other not in known:
        known[other] = second, guards.compatible(first.guard, second.guard)
    return known[other][1]


@once_for_each
def _compatible_with(event: Event) -> dict[int, tuple[Event, bool]]:
    """By the identity of a guard, which many events share. The event beside it keeps it alive."""
    return {}


def always_with(event: Event, other: Event) -> bool:
    """Whether each run that goes through `event` goes through `other`."""
    return guards.implies(event.guard, other.guard)


def reachable_by_options(value: Value) -> list[Value]:
    """What it may be, less what needs a test that cannot be read: that may pick its use too."""
    ways = value.alternatives if isinstance(value, Choice) else getattr(value, "merged", ())
    if not ways:
        return [value]
    return [each for guard, way in ways if guards.is_free(guard) for each in members(way)]


def drawn_from(iterable: Value) -> list[Value]:
    """An iterable and all that it wraps: the loader in `enumerate(tqdm(loader))`."""
    found = [iterable]
    for each in found:
        if isinstance(each, Container):
            found += (source for source in each.sources if source not in found)
        elif isinstance(each, Instance) and each.is_a(PROGRESS_BAR) and "iterable" in each.slots:
            found.append(each.slots["iterable"])
    return found


def decided_tests(trace: Trace, event: Event) -> list[Turn]:
    """The tests on the way to an event that the model has settled, and another run may not.

    Such a test stands around the event, or may leave its function before it.
    """
    regions = set(event.region.outward())
    return [
        turn
        for turn in trace.turns
        if turn.region in regions and turn.start <= event.index and isinstance(turn.node, ir.If)
        if guards.decide(turn.test, turn.guard) is not None
        and "__name__" not in turn.node.test.text
        if event.index < turn.stop
        or any(isinstance(e, (ir.Return, ir.Jump, ir.Raise)) for e in ir.walk(turn.node))
    ]
