"""Each tensor that is given a name, with its sizes in the user's own words."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain.events import ASSIGN
from torchlint.domain.join import members
from torchlint.domain.shapes import Dim, Shape, as_dim
from torchlint.domain.tensors import Place, Tensor, presumed
from torchlint.domain.values import Choice, Symbol, as_text
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import Trace, once
from torchlint.libraries.pytorch.shaping import terms_of
from torchlint.syntax import ir
from torchlint.syntax.ancestry import statement_of

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "pow": "**"}
_LONGEST_SIZE, _MAX_DEPTH = 24, 3
_PLACES = {Place.CPU: "cpu", Place.GPU: "gpu"}
Size = int | str


class Shown(NamedTuple):
    """A tensor at `target`. A size that nothing names is "?"."""

    target: ir.Node
    statement: ir.Node
    name: str
    shape: tuple[Size, ...] | None
    dtype: str | None
    device: str | None
    is_invented: bool  # it stands in a function that no run reaches


@once
def _names(trace: Trace) -> dict[int, str]:
    """The first variable that held each unknown number."""
    found: dict[int, str] = {}
    for event in trace.find(ASSIGN):
        name = as_text(event["name"])
        if isinstance(event["value"], Symbol) and name and name != "_":
            found.setdefault(id(event["value"]), name)
    return found


def spelt(trace: Trace, size: Dim, depth: int = 0) -> Size:
    if isinstance(size, int):
        return size
    if name := size.name if size.name.isidentifier() else _names(trace).get(id(size)):
        return name
    made, parts, sign = origin(size), list[Dim](), "*"
    if size.factors:
        parts = [*[size.factors[0]] * (size.factors[0] != 1), *size.factors[1]]
    elif terms := terms_of(size):
        parts, sign = terms, "+"
    elif made and made.op.startswith("operator.") and made.name in _SIGNS:
        parts, sign = [as_dim(each) for each in operands_of(made)], _SIGNS[made.name]
    words = [str(spelt(trace, each, depth + 1)) for each in parts] if depth < _MAX_DEPTH else []
    text = sign.join(
        each if each.isalnum() or each.isidentifier() else f"({each})" for each in words
    )
    return text if text and "?" not in text and len(text) <= _LONGEST_SIZE else "?"


def sizes_of(trace: Trace, shape: Shape) -> tuple[Size, ...] | None:
    return None if shape.open else tuple(spelt(trace, each) for each in shape.dims)


def statement_at(trace: Trace, node: ir.Node) -> ir.Node:
    known: dict[ir.Node, ir.Node] = trace.answers.setdefault(statement_at, {})
    if node not in known:
        known[node] = (statement_of(trace.files[node.source], node) or (node,))[0]
    return known[node]


def values_in(trace: Trace) -> Iterator[Shown]:
    """In the user's files. One that later code learns more about is shown with that."""
    for event in trace.find(ASSIGN):
        node, entry = event.node, event.region.entry.node
        if node.source not in trace.files or not isinstance(node, (ir.Name, ir.Attribute)):
            continue
        for value in (
            members(event["value"]) if isinstance(event["value"], Choice) else [event["value"]]
        ):
            if like := presumed(value):
                facts = (
                    sizes_of(trace, like.shape),
                    like.dtype,
                    _PLACES.get(like.device) if like.device else None,
                )
                if isinstance(value, Tensor) or facts[0] is not None:
                    yield Shown(
                        node,
                        statement_at(trace, node),
                        node.text,
                        *facts,
                        not isinstance(entry, ir.Module),
                    )


def in_words(shape: tuple[Size, ...] | None, *facts: str | None) -> str:
    sizes = "(...)" if shape is None else f"({', '.join(map(str, shape))}{',' * (len(shape) == 1)})"
    return " ".join(filter(None, (sizes, *facts)))
