"""Put a statement where its names mean the same, and never put it there twice."""

import re

from torchlint.facts.bindings import binds
from torchlint.fixes.build import Edits, insert_after, insert_before
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, statement_of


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
