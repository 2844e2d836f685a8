"""Whether unseen code could step an optimizer, or clear or compute its gradients."""

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Function, Instance, Scope, Wrapped
from torchlint.domain.values import Reason, Symbol, Value
from torchlint.facts.absence import called_name, could_touch, unseen_calls
from torchlint.facts.order import during, in_order
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.syntax import ir

_NEVER_TRAIN = frozenset(
    """state_dict save_state save_model save_pretrained get_lr get_last_lr log print save format
    __init__ delattr""".split()
)

_AVERAGE = ("update", "update_parameters")  # what a moving average does with the model


def gradients_set(trace: Trace) -> list[Event]:
    named = in_order(trace.assignments_to("grad"), trace.assignments_to("_grad"))
    return [each for each in named if not isinstance(each["owner"], Scope)]


def _unseen_for(trace: Trace, start: int, stop: int, *words: str) -> Iterator[Event]:
    """The unseen calls, but for readers, and project code whose file has none of these words."""
    for call in unseen_calls(trace, start, stop):
        callee = call["callee"]
        while isinstance(callee, Wrapped):
            callee = callee.callee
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
    called = {id(each["callee"]) for each in unseen_calls(trace, start, stop) if not each.dropped}

    def may_be_model(value: Value) -> bool:
        return is_module(value) or (isinstance(value, Symbol) and id(value) in called)

    return any(
        could_touch(call, lambda each: each is optimizer)
        or (call.dropped and called_name(call) not in _AVERAGE and could_touch(call, may_be_model))
        for call in _unseen_for(trace, start, stop, "zero_grad", "grad")
    )


def has_unseen_backward(trace: Trace, start: int, stop: int) -> bool:
    """Whether gradients could come from anything but a `backward` that was seen."""
    if during(gradients_set(trace), start, stop):
        return True
    return any(
        any(word in called_name(call) for word in ("backward", "backprop", "grad"))
        or could_touch(call, _trains)
        for call in _unseen_for(trace, start, stop, "backward", "grad")
    )


def _trains(value: Value) -> bool:
    return is_module(value) or optim.is_optimizer(value)
