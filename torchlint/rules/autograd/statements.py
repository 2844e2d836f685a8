"""Edits of whole statements that several fixes share."""

import textwrap
from itertools import pairwise

from torchlint.domain.events import Event
from torchlint.fixes.build import Edits, indent_of, operand, replace
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in
from torchlint.syntax.names import root_name


def siblings(module: ir.Module, first: ir.Node, second: ir.Node) -> tuple[ir.Node, ir.Node] | None:
    """The two statements of one block that hold these nodes."""
    around = [first, *ancestors(module, first)]
    others = [second, *ancestors(module, second)]
    for own, parent in pairwise(around):
        if parent in others[1:]:
            other, block = others[others.index(parent) - 1], block_in(parent, own)
            return (own, other) if block and other in block and other is not own else None
    return None


def dedented(statement: ir.Node) -> str | None:
    """Its text, fit to be indented anew. Not so if that would change a string in it."""
    indent = indent_of(statement)
    if indent is None or '"""' in statement.text or "'''" in statement.text:
        return None
    return textwrap.dedent(indent + statement.text)


def is_rebindable(change: Event) -> bool:
    """Whether a new tensor can take the place of one that is changed. A weight or a view cannot."""
    target = change.mutates
    if target is None or target.is_parameter or target.base:
        return False
    return change.grad_enabled is not False


def out_of_place(change: Event) -> Edits | None:
    """`x += y` as `x = x + y`."""
    node = change.node
    if not isinstance(node, ir.AugmentedAssign) or not root_name(node.target):
        return None
    target, value = node.target.text, operand(node.value, node.operator)
    text = f"{target} = {target} {node.operator} {value}"
    return replace(node, text) if is_rebindable(change) else None
