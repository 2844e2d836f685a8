"""The state that the gradients of some parameters are in at an event, on each path to it."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from torchlint.domain import guards
from torchlint.domain.events import Event, Region
from torchlint.domain.join import members
from torchlint.domain.store import GRADIENTS
from torchlint.domain.values import NONE
from torchlint.facts.absence import is_mentioned, may_be_touched
from torchlint.facts.control import always_with, may_coincide
from torchlint.facts.order import during, first_after, held_by, in_order, last_before, round_with
from torchlint.facts.provenance import produced_by
from torchlint.facts.trace import Trace
from torchlint.facts.training.unseen import has_unseen_backward
from torchlint.facts.training.updates import (
    MODULE_ZERO_GRAD,
    identities,
    may_clear,
    may_overlap,
    steps_in,
    surely_clears,
)
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.gradient_history import Change
from torchlint.libraries.pytorch.gradients import CLIPS, SCALE, SCALER_STEP, UNSCALE
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.libraries.pytorch.optim import ZERO_GRAD


class Phase(Enum):
    NONE = auto()  # cleared
    FRESH = auto()  # computed, and not yet applied
    SCALED = auto()  # likewise, and still multiplied by a scaler's factor
    USED = auto()  # applied by a step, and not cleared since


COMPUTED = (Phase.FRESH, Phase.SCALED)


class State(NamedTuple):
    """Both are None on a path on which nothing has happened within the scope."""

    phase: Phase | None
    since: Event | None


def changes_before(
    event: Event, scope: Region, ends: Callable[[Event], bool]
) -> list[Event | None]:
    """Go back along each path until a change `ends` it. None stands for the start of `scope`."""
    found, pending = dict[Event | None, None](), [event]
    for later in pending:
        for each in members(later.args.get(GRADIENTS, NONE)):
            change = each.event if isinstance(each, Change) else None
            if change is None or not scope.start <= change.index < scope.stop:
                found[None] = None
            elif change not in found and may_coincide(change, event):
                found[change] = None
                pending += [change] * (not ends(change))
    return list(found)


def states_at(trace: Trace, event: Event, subject: Event, scope: Region) -> list[State]:
    """`subject` is the step or the clip whose parameters are meant."""
    steps = steps_in(trace)
    is_clip = subject.op in CLIPS

    def phase_after(change: Event) -> Phase | None:
        if change.op == BACKWARD:
            return Phase.SCALED if _is_still_scaled(change, event, scope) else Phase.FRESH
        if change.op in (ZERO_GRAD, MODULE_ZERO_GRAD):
            return Phase.NONE if may_clear(trace, change, subject) else None
        is_own = may_overlap(change, subject) if is_clip else change.receiver is subject.receiver
        return Phase.USED if is_own and change in during(steps, change.index, change.stop) else None

    def ends(change: Event) -> bool:
        """A clearing that may concern other parameters leaves the earlier states possible."""
        phase = phase_after(change)
        return _clears_all(trace, change, subject) if phase is Phase.NONE else phase is not None

    changes = changes_before(event, scope, ends)
    states = (State(phase_after(each) if each else None, each) for each in changes)
    return [each for each in states if each.phase or not each.since]


def latest(states: Iterable[State], *phases: Phase) -> Event | None:
    """The last event that has led to one of these phases."""
    events = (each.since for each in states if each.since and each.phase in phases)
    return max(events, key=lambda each: each.index, default=None)


def are_all(states: Sequence[State], phase: Phase) -> bool:
    return bool(states) and all(each.phase is phase for each in states)


def _clears_all(trace: Trace, clearing: Event, subject: Event) -> bool:
    if clearing.op != MODULE_ZERO_GRAD or identities(subject):
        return surely_clears(clearing, subject)
    # An unknown optimizer, if it is the only one, holds the model that the batch goes into.
    first = held_by(trace.find(MODULE_CALL), round_with(subject, trace.find(BACKWARD)))[:1]
    steps = held_by(steps_in(trace), subject.region.entry)
    is_only = all(each.receiver is subject.receiver for each in steps)
    return is_only and any(each.receiver is clearing.receiver for each in first)


def may_be_enabled(use: Event, at: Event) -> bool:
    """Whether the scaler of one event may be on, on the way to another."""
    return guards.decide(guards.condition(use["enabled"]), at.guard) is not False


def _is_still_scaled(backward: Event, event: Event, scope: Region) -> bool:
    scale = produced_by(backward.receiver, [SCALE])
    if scale is None or not may_be_enabled(scale, event):
        return False
    later = filter(None, changes_before(event, scope, lambda each: each.index <= backward.index))
    return not any(
        each.op in (UNSCALE, SCALER_STEP) and may_coincide(each, backward)
        for each in later
        if each.index > backward.index
    )


def scaled_backward(trace: Trace, event: Event) -> tuple[Event, Event] | None:
    """The scaling and the backward pass whose gradients reach a step or a clip still scaled."""
    scope = round_with(event, trace.find(BACKWARD))
    states = states_at(trace, event, event, scope) if trace.find(SCALE) else []
    backward = latest(states, Phase.SCALED)
    scale = produced_by(backward.receiver, [SCALE]) if backward else None
    if not backward or not scale or is_mentioned(trace, scope, "get_scale"):
        return None
    is_shared = may_be_touched(trace, backward.index, event.index, scale.receiver)
    return None if is_shared else (scale, backward)


def missed_by_clip(trace: Trace, clip: Event) -> Event | None:
    """The backward pass that a clip comes before, or the step that it comes after."""
    steps, backwards = steps_in(trace), trace.find(BACKWARD)
    if any(each.index < clip.index < each.stop for each in steps):
        return None  # in a closure, or in an optimizer's own `step`
    scope = round_with(clip, backwards)
    states = states_at(trace, clip, clip, scope)
    own = (each for each in held_by(steps, scope) if may_overlap(each, clip))
    timeline = in_order(held_by(backwards, scope), own)
    before, after = last_before(timeline, clip, scope), first_after(timeline, clip, scope)
    if (before and before.op == BACKWARD) or (after and after.op != BACKWARD):
        return None
    if has_unseen_backward(trace, before.stop if before else scope.start, clip.index):
        return None
    if after and not latest(states, *COMPUTED) and (not before or latest(states, Phase.NONE)):
        return after
    is_tied = before and (always_with(clip, before) or always_with(before, clip))
    return before if is_tied else None
