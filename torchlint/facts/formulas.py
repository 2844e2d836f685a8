"""Read a formula as it is written, in its function form or its method form."""

from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.syntax import ir
from torchlint.syntax.names import names_in


def applications(trace: Trace, name: str) -> Iterator[tuple[ir.Call, ir.Node]]:
    """Each `torch.name(x)`, and each `x.name()` on what may be a tensor, with its `x`."""
    for call in names_in(trace.module).calls.values() if name in trace.module.mentions else ():
        if (subject := subject_of(trace, call, name)) and not settings_of(call, subject):
            yield call, subject


def subject_of(trace: Trace, node: ir.Node, name: str) -> ir.Node | None:
    if not isinstance(node, ir.Call) or any(each.star for each in node.arguments):
        return None
    if names_in(trace.module).called(node) == f"torch.{name}":
        first = node.arguments[0] if node.arguments else None
        return first.value if first and first.keyword in (None, "input") else None
    is_method = isinstance(node.callee, ir.Attribute) and node.callee.name == name
    if is_method and any(each.node is node for each in trace.find(f"torch.{name}")):
        return node.callee.value if isinstance(node.callee, ir.Attribute) else None
    return None


def settings_of(call: ir.Call, subject: ir.Node) -> list[ir.Argument]:
    return [each for each in call.arguments if each.value is not subject]


def is_one(node: ir.Node) -> bool:
    return isinstance(node, ir.Literal) and type(node.value) in (int, float) and node.value == 1
