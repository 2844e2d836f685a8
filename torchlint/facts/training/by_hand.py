"""Weights that are updated without an optimizer."""

from collections.abc import Iterator, Sequence

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Value
from torchlint.facts.control import may_coincide
from torchlint.facts.order import (
    during,
    last_before,
    round_with,
    span_of,
)
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import MUTATION, Trace, identity
from torchlint.facts.training.unseen import has_unseen_clearing
from torchlint.facts.training.updates import (
    clearings_in,
)
from torchlint.libraries.pytorch.autograd import BACKWARD, READ_GRAD
from torchlint.libraries.pytorch.optim import STEP


def uncleared_updates_by_hand(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """`weight -= rate * weight.grad`, in a loop: the read of `.grad`, and its backward pass."""
    backwards, clearings = trace.find(BACKWARD), clearings_in(trace)
    rewrites = trace.assignments_to("data")
    for update in (*trace.find(MUTATION), *rewrites) if trace.find(READ_GRAD) else ():
        region, target = round_with(update, backwards), update.mutates or update["owner"]
        backward = last_before(backwards, update, region)
        if not (region.loop and backward and isinstance(target, Tensor)) or update.speculative:
            continue
        if any(each.stop > update.index for each in during(trace.find(STEP), 0, update.index)[-1:]):
            continue  # an optimizer's own code
        start, stop = span_of(region.loop)
        read = _own_gradient(update, target, backward)
        if not read or not _is_older(target, start) or len(region.loop.passes) < 2:
            continue
        if not _is_cleared(clearings, update, start, stop) and not has_unseen_clearing(
            trace, start, stop, target
        ):
            yield read, backward


def _is_cleared(clearings: Sequence[Event], update: Event, start: int, stop: int) -> bool:
    return any(may_coincide(each, update) for each in during(clearings, start, stop))


def _own_gradient(update: Event, target: Tensor, backward: Event) -> Event | None:
    """The read of a tensor's `.grad` that its update is computed from."""

    def is_recent(value: Value) -> bool:
        made = origin(value)
        return made is not None and made.index > backward.index

    operands = update.inputs if update.mutates else (update["value"],)
    events = (origin(each) for operand in operands for each in upstream(operand, is_recent))
    reads = (each for each in events if each and each.op == READ_GRAD)
    return next((each for each in reads if identity(each.receiver) is target.storage), None)


def _is_older(target: Tensor, start: int) -> bool:
    """Whether it was there before the loop: a tensor made in each pass starts with no gradient."""
    tensor = target.base or target
    return tensor.is_parameter or (tensor.origin is not None and tensor.origin.index < start)
