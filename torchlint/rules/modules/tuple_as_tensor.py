from collections.abc import Iterator
from itertools import pairwise

from torchlint.domain.events import UNKNOWN_CALL
from torchlint.domain.objects import Instance
from torchlint.domain.values import Api, Items
from torchlint.facts.layers import operation_name
from torchlint.facts.modules.misplaced import (
    Misplaced,
    first_uses,
    misplaced_values,
    producer,
    rests_on_a_guess,
)
from torchlint.facts.trace import Trace
from torchlint.fixes.tuples import take_element
from torchlint.libraries.pytorch.nn.containers import SEQUENTIAL
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import Symptom, may_raise, raises, raises_later
from torchlint.syntax import ir

_RETURN_PAIRS = ("RNN", "GRU", "LSTM")


@file_rule(
    "TL401",
    "tuple-as-tensor",
    Severity.ERROR,
    remedy="unpack the tuple, and pass on the element that is meant",
    symptom=raises("tuple|return_types", "type"),
)
def tuple_as_tensor(trace: Trace) -> Iterator[Finding]:
    """A tuple is used where a tensor is needed.

    A model may return several outputs. So do recurrent layers, `MultiheadAttention`, and `max`,
    `sort` or `topk` along a dimension, and a stray comma makes a tuple of one. A loss, a layer or a
    tensor method that gets the whole tuple raises.

    The fix takes the element that was meant, where only one fits: the logits and not their softmax
    for cross-entropy, or a recurrent layer's output and not its state.

    ## Bad
    ```python
    import torch
    from torch import nn

    rnn, head = nn.LSTM(4, 8), nn.Linear(8, 2)
    steps = rnn(torch.randn(5, 3, 4))
    print(head(steps))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    rnn, head = nn.LSTM(4, 8), nn.Linear(8, 2)
    steps, _ = rnn(torch.randn(5, 3, 4))
    print(head(steps))
    ```
    """
    uses = [each for each in misplaced_values(trace) if isinstance(each.value, Items)]
    for use in first_uses(uses):
        if isinstance(items := use.value, Items) and not rests_on_a_guess(trace, use, items):
            fix = take_element(trace, use, items, uses)
            story, remedy = _story(items), _remedy(items)
            message = _message(use, items)
            yield Finding(
                use.event.node, message, use.event, story, fix, remedy, _symptom(use, items)
            )
    yield from _in_sequentials_not_run(trace)


def _message(use: Misplaced, items: Items) -> str:
    made = producer(items)
    if "batch_sizes" in items.fields:
        what = "a `PackedSequence`"
    elif made:
        what = f"the tuple that {operation_name(made)} returns"
    else:
        what = f"a tuple of {items.count}" if items.count else "a tuple"
    name = quoted(use.node, "")
    return f"{use.need}, but {name} is {what}" if name else f"{use.need}, but gets {what}"


def _remedy(items: Items) -> str | None:
    if "batch_sizes" in items.fields:
        return "unpack it with `pad_packed_sequence`, and pass on the first result"
    return None


def _symptom(use: Misplaced, items: Items) -> Symptom | None:
    """A comparison only gives a `bool`, and the errors name a named tuple by its class."""
    if use.event.name in ("eq", "ne"):
        return may_raise("tuple|return_types|bool", "type")
    is_unnamed = items.fields or use.event.name == "mul"  # `*` tries to repeat the tuple
    return raises("TypeError|AttributeError", "type") if is_unnamed else None


def _story(items: Items) -> tuple[Step, ...]:
    made, node = producer(items), items.node
    if made and made.layer:
        return (Step(made.layer.node, "this layer returns a tuple"),)
    if isinstance(node, ir.Display) and len(node.items) == 1:
        return (Step(node, "the comma makes a tuple"),)
    return (Step(node, "the tuple is made here"),) if node else ()


def _in_sequentials_not_run(trace: Trace) -> Iterator[Finding]:
    """One that is run gives its finding at the call, and one that is taken apart may be right."""
    uses = (f"{SEQUENTIAL}.{each}" for each in ("forward", "__getitem__", "__iter__"))
    used = {each.receiver for each in trace.find(*uses)}
    used.update(*(each.reached for each in trace.find(UNKNOWN_CALL)))
    for event in trace.find(SEQUENTIAL):
        owner, given = event.receiver, event["modules"]
        if owner in used or event.speculative or not (isinstance(given, Items) and given.exact):
            continue
        if isinstance(owner, Instance) and isinstance(owner.cls, Api):
            stock = [
                v if type(v) is Instance and type(v.cls) is Api else None for v in given.values
            ]
            for first, second in pairwise(stock):
                if first and second and first.class_name in _RETURN_PAIRS:
                    yield Finding(
                        first.node,
                        f"`{second.class_name}` needs a tensor, but gets the tuple that "
                        f"`{first.class_name}` returns",
                        event,
                        remedy="call the layers in a `forward` that passes on the first element",
                        symptom=raises_later("tuple", "type"),
                    )
