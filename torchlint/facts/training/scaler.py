"""The state of a `GradScaler` for one optimizer: unused, ready, unscaled or stepped."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.absence import attributes_in, may_be_touched
from torchlint.facts.control import always_with, may_coincide
from torchlint.facts.order import (
    during,
    first_after,
    happens_every_pass,
    held_by,
    is_periodic,
    last_before,
    rounds_around,
    span_of,
)
from torchlint.facts.trace import Trace
from torchlint.facts.training.gradients import changes_before, may_be_enabled
from torchlint.facts.training.unseen import has_unseen_backward
from torchlint.facts.training.updates import is_handed_over
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.gradients import SCALE, SCALER_STEP, UNSCALE, UPDATE
from torchlint.syntax import ir


def refused_after(trace: Trace, use: Event) -> Event | None:
    """What leaves a scaler in a state in which it refuses a `step` or an `unscale_`.

    It is an earlier use for the same optimizer, or a backward pass on a loss that was not scaled.
    """
    entry = use.region.entry
    if not may_be_enabled(use, use) or may_be_touched(trace, entry.start, entry.stop, use.receiver):
        return None

    def blocks(change: Event) -> bool:
        is_refused = change.op == SCALER_STEP or change.op == use.op
        return is_refused and change.receiver is use.receiver and _is_for(change, use)

    changes = changes_before(use, entry, lambda each: each.op == UPDATE or blocks(each))
    for earlier in (each for each in changes if each and blocks(each)):
        if _is_sure_sequel(trace, earlier, use):
            return earlier
    return _unscaled_backward(trace, use)


def _is_for(change: Event, use: Event) -> bool:
    """One value may stand for each element of a list, and a computed index may pick another."""
    written = use.given.get("optimizer")
    is_any = isinstance(written, ir.Subscript) and not isinstance(written.index, ir.Literal)
    return change["optimizer"] is use["optimizer"] and not is_any


def _is_sure_sequel(trace: Trace, earlier: Event, use: Event) -> bool:
    """Whether some run has both with no `update` between, whatever its unread tests say."""
    rounds = rounds_around(use)
    if not rounds or rounds[0][0].holds(earlier):
        updates = during(trace.find(UPDATE), earlier.index, use.index)
        return always_with(use, earlier) and not any(may_coincide(each, use) for each in updates)
    region, loop = rounds[0]
    if earlier.node is not use.node or earlier.index < span_of(loop)[0]:
        return False
    every_pass = happens_every_pass(trace, use, loop)
    if during(trace.find(UPDATE), *span_of(loop)):
        own = held_by(trace.find(UPDATE), region)
        return every_pass and bool(own) and all(is_periodic(each, region) for each in own)
    is_last_use = not first_after(trace.find(SCALER_STEP), use, region)
    return is_last_use and (every_pass or is_periodic(use, region))


def _unscaled_backward(trace: Trace, use: Event) -> Event | None:
    entry, scaler = use.region.entry, use.receiver
    backward = last_before(trace.find(BACKWARD), use, entry)
    if not backward or last_before(trace.find(SCALE, SCALER_STEP, UNSCALE), use, entry):
        return None
    if is_handed_over(backward):
        return None
    is_own = entry.node is trace.module or (
        isinstance(scaler, Instance) and entry.node.contains(scaler.node)
    )
    if not is_own and "scale" in attributes_in(trace.module):
        return None  # the caller may have scaled the loss
    is_seen = not has_unseen_backward(trace, use.region.start, use.index)
    return backward if is_seen and always_with(use, backward) else None
