"""The steps, backward passes and clearings of a trace, and which optimizer each concerns.

The rules about their order also report speculative events. A guess picks which model or optimizer
is meant, and the order of the calls is the same for each.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from torchlint.domain.events import UNKNOWN_CALL, Event, Region
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Function, Instance, Items, Reason, Symbol, Value
from torchlint.facts.absence import called_name, could_touch, unseen_calls
from torchlint.facts.order import during, first_after, held_by, in_order, last_before, round_with
from torchlint.facts.provenance import origin
from torchlint.facts.trace import MUTATION, Trace
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD, READ_GRAD
from torchlint.libraries.pytorch.frameworks import ENGINE
from torchlint.libraries.pytorch.gradients import UNKNOWN_STEP
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, is_module, parameters
from torchlint.syntax import ir

MODULE_ZERO_GRAD = f"{MODULE}.zero_grad"
_NEVER_TRAIN = frozenset(
    "state_dict get_lr get_last_lr log print save format __init__ delattr".split()
)
_OVERWRITES = frozenset({"fill_", "copy_", "clear_grad", "reset_grad"})
_NAMED = (Reason.PARAMETER, Reason.UNBOUND, Reason.ATTRIBUTE, Reason.CALL, Reason.OPTION)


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
    for each in unknown:
        scope = round_with(each, backwards)
        before, after = last_before(timeline, each, scope), first_after(sure, each, scope)
        if before and before.op == BACKWARD and (after is None or after.op == BACKWARD):
            known.append(each)
    return in_order(known)


def _is_engine(value: Value) -> bool:
    """What runs `backward` for its user also clears gradients in its step."""
    return isinstance(value, Symbol) and ENGINE in value.slots


def _is_bare(step: Event) -> bool:
    subject = step.receiver
    is_plain = isinstance(subject, Symbol) and subject.kind is None and not _is_engine(subject)
    return is_plain and step.passed is not None and len(step.passed.values()) == 1


def clearings_in(trace: Trace) -> list[Event]:
    """Each `zero_grad`, and each write to a `.grad` by hand."""
    assigned = _gradients_set(trace)
    in_place = (*trace.find(MUTATION), *trace.find(UNKNOWN_CALL))
    zeroed = (each for each in in_place if _overwrites_gradient(each))
    return in_order(trace.find(optim.ZERO_GRAD, MODULE_ZERO_GRAD), assigned, zeroed)


def _gradients_set(trace: Trace) -> list[Event]:
    return in_order(trace.assignments_to("grad"), trace.assignments_to("_grad"))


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


@lru_cache(maxsize=64)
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


def may_clear(clearing: Event, step: Event, steps: Sequence[Event]) -> bool:
    """Two optimizers that both step are taken to have their own parameters."""
    if clearing.op not in (optim.ZERO_GRAD, MODULE_ZERO_GRAD):
        return True
    owner, optimizer = clearing.receiver, step.receiver
    if owner is optimizer or identities(clearing) & identities(step):
        return True
    are_two = _is_named(owner) and _is_named(optimizer) and any(s.receiver is owner for s in steps)
    return not are_two and may_overlap(clearing, step)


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


def _unseen_for(trace: Trace, start: int, stop: int, *words: str) -> Iterator[Event]:
    """The unseen calls, but for readers, and project code whose file has none of these words."""
    for call in unseen_calls(trace, start, stop):
        callee = call["callee"]
        if isinstance(callee, Function) and callee.scope.module.mentions.isdisjoint(words):
            continue
        if called_name(call) not in _NEVER_TRAIN and not _is_asked_of_layers(trace, call):
            yield call


def _is_asked_of_layers(trace: Trace, call: Event) -> bool:
    """A method that some of a model's layers have is missing from the others, and is no hook."""
    callee, node = call["callee"], call.node
    is_missing = isinstance(callee, Symbol) and callee.reason is Reason.ATTRIBUTE
    owners = trace.receivers.get(node, []) if is_missing and isinstance(node, ir.Call) else []
    return bool(owners) and all(
        isinstance(each, Instance) and is_module(each) and LIBRARY.knows_all(each.lineage)
        for owner in owners
        for each in members(owner)
    )


def has_unseen_handler(trace: Trace, start: int, stop: int, optimizer: Value) -> bool:
    """Whether unseen code in a range of events could step this optimizer."""
    calls = _unseen_for(trace, start, stop, "step")
    return any(could_touch(call, lambda each: each is optimizer) for call in calls)


def has_unseen_clearing(trace: Trace, start: int, stop: int, optimizer: Value) -> bool:
    return any(
        could_touch(call, lambda each: each is optimizer)
        or (call.dropped and could_touch(call, is_module))
        for call in _unseen_for(trace, start, stop, "zero_grad", "grad")
    )


def has_unseen_backward(trace: Trace, start: int, stop: int) -> bool:
    """Whether gradients could come from anything but a `backward` that was seen."""
    if during(_gradients_set(trace), start, stop):
        return True
    return any(
        any(word in called_name(call) for word in ("backward", "backprop", "grad"))
        or could_touch(call, _trains)
        for call in _unseen_for(trace, start, stop, "backward", "grad")
    )


def _trains(value: Value) -> bool:
    return is_module(value) or optim.is_optimizer(value)


def has_unreached(trace: Trace, region: Region, method: str) -> bool:
    """Whether the code of a region, or of its callees, has a call of a method that never ran."""
    inner = (each for each in trace.regions if region.start <= each.start < region.stop)
    called = {each.function.node for each in inner if each.function}
    reached = {each.node for each in trace.events} | {each.node for each in trace.regions}
    return any(
        _calls(each, method) and each not in reached for each in ir.walk(region.node, *called)
    )


def _calls(node: ir.Node, method: str) -> bool:
    """A call of a method, or a statement that only names it."""
    named = node.callee if isinstance(node, ir.Call) else None
    named = node.value if isinstance(node, ir.Expression) else named
    return isinstance(named, ir.Attribute) and named.name == method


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


def optimizer_name(event: Event) -> str:
    written = optimizer_node(event)
    return f"`{written.text}`" if written else "the optimizer"


def function_of(event: Event) -> Region:
    """The call, or the entry point, whose own code an event is written in."""
    return next(each for each in event.region.outward() if not each.loop)
