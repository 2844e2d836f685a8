"""What a finding rests on."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption, Premise
from torchlint.domain.events import BAD_ARGUMENTS, Event, Region
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Tensor, data_in, presumed
from torchlint.domain.values import NONE, Predicate, Reason, Symbol, Value, by_default
from torchlint.facts.control import calls_around
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import TRAINING
from torchlint.libraries.pytorch.optim import STEP
from torchlint.libraries.pytorch.placement import DEVICE_MISMATCH
from torchlint.libraries.pytorch.stated import FAILED_ASSERT
from torchlint.syntax import ir

_MOST_NAMED = 3
_MOST_OPTIONS = 2  # few projects mean each combination of more to work
_LOST = (Reason.ATTRIBUTE, Reason.CALL, Reason.BUDGET, Reason.MERGE)
_CODE = (".py", ".pyw", ".ipynb", "")
_OF_CALLERS = frozenset({"device", "graph", "value"})  # what an invented caller is taken to set up


def premises_of(trace: Trace, event: Event, facts: Collection[str]) -> list[Premise]:
    """Those behind an event that can sway one of these facts."""
    options = list(dict.fromkeys(_options_given(event)))
    found = [*trace.premises.listed(event.assumes), *options]
    if "device" in facts:
        found.append(Premise(Assumption.GPU_MACHINE))
    if "ranks" in facts:
        found.append(Premise(Assumption.SEVERAL_RANKS))
    entered = event.region.entry.node
    if isinstance(entered, (ir.Function, ir.Class)) and not _OF_CALLERS.isdisjoint(facts):
        found.append(Premise(Assumption.INVENTED_CALLER, entered.name))
    if _is_of_a_lost_class(event) or ("ranks" not in facts and _is_left_to_an_unseen_caller(event)):
        found.append(Premise(Assumption.UNREAD_BRANCH))
    is_device = "device" in facts
    if (event.fault or is_device) and _is_let_in_by_a_lost_test(trace, event, by_type=is_device):
        found.append(Premise(Assumption.UNREAD_BRANCH))
    if _needs_odd_settings(event, facts, len(options)) or _needs_a_stray_none(event):
        found.append(Premise(Assumption.ODD_COMBINATION))
    if event.fault and any(type(each) is int for each in event.fault.facts.values()):
        found = [each for each in found if each.assumption is not Assumption.BATCH_ABOVE_ONE]
    return [each for each in dict.fromkeys(found) if not each.assumption.facts.isdisjoint(facts)]


def settings_named(trace: Trace, event: Event, message: str) -> list[Premise]:
    """The settings behind an event whose values a message quotes."""
    known, words = trace.premises.settings, set(re.findall(r"[\w.+-]*\w", message))
    behind = (each for each in trace.premises.listed(event.assumes) if each in known)
    quoted = [each for each in behind if str(known[each][0]) in words and known[each][0] != 1]
    return quoted[:_MOST_NAMED]


def _is_left_to_an_unseen_caller(event: Event) -> bool:
    """Whether a callee's unread test lets in data that goes back to an invented caller.

    A real caller sets up that test and that data to suit each other.
    """
    calls = calls_around(event)
    if len(calls) < 2 or isinstance(event.region.entry.node, ir.Module) or event.op == STEP:
        return False
    tests = (each for each in event.guard if each not in calls[-2].guard)
    if not any(_is_unread(each) for test in tests for each in guards.subjects(test)):
        return False
    data = event.inputs or data_in(event.args.values()) or [event.receiver]
    is_imported = event.node.source is not event.region.entry.node.source
    made = (origin(each) for value in data for each in upstream(value, _was_changed_in_place))
    return is_imported or any(each and not calls[0].holds(each) for each in made)


def _is_let_in_by_a_lost_test(trace: Trace, event: Event, *, by_type: bool) -> bool:
    """Whether a value from before a branch fails in it, and the model has lost what picks it.

    Whatever set up that test may well have picked the value too. With `by_type`, only an
    `isinstance` counts.
    """
    tests = (t for t in event.guard if not by_type or getattr(t, "operator", "") == "isinstance")
    lost = {t for t in tests if any(map(_is_lost, guards.subjects(t)))}
    made = _first_seen(trace, event) if lost else None
    if made is None:
        return False
    regions = set(event.region.outward())
    return any(
        made < turn.start <= event.index < turn.stop
        and turn.region in regions
        and not lost.isdisjoint(guards.assuming(turn.test, True).keys() - turn.guard.keys())
        for turn in trace.turns
    )


def _is_of_a_lost_class(event: Event) -> bool:
    """Whether it fails where a known object is taken for one of a class that is not known."""
    return event.fault is not None and any(
        held and test.operator == "isinstance" and isinstance(test.operands[0], Instance)
        for test, held in event.guard.items()
        if type(test) is Predicate
    )


def _is_lost(subject: Value) -> bool:
    """It has one value in a real run, unlike data, and nobody is free to pick that."""
    return isinstance(subject, Symbol) and subject.reason in _LOST and _is_unread(subject)


def _first_seen(trace: Trace, failed: Event) -> int | None:
    """The number of the event that made or named the value at fault."""
    if not failed.fault:
        return next((made.index for each in failed.inputs if (made := origin(each))), None)
    culprit = failed.args.get(failed.fault.parameter or "", failed.receiver)
    if failed.fault.kind == FAILED_ASSERT:
        return failed.region.start - 1
    if failed.fault.kind == BAD_ARGUMENTS and failed.passed and failed.passed.positional:
        culprit = failed.passed.positional[0].value
    made = origin(culprit) or next(iter(trace.assignments(culprit)), None)
    return made.index if made else None


def _was_changed_in_place(value: Value) -> bool:
    return bool((made := origin(value)) and made.mutates)


def _is_unread(subject: Value) -> bool:
    if not isinstance(subject, Symbol) or _is_period(subject):
        return False
    return not (subject.default or subject.reason is Reason.OPTION or subject.name == TRAINING)


def _is_period(subject: Value) -> bool:
    """It comes round for every caller, and for all data."""
    return isinstance(subject, Symbol) and bool(subject.origin and subject.origin.name == "mod")


def _needs_odd_settings(event: Event, facts: Collection[str], options: int) -> bool:
    """`options` is how many of them must leave their defaults."""
    entered = event.region.entry.node
    is_forward = isinstance(entered, ir.Function) and entered.name == "forward"
    if options and is_forward and "graph" in facts and "value" not in facts and not event.mutates:
        return True  # who picks another way through `forward` also picks the mode of autograd
    if not event.fault or "device" in facts:
        return False
    return options > _MOST_OPTIONS or _flips_a_setting(event) or _mixes(event)


def _needs_a_stray_none(event: Event) -> bool:
    """Whether an unknown `**kwargs` would have to hold None, in place of another default."""
    blanks = [
        test.operands[0]
        for test, held in event.guard.items()
        if held and type(test) is Predicate and test.operator == "in" and test.constants == {None}
    ]
    return any(
        type(value) is Symbol and (value.reason, value.name) == (Reason.PARAMETER, name)
        for call in (calls_around(event) if blanks else ())
        for name, value in call.parameters.items()
        if value in blanks and not getattr(value, "default", None)
        if call.function and call.function.defaults.get(name, NONE) != NONE
    )


def _flips_a_setting(event: Event) -> bool:
    """Whoever changes a switch in a settings file changes the sizes and the data to suit it."""
    flipped = (t for t, held in event.guard.items() if not guards.follows_defaults({t: held}))
    defaults = (by_default(each) for test in flipped for each in guards.subjects(test))
    return any(e and e.node and e.node.source.path.suffix not in _CODE for e in defaults)


def _mixes(event: Event) -> bool:
    """Whether an invented caller must pass one argument and leave out another.

    A real one passes those that go together.
    """
    left_out: set[Value] = set()
    passed: set[Value] = set()
    for test, held in event.guard.items():
        side = left_out if guards.follows_defaults({test: held}) else passed
        side.update(filter(_is_optional_argument, guards.subjects(test)))
    return bool(left_out and passed) and len(left_out | passed) > 1


def _is_optional_argument(value: Value) -> bool:
    return isinstance(value, Symbol) and value.reason is Reason.PARAMETER and value.default == NONE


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
        others = clean[event.node, event.op]
        if event.fault and event.fault.kind == DEVICE_MISMATCH:  # an unknown device suits nothing
            others = [each for each in others if _has_known_devices(each)]
        apart = (_own_region(event, other) for other in others)
        if any(region and _has_unread_test(event, region) for region in apart):
            event.assume(trace.premises.mask(Assumption.UNREAD_BRANCH))


def doubt_later_faults(trace: Trace) -> None:
    """Mark the faults that only repeat an earlier one, at which a real run would have stopped."""
    first: dict[object, Event] = {}
    mask = trace.premises.mask(Assumption.PAST_A_FAILURE)
    for failed in trace.find(FAILED_ASSERT):  # it is there to spare the errors that would follow
        rest = trace.events[failed.stop : failed.region.stop] if failed.region.function else []
        for event in () if failed.speculative else rest:
            if guards.implies(event.guard, failed.guard):
                event.assume(mask)
    for event in trace.events:
        if event.fault and not event.speculative:
            culprit = event.args.get(event.fault.parameter or "", event.receiver)
            if not (event.region.function or (event.fault.parameter and culprit == NONE)):
                continue  # the statements of a script are mended one by one
            # A tuple or None is wrong wherever it goes. A tensor may suit another function.
            scope = event.region if presumed(culprit) or culprit is NONE else event.region.entry
            earlier = first.setdefault((scope, id(culprit)), event)
            if earlier.node is not event.node and guards.implies(event.guard, earlier.guard):
                event.assume(mask)


def _has_known_devices(event: Event) -> bool:
    return all(each.device for each in event.inputs if isinstance(each, Tensor))


def _own_region(event: Event, other: Event) -> Region | None:
    """The outermost call or pass that holds an event and not the other, in one entry point."""
    shared = set(other.region.outward())
    own = [each for each in event.region.outward() if each not in shared]
    return own[-1] if own and own[-1].parent else None


def _has_unread_test(event: Event, region: Region) -> bool:
    tests = (each for each in event.guard if each not in region.guard)
    subjects = (each for test in tests for each in guards.subjects(test) if not _is_period(each))
    return any(getattr(each, "reason", None) is not Reason.OPTION for each in subjects)
