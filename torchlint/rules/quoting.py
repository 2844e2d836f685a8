"""The user's code and its places, as messages name them."""

from torchlint.syntax import ir

_MAX_QUOTED = 40


def quoted(node: ir.Node | None, otherwise: str) -> str:
    """A short expression as the user wrote it."""
    is_short = node is not None and len(node.text) <= _MAX_QUOTED and "\n" not in node.text
    return f"`{node.text}`" if node and is_short else otherwise


def where(node: ir.Node) -> str:
    """`model.py:31`, or the cell and line of a notebook."""
    cell, line, _ = node.source.place(node.start)
    return f"{node.source.path.name}:{line}" if cell is None else f"cell {cell}, line {line}"


def name_of(function: ir.Function) -> ir.Node:
    """The start of a definition up to its name, to mark in place of the whole."""
    return ir.Node(function.source, function.start, function.start + function.text.index("("))
