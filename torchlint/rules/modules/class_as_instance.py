from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.tensors import Place, Tensor, presumed
from torchlint.domain.values import NONE, Api, Class, Instance, Passed, Symbol, Value
from torchlint.facts.callers import is_same_for_all
from torchlint.facts.layers import construction
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.libraries.pytorch.operands import NOT_A_TENSOR
from torchlint.rules.finding import Finding
from torchlint.rules.modules.instances import (
    as_module,
    constructions,
    has_weights,
    layer_constructors,
)
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises, raises_later
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_LOSS = "torch.nn._Loss"
# Each with the number of positional arguments that leaves none for `self`.
_METHODS = {
    **dict.fromkeys(("parameters", "named_parameters", "state_dict", "train", "eval", "cuda"), 0),
    **dict.fromkeys(("to", "load_state_dict"), 1),
}
_PLAIN = ("ReLU", "LeakyReLU", "GELU", "SiLU", "ELU", "Sigmoid", "Tanh", "Softplus", "Flatten")
_SETTINGS = ("av", "reduc", "size", "mean")  # in the names that those switches are given


@file_rule(
    "TL420",
    "class-as-instance",
    Severity.ERROR,
    remedy="make the module, and use that: `net = Net()` or `nn.MSELoss()(out, target)`",
    symptom=raises("", "type") | raises_later("has no attribute|must be Tensor, not", "type"),
)
def class_as_instance(trace: Trace) -> Iterator[Finding]:
    """The class of a module or a loss is used as if it were an instance.

    `nn.MSELoss(output, target)` hands the tensors to the constructor, which takes them for its
    settings. It raises "Boolean value of Tensor is ambiguous", or gives a module where a tensor was
    expected. `criterion = nn.MSELoss` and `model = Net`, without parentheses, end the same way.

    ## Bad
    ```python
    import torch
    from torch import nn

    loss = nn.MSELoss(torch.randn(3), torch.zeros(3))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    loss = nn.MSELoss()(torch.randn(3), torch.zeros(3))
    ```
    """
    for event, module in built_from_data(trace):
        yield _constructed(trace, module, event)
    for event in trace.find(NOT_A_TENSOR):
        used = as_module(event.args.get(event.fault.parameter or "") if event.fault else None)
        if used and not event.speculative and is_given_data(trace, used):
            yield _constructed(trace, used, event)
    yield from _refused_arguments(trace)
    yield from _methods_of_classes(trace)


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
        given = [value for each in made for value, _ in _positional(each)[:1]]
    else:
        built = (each.region for each in constructions(trace) if each.module is module)
        given = [value for each in built for value in list(each.parameters.values())[1:2]]
    return any(presumed(each) or (type(each) is Symbol and not each.kind) for each in given)


def _positional(constructor: Event) -> list[Passed]:
    return constructor.passed.positional[1:] if constructor.passed else []


def _takes_data(trace: Trace, event: Event, module: Instance) -> bool:
    given = _positional(event)
    if not module.is_a(_LOSS):
        return bool(given) and _is_data(given[0].value) and not has_weights(module)
    if len(given) < 2:  # the first may be the weights of the classes
        return False
    value, node = given[1]
    is_unknown = isinstance(value, Symbol) and value.kind is None and value.default is None
    is_setting = node is None or any(word in node.text.lower() for word in _SETTINGS)
    is_called = any(each.layer is module for each in trace.events[event.stop :])
    return _is_data(value) or (
        is_unknown and not (is_setting or is_called) and _is_legacy_slot(event, value)
    )


def _is_legacy_slot(event: Event, value: Value) -> bool:
    """Whether it lands in a switch that nobody passes by position today."""
    return any(event.args.get(name) is value for name in ("size_average", "reduce"))


def _is_data(value: Value) -> bool:
    """A tensor that cannot stand for a setting, as a scalar can."""
    like, made = presumed(value), origin(value)
    if like is None or like.shape.rank == 0:
        return False
    is_output = made is not None and (made.layer is not None or made.name == "__call__")
    return bool(is_output or like.shape.dims or like.requires_grad or like.device is Place.MODULE)


def _constructed(trace: Trace, module: Instance, event: Event) -> Finding:
    message = f"`{module.class_name}` is a class, so these tensors go to its constructor"
    return Finding(module.node, message, event, fix=_instantiate(trace, module))


def _instantiate(trace: Trace, module: Instance) -> Fix | None:
    """Only for a loss or an activation, with no settings to tell apart from the tensors."""
    call, is_loss = module.node, module.is_a(_LOSS)
    if not isinstance(call, ir.Call) or not (is_loss or module.class_name in _PLAIN):
        return None
    if [each.keyword or each.star for each in call.arguments] != [""] * (2 if is_loss else 1):
        return None
    is_named = call.callee.text.endswith(module.class_name)  # and not through a variable
    if not is_named or names_in(trace.module).called(call) != f"torch.nn.{module.class_name}":
        return None
    if any(each.layer is module for each in trace.events):
        return None  # it is used as a module too
    made = construction(module, trace)
    value, node = _positional(made)[-1] if made else (NONE, None)  # it might be a setting
    is_tensor = isinstance(value, Tensor) and not value.is_inferred and _is_data(value)
    is_proven = made is not None and is_tensor and is_same_for_all(trace, made, node)
    return build.make_fix("make an instance", build.append(call.callee, "()"), safe=is_proven)


def _refused_arguments(trace: Trace) -> Iterator[Finding]:
    """`net(x)` after `net = Net`, where the constructor takes nothing."""
    for region, module, constructor in constructions(trace):
        takes_nothing = [each.kind for each in constructor.parameters] == ["positional"]
        first = next(iter(trace.inside(region)), None)
        match module.node:
            case ir.Call(arguments=[ir.Argument(keyword=None, star="")]) as call if takes_nothing:
                if first and not first.speculative and guards.is_free(region.guard):
                    message = f"`{module.class_name}` is a class, and its constructor takes nothing"
                    yield Finding(call, message, first)


def _methods_of_classes(trace: Trace) -> Iterator[Finding]:
    for call, receivers in trace.receivers.items():
        name, cls = getattr(call.callee, "name", ""), receivers[0]
        if call.source is not trace.module.source or not isinstance(cls, Class):
            continue
        if _METHODS.get(name) != len(call.arguments) or any(each is not cls for each in receivers):
            continue
        owners = [each for each in (cls, *cls.lineage) if isinstance(each, Class)]
        if Api(MODULE) in cls.lineage and not any(name in each.slots for each in owners):
            message = f"`{name}` is called on the class `{cls.node.name}`, and not on an instance"
            yield Finding(call, message)
