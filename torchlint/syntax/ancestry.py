"""Find what lies around a node. The tree has no parent links, so this descends by span."""

from bisect import bisect_left
from functools import lru_cache
from operator import attrgetter

from torchlint.syntax import ir

_BLOCK_FIELDS = ("body", "otherwise", "final")
_END = attrgetter("end")  # children are in the order of the text
_children = lru_cache(maxsize=1024)(ir.Node.children)


def first_offset(node: ir.Node) -> int:
    """Where a node starts, counting its decorators."""
    if isinstance(node, (ir.Function, ir.Class)) and node.decorators:
        return node.source.text.rindex("@", 0, node.decorators[0].start)
    return node.start


def ancestors(root: ir.Node, node: ir.Node) -> list[ir.Node]:
    """The nodes around `node`, innermost first. Empty if it is not below `root`."""
    paths = [[root]] if root.source is node.source else []
    while paths:
        path = paths.pop()
        children = _children(path[0])
        for at in range(bisect_left(children, node.end, key=_END), len(children)):
            if (child := children[at]) is node:
                return path
            if first_offset(child) > node.start:
                break
            paths.append([child, *path])
    return []


def block_in(parent: ir.Node, child: ir.Node) -> list[ir.Node] | None:
    """The block of `parent` in which `child` is a statement."""
    if isinstance(parent, ir.Function) and not parent.name:
        return None
    blocks = (getattr(parent, field, None) for field in _BLOCK_FIELDS)
    return next((each for each in blocks if isinstance(each, list) and child in each), None)


def statement_of(module: ir.Module, node: ir.Node) -> tuple[ir.Node, list[ir.Node]] | None:
    """The innermost statement that is or holds `node`, and the block of that statement."""
    for parent in ancestors(module, node):
        if block := block_in(parent, node):
            return node, block
        node = parent
    return None
