"""The lowered tree as plain data, which is many times quicker to load than to parse again."""

from typing import Any

from torchlint.syntax import ir
from torchlint.syntax.source import Source

_KINDS = [
    each for each in vars(ir).values() if isinstance(each, type) and issubclass(each, ir.Node)
]
_NUMBERS = {kind: number for number, kind in enumerate(_KINDS)}

# A node's kind, the places of its fields that hold nodes, and its fields. Children come first.
Row = tuple[int, tuple[int, ...], list[Any]]


def flattened(module: ir.Module) -> list[Row]:
    rows: list[Row] = []
    numbers: dict[ir.Node, int] = {}

    def number_of(node: ir.Node) -> int:
        if node not in numbers:
            names: tuple[str, ...] = node.__match_args__
            fields, links = [getattr(node, name) for name in names[1:]], []
            for place, each in enumerate(fields):
                if isinstance(each, ir.Node):
                    fields[place] = number_of(each)
                elif isinstance(each, list):
                    fields[place] = list(map(number_of, each))
                else:
                    continue
                links.append(place)
            numbers[node] = len(rows)
            rows.append((_NUMBERS[type(node)], tuple(links), fields))
        return numbers[node]

    number_of(module)
    return rows


def rebuilt(rows: list[Row], source: Source) -> ir.Module:
    nodes: list[Any] = []
    for kind, links, fields in rows:
        for place in links:
            link = fields[place]
            fields[place] = nodes[link] if type(link) is int else [nodes[each] for each in link]
        nodes.append(_KINDS[kind](source, *fields))
    module: ir.Module = nodes[-1]
    return module
