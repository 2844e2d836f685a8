"""Fixes that keep a value away from where its gradient is infinite."""

from torchlint.domain.events import Event
from torchlint.domain.values import as_number
from torchlint.facts.caller_inputs import may_be_floats, values_at
from torchlint.facts.precision import zeros_and_ones
from torchlint.facts.provenance import produced_by, subject_node
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.build import make_fix, operand, replace_expression
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.syntax import ir


def guard_root(trace: Trace, root: Event) -> Fix | None:
    inner = subject_node(root)
    if inner is None or root.mutates:
        return None
    edits = replace_expression(trace.module, inner, f"{operand(inner, '+')} + 1e-12")
    return make_fix("add an epsilon under the root", edits, safe=False)


def add_ridge(trace: Trace, event: Event) -> Fix | None:
    written, eye = subject_node(event), spell(trace.module, event.node, "torch.eye")
    if not isinstance(written, ir.Name) or not eye:
        return None
    name = written.name
    ridge = f"{eye.text}({name}.size(-1), dtype={name}.dtype, device={name}.device)"
    edits = replace_expression(trace.module, written, f"{name} + 1e-4 * {ridge}")
    return make_fix("add a ridge", edits, eye.edits, safe=False)


def use_function(trace: Trace, whole: ir.Node, name: str, *arguments: str) -> Fix | None:
    """Unsafe, because the last digits change: that is its purpose."""
    spelling = spell(trace.module, whole, f"torch.{name}")
    if spelling is None:
        return None
    edits = build.replace(whole, f"{spelling.text}({', '.join(arguments)})")
    return build.make_fix(f"use `{name}`", edits, spelling.edits, safe=False)


def limit_of_dtype(trace: Trace, event: Event, parameter: str) -> Fix | None:
    """A caller in float32 gets another number, so it is not safe."""
    tensor, node = event.given.get("input"), event.given.get(parameter)
    if not isinstance(tensor, ir.Name) or not node or node.source is not trace.module.source:
        return None
    spelling, end = (
        spell(trace.module, node, "torch.finfo"),
        "min" if (as_number(event[parameter]) or 0) < 0 else "max",
    )
    if spelling is None or not event.node.contains(node) or not may_be_floats(trace, tensor):
        return None
    edits = build.replace(node, f"{spelling.text}({tensor.text}.dtype).{end}")
    return build.make_fix("use the limit of the tensor's dtype", spelling.edits, edits, safe=False)


def mask_as_bools(trace: Trace, node: ir.Node) -> Fix | None:
    """`True` means "attend", so an upper triangle, which marks the future, must not become that."""
    for mask in values_at(trace, node):
        is_bool = getattr(mask, "dtype", None) == "bool"
        if not is_bool and (not zeros_and_ones(mask) or produced_by(mask, ("torch.triu",))):
            return None
    return make_fix("convert it to bool", build.append(node, ".bool()"), safe=False)
