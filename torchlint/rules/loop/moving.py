"""Edits that put a statement of a training loop in its right place."""

import re

from torchlint.fixes.build import Edits, indent_of
from torchlint.fixes.edit import Edit
from torchlint.fixes.placing import may_move
from torchlint.rules.autograd.statements import siblings
from torchlint.syntax import ir

_LINE_END = re.compile(r"[ \t]*(#[^\n]*)?(\n|\Z)")


def _lines(statement: ir.Node) -> tuple[int, int] | None:
    """The span of the lines that a statement has to itself."""
    indent, rest = indent_of(statement), _LINE_END.match(statement.source.text, statement.end)
    return None if indent is None or rest is None else (statement.start - len(indent), rest.end())


def _does_only(statement: ir.Node, node: ir.Node) -> bool:
    if isinstance(statement, ir.If):
        return (
            len(statement.body) == 1
            and not statement.otherwise
            and _does_only(statement.body[0], node)
        )
    return isinstance(statement, ir.Expression) and statement.value is node


def move(module: ir.Module, node: ir.Node, anchor: ir.Node, *, after: bool) -> Edits | None:
    """Move a call, with an `if` that holds nothing else, next to the statement of `anchor`."""
    pair = siblings(module, node, anchor)
    if pair is None or not _does_only(pair[0], node) or not may_move(module, *pair, after=after):
        return None
    moved, target = _lines(pair[0]), _lines(pair[1])
    if moved is None or target is None:
        return None
    source, offset = node.source, target[after]
    text = source.text[moved[0] : moved[1]].removesuffix("\n") + "\n"
    if offset and source.text[offset - 1] != "\n":  # the file's last line has no end
        text = "\n" + text[:-1]
    return Edit(source, *moved, ""), Edit(source, offset, offset, text)
