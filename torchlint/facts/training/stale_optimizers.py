"""Optimizers that hold other parameters than those that are trained."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Cell, Value
from torchlint.facts.control import may_coincide
from torchlint.facts.graph import graph_behind, is_opaque, is_parameter
from torchlint.facts.order import during, last_before, rounds_around
from torchlint.facts.provenance import operands_of
from torchlint.facts.trace import Trace, identity
from torchlint.facts.training.unseen import has_unseen_backward
from torchlint.facts.training.updates import are_all_seen, identities, parameters_in
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.nn.module import (
    MODULE,
    MODULE_CALL,
    is_module,
    modules,
    parameters,
)

_SET_MEMBER = [
    f"torch.nn.{each}.__setitem__" for each in ("Sequential", "ModuleList", "ModuleDict")
]


_LISTINGS = (f"{MODULE}.parameters", f"{MODULE}.named_parameters")


class Stale(NamedTuple):
    """`culprit` is a later assignment of parameters, or a backward pass into other ones."""

    made: Event
    step: Event
    culprit: Event


def stale_optimizers(trace: Trace) -> Iterator[Stale]:
    for made in trace.find(*optim.CONSTRUCTORS) if trace.find(optim.STEP) else ():
        stop = made.region.entry.stop
        steps = during(trace.find(optim.STEP), made.index, stop)
        own = [each for each in steps if each.receiver is made.receiver]
        if made.fault or not own:
            continue
        yield from list(_replacements(trace, made, own, steps)) or _other_model(trace, made, own[0])


def _replacements(
    trace: Trace, made: Event, own: list[Event], steps: Sequence[Event]
) -> Iterator[Stale]:
    for change in during(trace.find(ASSIGN, *_SET_MEMBER), made.stop, own[-1].index):
        *_, value = operands_of(change) if change.op != ASSIGN else [change["value"]]
        if not isinstance(value, Instance) and not is_parameter(value):
            continue
        holders = (
            [change["owner"], change["previous"]] if change.op == ASSIGN else [change.receiver]
        )
        new = _new_parameters(made, value)
        if not new or change.speculative or not any(_is_held(made, each) for each in holders):
            continue
        if not _is_held(made, holders[-1]) and not _was_asked(trace, made, holders[0]):
            continue
        cells = {each.identity for each in new}
        if any(cells & identities(each) or not _is_known(each) for each in steps):
            continue
        later = (each for each in own if each.index > change.index)
        step = next((each for each in later if may_coincide(each, change)), None)
        if step and _is_trained(trace, change, holders[0], new, step):
            yield Stale(made, step, change)


def _new_parameters(made: Event, value: Value) -> list[Tensor]:
    """Those of a module, or a parameter itself, if all of them are younger than the optimizer."""
    held = parameters(value) if isinstance(value, Instance) and is_module(value) else [value]
    found = [
        each
        for each in held
        if isinstance(each, Tensor) and each.is_parameter and each.origin
        if each.requires_grad is not False
    ]
    return found if all(each.origin and each.origin.index > made.index for each in found) else []


def _is_held(made: Event, holder: Value) -> bool:
    """Whether the optimizer holds what was there before, or the module that is extended."""
    held = parameters(holder) if isinstance(holder, Cell) and is_module(holder) else [holder]
    return any(identity(each) in identities(made) for each in held)


def _was_asked(trace: Trace, made: Event, module: Value) -> bool:
    """Whether its parameters were listed before the optimizer was made, and not just a part's."""
    listings = during(trace.find(*_LISTINGS), made.region.entry.start, made.index)
    return any(module in modules(e.receiver) for e in listings if isinstance(e.receiver, Cell))


def _other_model(trace: Trace, made: Event, step: Event) -> list[Stale]:
    """The optimizer's model is never run, while another one is trained."""
    entry, held = made.region.entry, identities(step)
    backward = last_before(trace.find(BACKWARD), step, entry)
    if step.speculative or backward is None or not are_all_seen(step) or not rounds_around(step):
        return []
    graph = graph_behind(backward)
    if not graph.leaves or any(map(is_opaque, graph.events)):
        return []
    if any(cell in identities(each) for each in trace.find(optim.STEP) for cell in graph.leaves):
        return []
    events = trace.events[made.stop : entry.stop]
    if any(identity(each) in held for event in events for each in event.inputs):
        return []
    if has_unseen_backward(trace, made.stop, entry.stop):
        return []
    return [Stale(made, step, backward)]


def _is_known(step: Event) -> bool:
    return all(isinstance(each, Tensor) for each in parameters_in(step))


def _is_trained(trace: Trace, change: Event, holder: Value, new: list[Tensor], step: Event) -> bool:
    """Whether the step follows a backward pass through the changed module."""
    backward = last_before(trace.find(BACKWARD), step, step.region.entry)
    if backward is None or backward.index < change.index:
        return False
    if any(map(graph_behind(backward).may_reach, new)):
        return True
    calls = during(trace.find(MODULE_CALL), change.index, backward.index)
    return any(each.receiver is holder and each.stop == each.index + 1 for each in calls)
