"""What the rules on parameters share."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import Place, Tensor, is_integral
from torchlint.domain.values import as_text
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_CONVERSIONS = ("to", "cuda", "cpu", "float", "double", "half", "bfloat16", "type", "type_as")


def is_copy(step: Event) -> bool:
    """Whether an operation gives a new tensor. A conversion that changes nothing does not."""
    before, after = step.receiver, step.result
    if step.mutates or step.name in ("contiguous", "requires_grad_"):
        return False
    if step.name not in _CONVERSIONS or not (type(before) is Tensor and type(after) is Tensor):
        return True
    if before.dtype and after.dtype and before.dtype != after.dtype:
        return True
    return after.device is Place.GPU and before.device in (Place.CPU, None)


def wrap_in_parameter(trace: Trace, event: Event) -> Fix | None:
    """Not for integers, or where a plain tensor is assigned to the same attribute elsewhere."""
    target, owner = event.node, event["owner"]
    others = (
        each
        for each in trace.assignments_to(as_text(event["name"]) or "")
        if each["owner"] is owner
    )
    is_replaced = any(
        each.node is not target
        and isinstance(new := each["value"], Tensor)
        and not new.is_parameter
        for each in others
    )
    if is_replaced or is_integral(getattr(event["value"], "dtype", None)):
        return None
    match ancestors(trace.module, target):
        case [ir.Assign(targets=[_], value=ir.Call() | ir.Name() as value), *_]:
            if spelling := spell(trace.module, value, "torch.nn.Parameter"):
                edits = build.wrap(value, f"{spelling.text}(", ")")
                return build.make_fix("make it a `Parameter`", edits, spelling.edits, safe=False)
    return None
