from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Items, Symbol, Value
from torchlint.facts.layers import construction, title
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.checks import ASSUMED_EQUAL
from torchlint.rules.finding import Finding
from torchlint.rules.operands import built
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import may_raise

_COMPARISONS = ("operator.eq", "operator.ne")


@file_rule(
    "TL561",
    "layer-size-assumed",
    Severity.WARNING,
    remedy="build the layer with the size that reaches it, or assert that the two are equal",
    symptom=may_raise("size|shape|channel", "shape"),
)
def layer_size_assumed(trace: Trace) -> Iterator[Finding]:
    """A layer is built with one argument of the constructor, and fed a size that another sets.

    The model works while both have the same value, and raises as soon as someone changes one of
    them. Nothing is reported where the code compares the two.

    ## Bad
    ```python
    from torch import nn


    class Tagger(nn.Module):
        def __init__(self, words, width, hidden, tags):
            super().__init__()
            self.embed = nn.Embedding(words, width)
            self.rnn = nn.GRU(width, hidden)
            self.head = nn.Linear(width, tags)

        def forward(self, tokens):
            return self.head(self.rnn(self.embed(tokens))[0])
    ```

    ## Good
    ```python
    from torch import nn


    class Tagger(nn.Module):
        def __init__(self, words, width, hidden, tags):
            super().__init__()
            self.embed = nn.Embedding(words, width)
            self.rnn = nn.GRU(width, hidden)
            self.head = nn.Linear(hidden, tags)

        def forward(self, tokens):
            return self.head(self.rnn(self.embed(tokens))[0])
    ```
    """
    for event in trace.events:
        sizes = event.args.get(ASSUMED_EQUAL)
        if (
            not isinstance(sizes, Items)
            or event.speculative
            or event.guard
            or _is_rerun(event, trace)
        ):
            continue
        expected, got = sizes.values
        if not isinstance(expected, Symbol) or not isinstance(got, Symbol):
            continue
        if _are_arguments(event, trace, expected, got) and not _are_compared(trace, expected, got):
            message = (
                f"{title(event, trace)} is built for `{expected.name}` but gets `{got.name}`, "
                "so it raises unless the two are equal"
            )
            yield Finding(event.node, message, event, built(event, trace))


def _is_rerun(event: Event, trace: Trace) -> bool:
    """A model that feeds on its own output is meant to have equal sizes."""
    return next(each for each in trace.find(event.op) if each.layer is event.layer) is not event


def _are_arguments(event: Event, trace: Trace, *sizes: Value) -> bool:
    """Whether both are parameters of the constructor that builds the layer, on every path."""
    made = construction(event.layer, trace)
    if made is None or made.guard:
        return False
    calls = [each for each in made.region.outward() if each.function]
    return bool(calls) and all(each in calls[-1].parameters.values() for each in sizes)


def _are_compared(trace: Trace, *sizes: Value) -> bool:
    return any(set(each.args.values()) == set(sizes) for each in trace.find(*_COMPARISONS))
