"""Whether gradients still carry the factor of a `GradScaler`."""

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.facts.absence import is_mentioned, may_be_touched
from torchlint.facts.control import may_coincide
from torchlint.facts.order import during, round_with
from torchlint.facts.provenance import produced_by
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.gradients import SCALE, SCALER_STEP, UNSCALE


def may_be_enabled(use: Event, at: Event) -> bool:
    """Whether the scaler of one event may be on, on the way to another."""
    return guards.decide(guards.condition(use["enabled"]), at.guard) is not False


def scaled_backward(trace: Trace, event: Event) -> tuple[Event, Event] | None:
    """The scaling and the backward pass whose gradients nothing has unscaled before `event`."""
    scope = round_with(event, trace.find(BACKWARD))
    for backward in reversed(during(trace.find(BACKWARD), scope.start, event.index)):
        scale = produced_by(backward.receiver, [SCALE])
        if scale is None or not may_coincide(backward, event):
            continue
        later = during(trace.find(BACKWARD, UNSCALE, SCALER_STEP), backward.stop, event.index)
        if any(may_coincide(each, backward) and may_coincide(each, event) for each in later):
            return None
        if not may_be_enabled(scale, event) or is_mentioned(trace, scope, "get_scale"):
            return None
        is_shared = may_be_touched(trace, backward.index, event.index, scale.receiver)
        return None if is_shared else (scale, backward)
    return None
