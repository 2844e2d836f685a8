"""The repair of an operation that drops a graph by mistake."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.domain.values import Instance, Value, items_of
from torchlint.facts.bindings import target_of
from torchlint.facts.exports import exports
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import MUTATION, Trace
from torchlint.fixes.build import (
    add_argument,
    delete_statement,
    make_fix,
    rename_attribute,
    replace,
    replace_expression,
)
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD, SET_REQUIRES_GRAD
from torchlint.syntax import ir


def reattach(trace: Trace, cut: Event) -> Fix | None:
    node, module = cut.node, trace.module
    if cut.grad_enabled is False or node.source is not module.source:
        return None
    if _is_needed(trace, cut):
        return None
    name: str
    match node:
        case ir.Call() if cut.op == GRAD:
            given = cut.given.get("create_graph")
            edits = replace(given, "True") if given else add_argument(node, "create_graph=True")
            return make_fix("pass `create_graph=True`", edits, safe=False)
        case ir.Attribute(value=kept, name="data" as name):
            pass
        case ir.Call(callee=ir.Attribute(value=kept, name="item" | "detach" as name), arguments=[]):
            pass
        case ir.Call(callee=ir.Attribute(name="sample") as method) if _has_rsample(cut):
            return make_fix("use `rsample`", rename_attribute(method, "rsample"), safe=False)
        case ir.Call(arguments=[ir.Argument(value=kept), *_]) if cut.op == "torch.tensor":
            name = "torch.tensor"
            if {"dtype", "device"} & cut.given.keys():
                return None
            if listed := items_of(cut.receiver):
                return _stack(trace, node, kept) if all(map(presumed, listed.values)) else None
        case _:
            return None
    target = target_of(module, node)
    if target and target.text == kept.text:
        return make_fix(f"remove `{name}`", delete_statement(module, node), safe=False)
    return make_fix(f"remove `{name}`", replace_expression(module, node, kept.text), safe=False)


def _is_needed(trace: Trace, cut: Event) -> bool:
    """Whether some use of its result would raise if that had a graph."""

    def is_from_cut(value: Value) -> bool:
        return any(made and made.node is cut.node for made in map(origin, upstream(value)))

    flagged = (
        each.receiver for each in trace.find(SET_REQUIRES_GRAD) if type(each.node) is not ir.Call
    )
    if any(origin(each) is cut for each in flagged):
        return True
    if any(each.mutates and origin(each.mutates) is cut for each in trace.find(MUTATION)):
        return True
    passes = {each.node for each in trace.find(BACKWARD) if is_from_cut(each.receiver)}
    return len(passes) > 1 or any(is_from_cut(each.tensor) for each in exports(trace))


def _has_rsample(cut: Event) -> bool:
    sampled = cut.receiver
    return isinstance(sampled, Instance) and sampled.is_a("torch.distributions.Normal")


def _stack(trace: Trace, call: ir.Call, listed: ir.Node) -> Fix | None:
    spelling = spell(trace.module, call, "torch.stack")
    if spelling is None:
        return None
    edits = replace(call, f"{spelling.text}({listed.text})")
    return make_fix("use `torch.stack`", edits, spelling.edits, safe=False)
