"""Comments that give a tensor's shape, such as `# (B, T, C)`. Only their own rule reads them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.shapes import Shape, differ
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import as_int
from torchlint.facts.sizes.values import statement_at
from torchlint.facts.trace import Trace
from torchlint.syntax import ir

# The whole comment, or all that follows its last arrow. A number alone in brackets is a footnote.
_SHAPE = re.compile(
    r"[ \t]*#(?:.*->|[ \t]*(?:shape|size)[ \t]*[:=]?)?[ \t]*"
    r"(?P<shape>[(\[](?P<sizes>[\w*+/ -]+(?:,[\w*+/ -]*)+)[)\]])[ \t]*(?:#|$)",
    re.MULTILINE | re.IGNORECASE,
)


class StaleComment(NamedTuple):
    assignment: Event
    comment: ir.Node
    shape: Shape
    clash: tuple[str, int] | None  # a variable that the comment names, and its value


def stale_comments(trace: Trace) -> Iterator[StaleComment]:
    """A comment that fits one run of its line is not stale."""
    stale, fitting = dict[ir.Node, StaleComment](), set[ir.Node]()
    for event in trace.find(ASSIGN):
        value, node = event["value"], event.node
        if (
            not isinstance(value, Tensor)
            or value.shape.open
            or event.speculative
            or node.source not in trace.files
        ):
            continue
        statement = statement_at(trace, node)
        found = _SHAPE.match(node.source.text, statement.end)
        if found and isinstance(statement, ir.Assign) and statement.targets == [node]:
            words = [each.strip() for each in found["sizes"].split(",") if each.strip()]
            sizes = [_size(trace, event, each) for each in words]
            wrong = [
                (w, s)
                for w, s, d in zip(words, sizes, value.shape.dims, strict=False)
                if s is not None and differ(s, d)
            ]
            is_same_rank = len(words) == value.shape.rank
            if any(each.startswith("*") for each in words) or (is_same_rank and not wrong):
                fitting.add(node)
            else:
                clash = wrong[0] if is_same_rank and not wrong[0][0].isdecimal() else None
                comment = ir.Node(node.source, *found.span("shape"))
                stale.setdefault(node, StaleComment(event, comment, value.shape, clash))
    return (each for node, each in stale.items() if node not in fitting)


def _size(trace: Trace, event: Event, word: str) -> int | None:
    """A number, or a variable of the same scope."""
    if word.isdecimal():
        return int(word)
    scope = next((each.scope for each in event.region.outward() if each.scope), event["owner"])
    earlier = (
        e
        for e in reversed(trace.assignments_to(word))
        if e.index < event.index and e["owner"] is scope
    )
    return next((as_int(each["value"]) for each in earlier), None)
