"""Which parameters an optimizer holds, and when it is made."""

from torchlint.domain.events import Event, Loop, Region
from torchlint.domain.values import Container, Value
from torchlint.facts.absence import is_mentioned, unseen_calls
from torchlint.facts.batches import is_over_batches
from torchlint.facts.control import always_with
from torchlint.facts.order import (
    during,
    happens_every_pass,
    held_by,
    is_counting,
    repeats,
    rounds_around,
)
from torchlint.facts.provenance import operands_of
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import identities
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import SET_REQUIRES_GRAD
from torchlint.libraries.pytorch.checkpoints import LOAD_STATE_DICT
from torchlint.libraries.pytorch.gradients import CLIPS
from torchlint.libraries.pytorch.nn.module import MODULE, is_module
from torchlint.libraries.stdlib.iteration import ITERATE
from torchlint.syntax import ir

TAKES_PARAMETERS = (*CLIPS, *optim.CONSTRUCTORS)
_DRAINS = (*TAKES_PARAMETERS, "list", "tuple", "sorted", "set")
# After any of these, training starts afresh on purpose.
_RESETS = (LOAD_STATE_DICT, SET_REQUIRES_GRAD, f"{MODULE}.requires_grad_", f"{MODULE}.apply")


def replaces_optimizer(trace: Trace, update: Event, old: Value) -> bool:
    """Whether the optimizer that steps has taken over the name and the parameters of another."""
    made = (each for each in trace.find(*optim.CONSTRUCTORS) if each.receiver is old)
    has_name = any(each["previous"] is old for each in trace.assignments(update.receiver))
    return has_name and any(identities(each) & identities(update) for each in made)


def drained_by(trace: Trace, iterator: Container, user: Event) -> ir.Node | None:
    for reading in during(trace.find(ITERATE), 0, user.index):
        if reading.receiver is not iterator or not always_with(user, reading):
            continue
        if reading.region.entry is not user.region.entry and not _is_set_up(reading):
            continue
        earlier = during(trace.find(*_DRAINS), 0, reading.index)
        if earlier and reading.index < earlier[-1].stop:
            return reading.node
        loops = (each for each in trace.regions if each.loop and each.loop.iterable is iterator)
        if any(each.stop <= user.index and not _may_leave(each.node) for each in loops):
            return reading.node
    return None


def _may_leave(loop: ir.Node) -> bool:
    return any(isinstance(each, (ir.Jump, ir.Return)) for each in ir.walk(loop))


def _is_set_up(reading: Event) -> bool:
    """Whether it happens before any function is entered: in the script, or in a constructor."""
    return isinstance(reading.region.entry.node, (ir.Module, ir.Class))


def _is_one_epoch(trace: Trace, step: Event, region: Region, loop: Loop) -> bool:
    """Whether a pass holds one step or one run over the batches, and not a whole training."""
    counts = is_counting(loop)
    inner = [each for held, each in rounds_around(step) if held.start > region.start]
    if not inner:
        return counts or isinstance(loop.node, ir.While) or is_over_batches(trace, loop)
    return counts and len(inner) == 1 and is_over_batches(trace, inner[0])


def starts_afresh(trace: Trace, region: Region) -> bool:
    restored = trace.find(*_RESETS, f"{optim.OPTIMIZER}.load_state_dict")
    return bool(held_by(restored, region)) or any(
        is_mentioned(trace, region, name)
        for name in ("reset_parameters", "copy_", "load_state_dict")
    )


def _may_reshape_model(call: Event) -> bool:
    """Pruning or growing a model calls for a new optimizer."""
    return call.dropped and any(map(is_module, operands_of(call)))


def rebuilding_round(trace: Trace, made: Event) -> tuple[Region, Loop] | None:
    """The pass of a loop that makes an optimizer anew, although one training goes on."""
    rounds = rounds_around(made)
    if not rounds or made.fault or not identities(made):
        return None
    region, loop = rounds[0]
    again = [each for each in repeats(trace, made, loop) if each.index >= region.stop]
    if not again or again[0].fault or identities(again[0]) != identities(made):
        return None
    step = next(
        (s for s in held_by(trace.find(optim.STEP), region) if s.receiver is made.receiver), None
    )
    if step is None or not happens_every_pass(trace, made, loop):
        return None
    if not _is_one_epoch(trace, step, region, loop) or starts_afresh(trace, region):
        return None
    if any(_may_reshape_model(each) for each in unseen_calls(trace, region.start, made.index)):
        return None
    return region, loop
