"""Classes of modules that are used as if they were instances."""

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance, Passed, Scope
from torchlint.domain.tensors import Place, presumed
from torchlint.domain.values import Api, Symbol, Value
from torchlint.facts.modules.instances import (
    as_module,
    constructions,
    has_weights,
    layer_constructors,
)
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import is_module

LOSS_BASE = "torch.nn._Loss"


def constructor_arguments(constructor: Event) -> list[Passed]:
    return constructor.passed.positional[1:] if constructor.passed else []


def is_plainly_data(value: Value) -> bool:
    """A tensor that cannot stand for a setting, as a scalar can."""
    like, made = presumed(value), origin(value)
    if like is None or like.shape.rank == 0 or is_module(value):
        return False
    is_output = made is not None and (made.layer is not None or made.name == "__call__")
    return bool(is_output or like.shape.dims or like.requires_grad or like.device is Place.MODULE)


def built_from_data(trace: Trace) -> Iterator[tuple[Event, Instance]]:
    """Each construction of one of torch's modules that gets tensors in place of settings."""
    for event in layer_constructors(trace):
        module = as_module(event.receiver)
        if module and not event.speculative and _takes_data(trace, event, module):
            yield event, module


def is_given_data(trace: Trace, module: Instance) -> bool:
    """Whether the constructor of a module that is then used as a tensor got what may be one."""
    if isinstance(module.cls, Api):
        made = (each for each in trace.find(module.cls.name) if each.receiver is module)
        given = [value for each in made for value, _ in constructor_arguments(each)[:1]]
    else:
        built = (each.region for each in constructions(trace) if each.module is module)
        given = [value for each in built for value in list(each.parameters.values())[1:2]]
    return any(presumed(each) or (type(each) is Symbol and not each.kind) for each in given)


def _takes_data(trace: Trace, event: Event, module: Instance) -> bool:
    given = constructor_arguments(event)
    if not module.is_a(LOSS_BASE):
        return bool(given) and is_plainly_data(given[0].value) and not has_weights(module)
    if len(given) < 2:  # the first may be the weights of the classes
        return False
    value, node = given[1]
    is_unknown = isinstance(value, Symbol) and value.kind is None and value.default is None
    is_kept = any(not isinstance(each["owner"], Scope) for each in trace.assignments(module))
    is_computed = any(origin(each.value) for each in given)
    is_differentiated = any(
        getattr(call.callee, "name", "") == "backward" and module in receivers
        for call, receivers in trace.receivers.items()
    )
    is_setting = node is None or is_kept or not (is_computed or is_differentiated)
    is_called = any(each.layer is module for each in trace.events[event.stop :])
    return is_plainly_data(value) or (
        is_unknown and not (is_setting or is_called) and _is_legacy_slot(event, value)
    )


def _is_legacy_slot(event: Event, value: Value) -> bool:
    """Whether it lands in a switch that nobody passes by position today."""
    return any(event.args.get(name) is value for name in ("size_average", "reduce"))
