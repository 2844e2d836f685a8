"""The steps, backward passes and clearings of a trace, and which optimizer each concerns.

Speculative events count too. A guess picks which model or optimizer is meant, and the order of
the calls is the same for each.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from torchlint.domain.events import UNKNOWN_CALL, Event, Region
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Cell, Items, Reason, Symbol, Value, is_unknown
from torchlint.facts.absence import called_name
from torchlint.facts.control import always_with, may_coincide, passes_around
from torchlint.facts.graph import cells_of
from torchlint.facts.order import (
    NEAREST,
    during,
    earlier_in_run,
    first_after,
    held_by,
    in_order,
    last_before,
    round_with,
)
from torchlint.facts.provenance import origin
from torchlint.facts.trace import MUTATION, Trace, once, once_for_each
from torchlint.facts.training.unseen import gradients_set
from torchlint.libraries.frameworks.engines import ENGINE
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD, READ_GRAD
from torchlint.libraries.pytorch.gradients import UNKNOWN_STEP
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, parameters
from torchlint.libraries.pytorch.optim import STEP, ZERO_GRAD
from torchlint.syntax import ir

MODULE_ZERO_GRAD = f"{MODULE}.zero_grad"
_OVERWRITES = frozenset({"fill_", "copy_", "clear_grad", "reset_grad"})
_NAMED = (Reason.PARAMETER, Reason.UNBOUND, Reason.ATTRIBUTE, Reason.CALL, Reason.OPTION)


@once
def steps_in(trace: Trace) -> list[Event]:
    """The steps of optimizers. An unknown `step()` is one if nothing else uses its gradients."""
    known: list[Event] = []
    for each in trace.find(optim.STEP):
        if not known or each.index >= known[-1].stop:  # not the inside of a wrapper's step
            known.append(each)
    backwards = trace.find(BACKWARD)
    unknown = [each for each in trace.find(UNKNOWN_STEP) if _is_bare(each)]
    known = in_order(known, (each for each in unknown if optim.is_optimizer(each.receiver)))
    engines = (each for each in trace.find(UNKNOWN_STEP) if _is_engine(each.receiver))
    timeline = in_order(known, backwards, unknown, engines)
    sure = in_order(known, backwards)
    guessed, idle = [], set()
    for each in unknown:
        scope = round_with(each, backwards)
        before, after = last_before(timeline, each, scope), first_after(sure, each, scope)
        if before and before.op == BACKWARD and (after is None or after.op == BACKWARD):
            guessed.append(each)
        elif before and before.op == optim.STEP:
            idle.add(each.node)  # in this pass another has applied the gradients
    return in_order(known, (each for each in guessed if each.node not in idle))


def _is_engine(value: Value) -> bool:
    """What runs `backward` for its user also clears gradients in its step."""
    return isinstance(value, Symbol) and ENGINE in value.slots


def _is_bare(step: Event) -> bool:
    subject = step.receiver
    is_plain = is_unknown(subject) and not _is_engine(subject)
    return is_plain and step.passed is not None and len(step.passed.values()) == 1


@once
def clearings_in(trace: Trace) -> list[Event]:
    """Each `zero_grad`, and each write to a `.grad` by hand."""
    assigned = gradients_set(trace)
    in_place = (*trace.find(MUTATION), *trace.find(UNKNOWN_CALL))
    zeroed = (each for each in in_place if _overwrites_gradient(each))
    return in_order(trace.find(optim.ZERO_GRAD, MODULE_ZERO_GRAD), assigned, zeroed)


def _overwrites_gradient(call: Event) -> bool:
    """Its spelling also serves where the tensor or the helper is not known."""
    name = called_name(call)
    if "zero" in name or name in _OVERWRITES:
        made = map(origin, call.inputs)
        return "grad" in call.node.text or any(each and each.op == READ_GRAD for each in made)
    return False


def model_runs(trace: Trace, region: Region) -> list[Event]:
    """The calls of modules, and of unknown values that may be modules."""
    return [
        each
        for each in held_by(trace.find(MODULE_CALL, UNKNOWN_CALL), region)
        if each.op == MODULE_CALL or (isinstance(each["callee"], Symbol) and not each.dropped)
    ]


def computes_anew(trace: Trace, clearing: Event, step: Event) -> bool:
    """Whether a model runs, with autograd on, between a clearing and a step."""
    runs = during(trace.find(MODULE_CALL), clearing.index, step.index)
    return any(each.grad_enabled is not False for each in runs)


def parameters_in(event: Event) -> Sequence[Value]:
    """Those that a step, a clearing or a clip acts on. What is no tensor is not known."""
    subject = event.receiver
    if event.op == MODULE_ZERO_GRAD and "parameters" not in event.args:
        return parameters(subject) if isinstance(subject, (Instance, Symbol)) else [subject]
    held = event.args.get("clipped") or event.args.get("parameters")
    return held.values if isinstance(held, Items) else optim.held_parameters(subject).values


@once_for_each
def identities(event: Event) -> frozenset[Value]:
    return frozenset(each.identity for each in parameters_in(event) if isinstance(each, Tensor))


def are_all_seen(event: Event) -> bool:
    held = parameters_in(event)
    return bool(held) and all(
        isinstance(each, Tensor) and not each.is_inferred and each.origin for each in held
    )


def may_overlap(first: Event, second: Event) -> bool:
    if first.receiver is second.receiver or identities(first) & identities(second):
        return True
    return not (are_all_seen(first) and are_all_seen(second))


def may_clear(trace: Trace, clearing: Event, step: Event) -> bool:
    """Two optimizers that both step are taken to have their own parameters."""
    if clearing.op not in (optim.ZERO_GRAD, MODULE_ZERO_GRAD):
        return True
    owner, optimizer = clearing.receiver, step.receiver
    if owner is optimizer or identities(clearing) & identities(step):
        return True
    are_two = _is_named(owner) and _is_named(optimizer) and owner in _stepping(trace)
    return not are_two and may_overlap(clearing, step)


def clearings_for(trace: Trace, step: Event) -> list[Event]:
    """Those that `may_clear` its gradients."""
    if not _is_named(step.receiver):
        return [each for each in clearings_in(trace) if may_clear(trace, each, step)]
    by_subject = _clearings_by_subject(trace)
    near = in_order(*(by_subject.get(key, ()) for key in (None, step.receiver, *identities(step))))
    return [each for each in near if may_clear(trace, each, step)]


@once
def _clearings_by_subject(trace: Trace) -> dict[object, list[Event]]:
    """Those of an optimizer that steps stand under it and its parameters, others under None."""
    found: dict[object, list[Event]] = defaultdict(list)
    for each in clearings_in(trace):
        is_own = each.op == optim.ZERO_GRAD and _is_named(each.receiver)
        is_own = is_own and each.receiver in _stepping(trace)
        for key in (each.receiver, *identities(each)) if is_own else (None,):
            found[key].append(each)
    return found


@once
def _stepping(trace: Trace) -> set[Value]:
    return {each.receiver for each in steps_in(trace)}


def _is_named(value: Value) -> bool:
    """Whether each mention of it gives this same value, unlike an element of an unknown list."""
    return isinstance(value, Instance) or (isinstance(value, Symbol) and value.reason in _NAMED)


def surely_clears(clearing: Event, step: Event) -> bool:
    if clearing.op not in (optim.ZERO_GRAD, MODULE_ZERO_GRAD):
        return False
    if clearing.receiver is step.receiver:
        return True
    held = parameters_in(step)
    return all(isinstance(each, Tensor) for each in held) and identities(step) <= identities(
        clearing
    )


def optimizer_node(event: Event) -> ir.Node | None:
    """How the optimizer is written in `optimizer.step()` or `scaler.step(optimizer)`."""
    node = event.node
    if written := event.given.get("optimizer") or event.given.get("self"):
        return written
    if isinstance(node, ir.Call) and node.arguments:
        return node.arguments[0].value
    if isinstance(node, ir.Call) and isinstance(node.callee, ir.Attribute):
        return node.callee.value
    return None


def listed_parameters(event: Event) -> tuple[Value, ...]:
    listed = event.args.get("parameters")
    return listed.values if isinstance(listed, Items) else ()


@once_for_each
def cells_held(event: Event) -> set[Cell]:
    """The parameters that a step or a `zero_grad` is known to touch."""
    return cells_of(listed_parameters(event))


def holds_only_known(step: Event) -> bool:
    listed = listed_parameters(step)
    return bool(listed) and all(isinstance(each, Tensor) for each in listed)


def backward_passes(trace: Trace) -> list[Event]:
    return [each for each in trace.find(BACKWARD) if not each.speculative and not each.fault]


def steps_using(trace: Trace, backward: Event) -> list[Event]:
    """For each optimizer, its next step, unless its gradients are cleared before that."""
    steps: dict[Value, Event] = {}
    cleared: set[Value] = set()
    changes = trace.find(STEP, ZERO_GRAD, f"{MODULE}.zero_grad")
    outermost = [each.loop for each in passes_around(backward)[-1:]]
    for each in during(changes, backward.index, backward.region.entry.stop)[:NEAREST]:
        if steps and outermost and outermost[0] not in (e.loop for e in passes_around(each)):
            break  # a loop that has steps of its own leaves nothing for later ones
        if not may_coincide(each, backward):
            continue
        held = cells_held(each)
        if each.op != STEP:
            cleared |= {each.receiver, *held} if always_with(backward, each) else set()
        elif each.receiver not in cleared and not (held and held <= cleared):
            steps.setdefault(each.receiver, each)
    return list(steps.values())


def passes_feeding(trace: Trace, step: Event) -> list[Event]:
    """The backward passes since its last step or `zero_grad`. A closure's lie inside the event."""
    resets = (
        each.stop
        for each in earlier_in_run(trace, step, STEP, ZERO_GRAD)
        if each.receiver is step.receiver
        and each.stop <= step.index
        and (each.op == STEP or always_with(step, each))
    )
    start, passes = next(resets, 0), earlier_in_run(trace, step, BACKWARD)
    return list(takewhile(lambda each: each.index >= start, passes))[::-1]


def is_handed_over(backward: Event) -> bool:
    """As in `engine.backward(loss)`, which may scale the loss, or add up several batches."""
    return not next(iter(backward.given.values()), None)
