"""The repair of an operation that drops a graph by mistake."""

from torchlint.domain.events import Event
from torchlint.domain.values import Instance, items_of
from torchlint.facts.trace import Trace
from torchlint.fixes.build import (
    add_argument,
    make_fix,
    rename_attribute,
    replace,
    replace_expression,
)
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.autograd import GRAD
from torchlint.syntax import ir


def reattach(trace: Trace, cut: Event) -> Fix | None:
    node, module = cut.node, trace.module
    if cut.grad_enabled is False or node.source is not module.source:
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
            if items_of(cut.receiver):
                return _stack(trace, node, kept)
        case _:
            return None
    return make_fix(f"remove `{name}`", replace_expression(module, node, kept.text), safe=False)


def _has_rsample(cut: Event) -> bool:
    sampled = cut.receiver
    return isinstance(sampled, Instance) and sampled.is_a("torch.distributions.Normal")


def _stack(trace: Trace, call: ir.Call, listed: ir.Node) -> Fix | None:
    spelling = spell(trace.module, call, "torch.stack")
    if spelling is None:
        return None
    edits = replace(call, f"{spelling.text}({listed.text})")
    return make_fix("use `torch.stack`", edits, spelling.edits, safe=False)
