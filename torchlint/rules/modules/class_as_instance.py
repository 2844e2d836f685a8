from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.objects import Class, Instance
from torchlint.domain.values import Api
from torchlint.facts.modules.classes import built_from_data, is_given_data
from torchlint.facts.modules.instances import (
    as_module,
    constructions,
    is_built_by_library,
)
from torchlint.facts.objects import defines
from torchlint.facts.trace import Trace
from torchlint.fixes.layers import instantiate
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.libraries.pytorch.operands import NOT_A_TENSOR
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises, raises_later
from torchlint.syntax import ir

# Each with the number of positional arguments that leaves none for `self`.
_METHODS = {
    **dict.fromkeys(("parameters", "named_parameters", "state_dict", "train", "eval", "cuda"), 0),
    **dict.fromkeys(("to", "load_state_dict"), 1),
}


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


def _constructed(trace: Trace, module: Instance, event: Event) -> Finding:
    message = f"`{module.class_name}` is a class, so these tensors go to its constructor"
    return Finding(module.node, message, event, fix=instantiate(trace, module))


def _refused_arguments(trace: Trace) -> Iterator[Finding]:
    """`net(x)` after `net = Net`, where the constructor takes nothing."""
    for region, module, constructor in constructions(trace):
        takes_nothing = [each.kind for each in constructor.parameters] == ["positional"]
        first = next(iter(trace.inside(region)), None)
        match module.node:
            case ir.Call(arguments=[ir.Argument(keyword=None, star="")]) as call if takes_nothing:
                is_sure = first and not first.speculative and guards.is_free(region.guard)
                if is_sure and not is_built_by_library(trace, region):
                    message = f"`{module.class_name}` is a class, and its constructor takes nothing"
                    yield Finding(call, message, first)


def _methods_of_classes(trace: Trace) -> Iterator[Finding]:
    for call, receivers in trace.receivers.items():
        name, cls = getattr(call.callee, "name", ""), receivers[0]
        if call.source is not trace.module.source or not isinstance(cls, Class):
            continue
        if _METHODS.get(name) != len(call.arguments) or any(each is not cls for each in receivers):
            continue
        if Api(MODULE) in cls.lineage and not defines(cls, name):
            message = f"`{name}` is called on the class `{cls.node.name}`, and not on an instance"
            yield Finding(call, message)
