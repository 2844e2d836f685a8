"""Fixes for an activation that does not fit its loss."""

from collections.abc import Collection

from torchlint.domain.events import Event
from torchlint.facts.layers import written_at
from torchlint.facts.scores import KEEPS_SCALE, Scale, scores_in
from torchlint.facts.trace import Trace
from torchlint.facts.uses import consumers
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

# These give the same answer before and after a softmax.
_BLIND_TO_SCALE = frozenset({"argmax", "argsort", "size", "shape", "dim", "len", "device", "dtype"})
_RANKING = frozenset({"max", "topk"})


def feeds_only(trace: Trace, activation: Event, losses: Collection[str]) -> bool:
    """Whether nothing in sight but these losses depends on the activation's numbers."""
    found = consumers(trace, activation, KEEPS_SCALE)
    return bool(found) and all(
        each.op in losses
        or each.name in _BLIND_TO_SCALE
        or (each.name in _RANKING and _takes_indices(trace, each.node))
        for each in found
    )


def _takes_indices(trace: Trace, call: ir.Node) -> bool:
    match ancestors(trace.module, call):
        case [ir.Subscript(index=ir.Literal(value=1)) | ir.Attribute(name="indices"), *_]:
            return True
        case [ir.Assign(targets=[ir.Display(items=[ir.Name(name="_"), _])]), *_]:
            return True
    return False


def remove_activation(trace: Trace, activation: Event, loss: Event) -> Fix | None:
    if written_at(activation).source is not trace.module.source:
        return None
    if "dtype" in activation.given or not feeds_only(trace, activation, (loss.op,)):
        return None
    return build.make_fix(f"remove the {activation.name}", _removal(trace, activation), safe=False)


def _removal(trace: Trace, activation: Event) -> build.Edits | None:
    module, call, operand = trace.module, activation.node, activation.given.get("input")
    if operand is None:  # a `Sequential` runs it
        match ancestors(module, written_at(activation)):
            case [ir.Argument(keyword=None) as argument, ir.Call() as holder, *_]:
                is_sequential = names_in(module).called(holder) == "torch.nn.Sequential"
                if (
                    is_sequential and argument is holder.arguments[-1]
                ):  # no key of a checkpoint moves
                    return build.remove_argument(holder, argument)
        return None
    if call.source is not module.source:
        return None
    match ancestors(module, call):
        case [ir.Assign(targets=[ir.Name() as target]), *_] if target.text == operand.text:
            return build.delete_statement(module, call)
    return build.replace_expression(module, call, operand.text)


def rename_operation(trace: Trace, event: Event, function: str, layer: str) -> Fix | None:
    """Call a sibling that takes the same arguments: `log_softmax` for `softmax`."""
    call, name = written_at(event), layer if event.layer else function
    if call.source is not trace.module.source or not isinstance(call, ir.Call):
        return None
    old = event.layer.class_name if event.layer else event.name
    is_stock = not event.layer or names_in(trace.module).called(call) == f"torch.nn.{old}"
    if not (isinstance(call.callee, ir.Attribute) and call.callee.name == old and is_stock):
        return None
    return build.make_fix(f"use `{name}`", build.rename_attribute(call.callee, name), safe=False)


def swap_loss(trace: Trace, loss: Event, function: str, layer: str) -> Fix | None:
    """Use the loss that takes logits, if that is all that this one ever gets."""
    runs = [each for each in trace.find(loss.op) if written_at(each) is written_at(loss)]
    if all((found := scores_in(each["input"])) and found.scale is Scale.LOGITS for each in runs):
        return rename_operation(trace, loss, function, layer)
    return None


def normalise_classes(trace: Trace, softmax: Event) -> Fix | None:
    call = written_at(softmax)
    runs = (each for each in trace.find(softmax.op) if written_at(each) is call)
    if not isinstance(call, ir.Call) or {shape_of(each["input"]).rank for each in runs} - {2, None}:
        return None
    written = getattr(softmax["dim"], "node", None)
    if call.source is not trace.module.source or not (written and call.contains(written)):
        return None
    return build.make_fix("use dimension 1", build.replace(written, "1"), safe=False)
