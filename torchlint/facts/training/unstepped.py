"""Optimizers that get gradients, and never apply them."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain.events import Event, Region
from torchlint.domain.objects import Instance, Scope
from torchlint.domain.values import Value
from torchlint.facts.absence import attributes_in, has_unreached, is_mentioned
from torchlint.facts.graph import graph_behind
from torchlint.facts.order import (
    during,
    first_after,
    function_of,
    held_by,
    last_before,
    rounds_around,
)
from torchlint.facts.trace import Trace
from torchlint.facts.training.unseen import has_unseen_backward, has_unseen_handler
from torchlint.facts.training.updates import MODULE_ZERO_GRAD, identities, model_runs, steps_in
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD, READ_GRAD
from torchlint.libraries.pytorch.gradients import UNKNOWN_STEP
from torchlint.libraries.pytorch.nn.module import MODULE_CALL

_GRADIENT_HOOKS = (
    "register_hook",
    "register_backward_hook",
    "register_full_backward_hook",
    "register_post_accumulate_grad_hook",
)


class Unstepped(NamedTuple):
    """`sign` shows that it is meant to step: a clearing of its gradients, or its construction."""

    optimizer: Value
    sign: Event
    backward: Event


def unstepped_optimizers(trace: Trace) -> Iterator[Unstepped]:
    backwards = trace.find(BACKWARD)
    steps = steps_in(trace) if backwards else []
    seen: set[Value] = set()
    for clearing in trace.find(optim.ZERO_GRAD, MODULE_ZERO_GRAD):
        rounds, optimizer = rounds_around(clearing), _optimizer_of(trace, clearing)
        if not rounds or optimizer is None or optimizer in seen:
            continue
        region, entry = rounds[0][0], clearing.region.entry
        backward = first_after(backwards, clearing, region)
        if not (backward := backward or last_before(backwards, clearing, region)):
            continue
        seen.add(optimizer)
        if held_by(trace.find(READ_GRAD), region) or _may_step(trace, optimizer, clearing, steps):
            continue
        if _may_step_unseen(trace, entry, entry.start, optimizer) or _studies_gradients(
            trace, backward
        ):
            continue
        yield Unstepped(optimizer, clearing, backward)
    yield from _never_used(trace, seen)


def _never_used(trace: Trace, cleared: set[Value]) -> Iterator[Unstepped]:
    """An optimizer that is made and then forgotten, in a run that steps no other."""
    for made in trace.find(*optim.CONSTRUCTORS):
        optimizer, entry = made.receiver, made.region.entry
        later = during(trace.find(BACKWARD), made.index, entry.stop)
        backward = next(filter(rounds_around, later), None)
        if backward is None or optimizer in cleared or made.speculative or made.fault:
            continue
        if held_by(trace.find(optim.STEP, UNKNOWN_STEP, READ_GRAD), entry):
            continue
        name, is_reached = (
            trace.name_of(optimizer),
            identities(made) & graph_behind(backward).leaves.keys(),
        )
        is_local = all(isinstance(each["owner"], Scope) for each in trace.assignments(optimizer))
        if not (name and is_reached and is_local) or _may_step(
            trace, optimizer, made, steps_in(trace)
        ):
            continue
        if _studies_gradients(trace, backward):
            continue
        if not _may_step_unseen(trace, entry, made.index, optimizer):
            yield Unstepped(optimizer, made, backward)


def _studies_gradients(trace: Trace, backward: Event) -> bool:
    """Whether they are read after all: by its function, by a hook, or by unseen code."""
    caller, rounds = function_of(backward), rounds_around(backward)
    is_read = is_mentioned(trace, caller, "grad") if caller.function else False
    is_hooked = not attributes_in(trace.module).isdisjoint(_GRADIENT_HOOKS)
    stop = rounds[0][0].stop if rounds else caller.stop
    return is_read or is_hooked or has_unseen_backward(trace, backward.stop, stop)


def _optimizer_of(trace: Trace, clearing: Event) -> Value | None:
    """The one that is cleared, or the one that was made for the module that is."""
    owner = clearing.receiver
    if clearing.op == optim.ZERO_GRAD:
        is_model = any(each.receiver is owner for each in trace.find(MODULE_CALL))
        return owner if optim.is_optimizer(owner) and not is_model else None
    made = during(trace.find(*optim.CONSTRUCTORS), clearing.region.entry.start, clearing.index)
    own = (each.receiver for each in made if identities(each) & identities(clearing))
    return next((each for each in own if trace.name_of(each)), None)


def _may_step(trace: Trace, optimizer: Value, clearing: Event, steps: list[Event]) -> bool:
    entry = clearing.region.entry
    if not isinstance(optimizer, Instance):
        unknown = held_by(trace.find(UNKNOWN_STEP), entry)
        outermost = rounds_around(clearing)[-1][0]
        nearby = [s for s in held_by(steps, entry) if outermost.holds(s) or s.op == optim.STEP]
        is_stepped = nearby or any(each.receiver is optimizer for each in unknown)
        # With no other model in sight, this may be one whose gradients are only looked at.
        return bool(is_stepped) or not model_runs(trace, entry)
    return any(
        each.receiver.node is optimizer.node or identities(each) & identities(clearing)
        if isinstance(each.receiver, Instance)
        else entry.holds(each)
        for each in steps
    )


def _may_step_unseen(trace: Trace, entry: Region, start: int, optimizer: Value) -> bool:
    is_handed_over = has_unseen_handler(trace, start, entry.stop, optimizer)
    return is_handed_over or has_unreached(trace, entry, "step")
