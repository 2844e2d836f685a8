"""Whether fresh memory is read before anything fills it."""

from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Tensor, data_in
from torchlint.domain.values import Container, Items, Value, kind_of
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR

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


def fills_others(event: Event, trace: Trace) -> bool:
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


def first_read(creation: Event, made: Tensor, trace: Trace) -> Event | None:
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
