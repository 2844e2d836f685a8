"""Steps that find no gradients, or only those of the last of several batches."""

from enum import Enum, auto
from typing import NamedTuple

from torchlint.domain.events import Event, Region
from torchlint.facts.absence import has_unreached, unseen_calls
from torchlint.facts.accumulation import accumulation_around, adds_up_batches
from torchlint.facts.control import always_with
from torchlint.facts.graph import carries_graph
from torchlint.facts.order import (
    during,
    first_after,
    happens_every_pass,
    held_by,
    held_within,
    is_periodic,
    last_before,
    round_with,
    rounds_around,
    span_of,
)
from torchlint.facts.trace import Trace
from torchlint.facts.training.gradients import Phase, are_all, latest, states_at
from torchlint.facts.training.unseen import has_unseen_backward, has_unseen_handler
from torchlint.facts.training.updates import computes_anew, model_runs, steps_in
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD, READ_GRAD
from torchlint.libraries.pytorch.gradients import UNKNOWN_STEP
from torchlint.libraries.pytorch.optim import STEP, ZERO_GRAD


class Loss(Enum):
    """How gradients are lost on their way to a step."""

    EARLY_STEP = auto()
    LATE_CLEARING = auto()
    EVERY_BATCH = auto()  # they are cleared more often than they are applied
    UNDER_ACCUMULATE = auto()


class Discarded(NamedTuple):
    cause: Loss
    clearing: Event
    backward: Event


def discarded_before(trace: Trace, step: Event) -> Discarded | None:
    backwards = trace.find(BACKWARD)
    if held_within(backwards, step):
        return None
    scope = round_with(step, backwards)
    states, backward = states_at(trace, step, step, scope), last_before(backwards, step, scope)
    if are_all(states, Phase.NONE) and (clearing := latest(states, Phase.NONE)):
        if _is_refilled(trace, clearing, step):
            return None
        if backward and _was_meant_for(trace, backward, clearing, step):
            return Discarded(Loss.LATE_CLEARING, clearing, backward)
        late = first_after(trace.find(BACKWARD, ZERO_GRAD), step, scope) if scope.loop else None
        is_early = not backward and late and late.op == BACKWARD and always_with(step, late)
        return Discarded(Loss.EARLY_STEP, clearing, late) if late and is_early else None
    states = states_at(trace, backward, step, scope) if backward else []
    if backward and are_all(states, Phase.NONE) and (clearing := latest(states, Phase.NONE)):
        if _cuts_accumulation(trace, clearing, backward, step):
            return Discarded(Loss.EVERY_BATCH, clearing, backward)
        if _cuts_accelerate(trace, clearing, step):
            return Discarded(Loss.UNDER_ACCUMULATE, clearing, backward)
    return None


def _was_meant_for(trace: Trace, backward: Event, clearing: Event, step: Event) -> bool:
    """Not if this optimizer has applied it, or another has and a model has run again since."""
    between = during(steps_in(trace), backward.index, step.index)
    if any(each.receiver is step.receiver for each in between):
        return False
    return not (between and computes_anew(trace, clearing, step))


def lacks_backward(trace: Trace, step: Event) -> bool:
    """Whether a pass runs a model and clears its gradients, but computes none for this step."""
    region = next((each for each, _ in rounds_around(step) if _runs_model(trace, each)), None)
    if region is None or not held_by(trace.find(ZERO_GRAD), region):
        return False
    states = states_at(trace, step, step, region)
    if held_by(trace.find(BACKWARD, GRAD), region):  # they may be another optimizer's
        clearing = latest(states, Phase.NONE) if are_all(states, Phase.NONE) else None
        if clearing is None or not computes_anew(trace, clearing, step):
            return False
        late = first_after(trace.find(BACKWARD, GRAD), step, region)
        is_only_late = late and not during(trace.find(ZERO_GRAD), step.index, late.index)
        if is_only_late or during(trace.find(BACKWARD, GRAD), clearing.index, step.stop):
            return False
    return not (
        discarded_before(trace, step)
        or during(trace.find(READ_GRAD), region.start, step.stop)
        or has_unreached(trace, region, "backward")
        or _hands_over(trace, step, region)
    )


def _cuts_accelerate(trace: Trace, clearing: Event, step: Event) -> bool:
    """A prepared optimizer clears only in the pass in which it steps, wherever that call stands."""
    block = accumulation_around(trace, step)
    if block is None or accumulation_around(trace, clearing) is not block:
        return False
    earlier = during(steps_in(trace), clearing.region.start, clearing.index)
    is_applied = any(e.receiver is step.receiver and always_with(clearing, e) for e in earlier)
    return not is_applied and adds_up_batches(trace, block)


def _is_refilled(trace: Trace, clearing: Event, step: Event) -> bool:
    by_hand = during(trace.find(READ_GRAD), clearing.index, step.index)
    return bool(by_hand) or has_unseen_backward(trace, clearing.index, step.index)


def _cuts_accumulation(trace: Trace, clearing: Event, backward: Event, step: Event) -> bool:
    rounds = rounds_around(backward)
    if not rounds or not rounds[0][0].holds(clearing):
        return False
    region, loop = rounds[0]
    start, stop = span_of(loop)
    if region.holds(step):
        is_rarer = is_periodic(step, region)
    else:
        is_rarer = not during(
            trace.find(STEP, UNKNOWN_STEP, GRAD), start, stop
        ) and not has_unseen_handler(trace, start, stop, step.receiver)
    return (
        is_rarer
        and happens_every_pass(trace, clearing, loop)
        and happens_every_pass(trace, backward, loop)
        and not during(trace.find(READ_GRAD), start, max(stop, step.index))
        and len(held_by(trace.find(BACKWARD), region)) == 1
    )


def _runs_model(trace: Trace, region: Region) -> bool:
    return any(each.grad_enabled is not False for each in model_runs(trace, region))


def _hands_over(trace: Trace, step: Event, region: Region) -> bool:
    """Whether unseen code gets the chance to run the backward pass."""
    return has_unseen_backward(trace, region.start, region.stop) or any(
        call.dropped and any(carries_graph(each) is not False for each in call.inputs)
        for call in unseen_calls(trace, region.start, step.index)
    )
