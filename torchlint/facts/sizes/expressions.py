"""What each expression of one file was seen to be, in words."""

from dataclasses import dataclass, field

from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import Value
from torchlint.facts.describe import describe
from torchlint.facts.sizes.values import in_words, sizes_of
from torchlint.facts.trace import Trace
from torchlint.syntax import ir
from torchlint.syntax.source import Source

_MOST_KEPT = 8  # for one expression


@dataclass
class Observer:
    source: Source
    # Each under its words at the time: a list may change later, and a size may get a name.
    seen: dict[ir.Node, dict[str, Value]] = field(default_factory=dict)

    def __call__(self, node: ir.Node, value: Value) -> None:
        if node.source is self.source and len(own := self.seen.setdefault(node, {})) < _MOST_KEPT:
            like = presumed(value)
            value = like if like and not like.shape.open else value
            own.setdefault(describe(value), value)

    def words(self, trace: Trace) -> dict[ir.Node, list[str]]:
        return {
            node: [_named(trace, text, value) for text, value in own.items() if text != "unknown"]
            for node, own in self.seen.items()
        }

    def places_of(self, model: Instance) -> list[ir.Node]:
        return [node for node, own in self.seen.items() if any(e is model for e in own.values())]


def _named(trace: Trace, text: str, value: Value) -> str:
    if isinstance(value, Tensor) and not value.shape.open:
        return text.replace(str(value.shape), in_words(sizes_of(trace, value.shape)))
    return text
