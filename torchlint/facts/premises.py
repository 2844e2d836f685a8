"""What a finding rests on."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption, Premise
from torchlint.domain.events import Event, Region
from torchlint.domain.values import Reason, Symbol
from torchlint.facts.trace import Trace
from torchlint.syntax import ir

_OF_CALLERS = frozenset({"device", "graph", "value"})  # what an invented caller is taken to set up


def premises_of(trace: Trace, event: Event, facts: Collection[str]) -> list[Premise]:
    """Those behind an event that can sway one of these facts."""
    found = [*trace.premises.listed(event.assumes), *_options_given(event)]
    if "device" in facts:
        found.append(Premise(Assumption.GPU_MACHINE))
    entered = event.region.entry.node
    if isinstance(entered, (ir.Function, ir.Class)) and not _OF_CALLERS.isdisjoint(facts):
        found.append(Premise(Assumption.INVENTED_CALLER, entered.name))
    if event.fault and any(type(each) is int for each in event.fault.facts.values()):
        found = [each for each in found if each.assumption is not Assumption.BATCH_ABOVE_ONE]
    return [each for each in dict.fromkeys(found) if not each.assumption.facts.isdisjoint(facts)]


def _options_given(event: Event) -> Iterator[Premise]:
    for test, held in event.guard.items():
        if not guards.follows_defaults({test: held}):
            for each in guards.subjects(test):
                if isinstance(each, Symbol) and each.name and each.default:
                    yield Premise(Assumption.OPTION_GIVEN, each.name)


def doubt_sorted_values(trace: Trace) -> None:
    """Mark the faults that an unread test may be there to prevent.

    Where one place gets values that suit it and values that do not, a test on the way that the
    model cannot read is more likely to sort them than the place is to be wrong.
    """
    failed = [each for each in trace.events if each.fault and not each.speculative and each.guard]
    places, clean = {each.node for each in failed}, defaultdict(list)
    for event in trace.events if failed else ():
        if event.node in places and not event.fault:
            clean[event.node, event.op].append(event)
    for event in failed:
        apart = (_own_region(event, other) for other in clean[event.node, event.op])
        if any(region and _has_unread_test(event, region) for region in apart):
            event.assume(trace.premises.mask(Assumption.UNREAD_BRANCH))


def _own_region(event: Event, other: Event) -> Region | None:
    """The outermost call or pass that holds an event and not the other, in one entry point."""
    shared = set(other.region.outward())
    own = [each for each in event.region.outward() if each not in shared]
    return own[-1] if own and own[-1].parent else None


def _has_unread_test(event: Event, region: Region) -> bool:
    tests = (each for each in event.guard if each not in region.guard)
    subjects = (each for test in tests for each in guards.subjects(test))
    return any(getattr(each, "reason", None) is not Reason.OPTION for each in subjects)
