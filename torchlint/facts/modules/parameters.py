"""Tensors that were parameters, or are meant to be."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Class, Instance
from torchlint.domain.tensors import Place, Tensor
from torchlint.facts.provenance import origin, roots
from torchlint.facts.trace import Trace
from torchlint.syntax import ir

_CONVERSIONS = ("to", "cuda", "cpu", "float", "double", "half", "bfloat16", "type", "type_as")
_PARAMETER = "torch.nn.Parameter"
# Ways to take a parameter off a module first.
_REMOVERS = frozenset({"_parameters", "delattr", "__setattr__", "__dict__", "remove_weight_norm"})


def is_copy(step: Event) -> bool:
    """Whether an operation gives a new tensor. A conversion that changes nothing does not."""
    before, after = step.receiver, step.result
    if step.mutates or step.name in ("contiguous", "requires_grad_"):
        return False
    if step.name not in _CONVERSIONS or not (type(before) is Tensor and type(after) is Tensor):
        return True
    if before.dtype and after.dtype and before.dtype != after.dtype:
        return True
    return after.device is Place.GPU and before.device is Place.CPU


def steps_from_parameter(trace: Trace, value: Tensor) -> list[Event]:
    """The operations since a trainable `Parameter` that no module ever held, first to last."""
    steps: list[Event] = []
    while (made := origin(value)) and made.op != _PARAMETER and len(steps) < 4:
        operands = [each for each in made.inputs if isinstance(each, Tensor)]
        if made.layer or not operands or made.name in ("detach", "data"):
            return []
        steps.insert(0, made)
        value = next((each for each in operands if each.is_parameter), operands[0])
    if not (made and made.op == _PARAMETER and value.requires_grad):
        return []
    is_held = any(not isinstance(each.node, ir.Name) for each in trace.assignments(value))
    return [] if is_held else steps


def is_meant_to_learn(value: Tensor) -> bool:
    return all(
        isinstance(each, Tensor) and each.requires_grad and each.is_leaf and not each.is_parameter
        for each in roots(value, ("to", "cuda", "float", "double"))
    )


def is_trained_by_hand(trace: Trace, module: Instance, name: str) -> bool:
    """Whether it is listed for an optimizer of its own, or someone reads its gradient."""
    classes = (each.node for each in module.lineage if isinstance(each, Class))
    for node in ir.walk(trace.module, *classes):
        match node:
            case ir.Attribute(name="grad" | "data", value=inner) | ir.Pair(value=inner):
                held = [inner]
            case ir.Display(kind="list", items=items):
                held = items
            case _:
                continue
        if any(isinstance(each, ir.Attribute) and each.name == name for each in held):
            return True
    return False


def may_remove_parameters(trace: Trace, place: ir.Node) -> bool:
    files = (trace.module, trace.files.get(place.source, trace.module))
    return not all(each.mentions.isdisjoint(_REMOVERS) for each in files)
