"""Keep a result that a statement drops."""

from torchlint.domain.events import Event
from torchlint.domain.shapes import differ
from torchlint.domain.tensors import Tensor
from torchlint.facts.order import during
from torchlint.facts.provenance import upstream
from torchlint.facts.trace import Trace, identity
from torchlint.facts.variables import rebinding_is_seen
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.autograd import BACKWARD, DETACH
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.syntax import ir


def keep_result(event: Event, trace: Trace) -> Fix | None:
    target, call = event.given.get("input"), event.node
    if target is None or not can_rebind(event, trace) or _is_needed_as_it_is(event, trace):
        return None
    starts_line = build.indent_of(call) is not None
    edits = build.insert(call, call.start, f"{target.text} = ") if starts_line else None
    return build.make_fix("assign the result", edits, safe=False)


def keep_compiled(event: Event) -> Fix | None:
    """Compiling in place leaves the keys of the state dict as they are."""
    model, call = event.given.get("model"), event.node
    if model is None or not isinstance(call, ir.Call) or not is_module(event["model"]):
        return None
    rest = ", ".join(each.text for each in call.arguments if each.value is not model)
    edits = build.replace(call, f"{build.operand(model)}.compile({rest})")
    return build.make_fix("compile the module in place", edits, safe=False)


def is_trained_leaf(tensor: Tensor) -> bool:
    return tensor.is_parameter or bool(tensor.is_leaf and tensor.requires_grad)


def can_rebind(event: Event, trace: Trace) -> bool:
    target, value = event.given.get("input"), event.receiver
    if not isinstance(value, Tensor) or is_trained_leaf(value) or value.stands_for_each:
        return False
    if isinstance(target, ir.Name):
        is_here = target.source is trace.module.source
        return is_here and rebinding_is_seen(trace.module, target, event.node)
    if not isinstance(target, ir.Attribute) or target.name == "data":
        return False
    return target.name == "grad" or bool(trace.assignments_to(target.name))  # and so no property


def _is_needed_as_it_is(event: Event, trace: Trace) -> bool:
    """Whether later code works with the old shape, dtype or graph, and might not without."""
    old, new = event.receiver, event.result
    if not isinstance(old, Tensor) or not isinstance(new, Tensor):
        return False
    if event.op == DETACH:
        passes = during(trace.find(BACKWARD), event.stop, event.region.entry.stop)
        sources = (each for later in passes[:1] for each in upstream(later.receiver))
        return old.identity in map(identity, sources)
    ranks, dtypes = {old.shape.rank, new.shape.rank} - {None}, {old.dtype, new.dtype} - {None}
    is_reshaped = len(ranks) > 1 or any(map(differ, old.shape.dims, new.shape.dims))
    if not is_reshaped and len(dtypes) < 2:
        return False
    later = trace.events[event.stop : event.region.entry.stop]
    uses = [each for each in later if old.identity in map(identity, each.inputs)]
    return not any(each.fault for each in uses) and any(
        each.layer
        or (is_reshaped and each.name == "__getitem__")
        or (each.op.startswith("torch.") and len(each.inputs) > 1)
        for each in uses
    )
