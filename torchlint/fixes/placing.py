"""Put a statement where its names mean the same, and never put it there twice."""

import re
import textwrap
from itertools import pairwise

from torchlint.facts.bindings import binds
from torchlint.fixes.build import Edits, indent_of, insert_after, insert_before
from torchlint.fixes.edit import Edit
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in, statement_of

_LINE_END = re.compile(r"[ \t]*(#[^\n]*)?(\n|\Z)")


def add_before(module: ir.Module, node: ir.Node, code: str) -> Edits | None:
    """Not if the statement itself makes a name of `code`, as a comprehension or a lambda does."""
    inner = ancestors(module, node)
    if not (found := statement_of(module, node)) or _is_beside(found, code, -1):
        return None
    names = re.findall(r"\w+", code)
    for each in inner[: inner.index(found[0])] if found[0] in inner else ():
        if isinstance(each, ir.Function) or (
            type(each) is ir.Comprehension and binds(each, *names)
        ):
            return None
    return insert_before(module, node, code)


def add_after(module: ir.Module, node: ir.Node, code: str) -> Edits | None:
    found = statement_of(module, node)
    if not found or isinstance(found[0], ir.Return) or _is_beside(found, code, 1):
        return None
    around = ancestors(module, node)
    if any(type(each) is ir.Comprehension and found[0].contains(each) for each in around):
        return None
    return insert_after(module, node, code)


def _is_beside(found: tuple[ir.Node, list[ir.Node]], code: str, side: int) -> bool:
    """If the finding stays although the code is there, adding it again would never end."""
    statement, block = found
    at = block.index(statement)
    for each in block[:at][::-1] if side < 0 else block[at + 1 :]:
        if each.text == code:
            return True
        if not isinstance(each, ir.Expression):
            break
    return False


def may_jump_out(code: ir.Node, *, in_loop: bool = False) -> bool:
    """Whether a `return`, `break` or `continue` in it may skip the statement that follows."""
    if isinstance(code, ir.Jump):
        return code.keyword != "pass" and not in_loop
    if isinstance(code, ir.Function):
        return False
    own = code.body if isinstance(code, (ir.For, ir.While)) else ()
    return isinstance(code, ir.Return) or any(
        may_jump_out(each, in_loop=in_loop or each in own) for each in code.children()
    )


def may_move(module: ir.Module, moved: ir.Node, anchor: ir.Node, *, after: bool) -> bool:
    """Whether code still finds the same values next to another statement of its block."""
    source, target = statement_of(module, moved), statement_of(module, anchor)
    if source is None or target is None or source[1] is not target[1]:
        return False
    block = source[1]
    start, stop = block.index(source[0]), block.index(target[0]) + after
    crossed = block[stop:start] or block[start + 1 : stop]
    read = [each.text for each in ir.walk(moved) if isinstance(each, (ir.Name, ir.Attribute))]
    return not any(binds(each, *read) for each in crossed)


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
    if after and may_jump_out(pair[1]):
        return None
    moved, target = _lines(pair[0]), _lines(pair[1])
    if moved is None or target is None:
        return None
    source, offset = node.source, target[after]
    text = source.text[moved[0] : moved[1]].removesuffix("\n") + "\n"
    if offset and source.text[offset - 1] != "\n":  # the file's last line has no end
        text = "\n" + text[:-1]
    return Edit(source, *moved, ""), Edit(source, offset, offset, text)
