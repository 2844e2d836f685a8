from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Tensor, data_in
from torchlint.domain.values import (
    Container,
    Instance,
    Items,
    Value,
    as_text,
    kind_of,
)
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

# These pass on the memory without looking at it.
_PASSES_ON = frozenset(
    {"Parameter", "Variable", "to", "cuda", "cpu", "float", "double", "half", "type", "type_as"}
)
_READS = frozenset(
    """add sub mul div matmul mm bmm addmm einsum sum mean norm abs max min maximum minimum exp tanh
    sigmoid softmax item""".split()
)
# Their input may be a dummy that only serves to find the output's shape.
_READS_WEIGHT = frozenset({"linear", "embedding", "conv1d", "conv2d", "conv3d"})
_MAY_FILL = frozenset({"load_state_dict", "apply"})


@rule(
    "TL105",
    "uninitialised-tensor",
    Severity.WARNING,
    on=(CONSTRUCTOR, "torch.empty"),
    remedy="make it with `torch.zeros` or `torch.randn`, or fill it with `nn.init`",
    symptom=shows("uninitialised"),
)
def uninitialised_tensor(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor from `torch.empty` or `Tensor(n, m)` is used before anything fills it.

    It holds whatever was in that memory: often zeros, sometimes huge numbers or NaN. So the program
    works on one run and diverges on the next.

    ## Bad
    ```python
    import torch

    bias = torch.nn.Parameter(torch.Tensor(4))
    output = torch.ones(2, 4) + bias
    ```

    ## Good
    ```python
    import torch

    bias = torch.nn.Parameter(torch.zeros(4))
    output = torch.ones(2, 4) + bias
    ```
    """
    made = event.result
    if not isinstance(made, Tensor) or 0 in made.shape.dims or event.index < 0:
        return
    if event.op == CONSTRUCTOR and as_text(event["form"]) != "sizes":
        return
    read = _first_read(event, made, trace)
    if read and (isinstance(event.region.entry.node, ir.Module) or _fills_others(event, trace)):
        message = (
            f"`{event.node.text}` is uninitialised memory, and is read before anything fills it"
        )
        yield Finding(event.node, message, event, (Step(read.node, "it is read here"),))


def _fills_others(event: Event, trace: Trace) -> bool:
    """A class's users may fill its tensors for it, unless it fills some of them itself."""
    owner = event.region.receiver
    return any(
        each.mutates
        and each.mutates.is_parameter
        and each.region.receiver is owner
        and _was_empty(each.mutates)
        for each in trace.inside(event.region)
    )


def _was_empty(parameter: Tensor) -> bool:
    made = origin(parameter.origin.receiver) if parameter.origin else None
    return made is not None and made.op in (CONSTRUCTOR, "torch.empty")


def _first_read(creation: Event, made: Tensor, trace: Trace) -> Event | None:
    aliases: set[Value] = {made.identity}
    for event in trace.events[creation.index + 1 : creation.region.entry.stop]:
        if event.name in _MAY_FILL:
            return None
        if event.op == UNKNOWN_CALL and event.passed:
            if any(isinstance(v, (Instance, Container)) for v in event.passed.values()):
                return None
            touched = event.inputs
        elif event.op == ASSIGN:
            touched = data_in([event["owner"]])
        else:
            touched = event.inputs
        if not any(identity(each) in aliases for v in touched for each in members(v)):
            continue
        result, target = event.result, event.mutates or event.args.get("out")
        is_target = target is not None and any(
            identity(each) in aliases for each in members(target)
        )
        if is_target:
            return None
        is_weight = event.name in _READS_WEIGHT and identity(event.receiver) not in aliases
        if (event.name in _READS or is_weight) and not event.speculative:
            return event
        if isinstance(result, Tensor) and not target and (event.name in _PASSES_ON or result.base):
            aliases.add(result.identity)
        elif (
            not kind_of(result) and not isinstance(result, Items) and event.op.startswith("torch.")
        ) or (not event.op.startswith("torch.") and event.name not in ("is", "setattr")):
            return None
    return None
