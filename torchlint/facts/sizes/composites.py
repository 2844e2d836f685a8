"""How many numbers autograd keeps inside the layers that run several operations at once."""

import math

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import FALSE, TRUE, Api, Const, Value, as_int, as_number
from torchlint.facts.objects import setting_of
from torchlint.libraries.pytorch.nn.layer import private
from torchlint.libraries.pytorch.nn.module import modules

_STEPS = {"RNN": 2, "GRU": 7, "LSTM": 7}  # for each hidden unit, at each step of each layer


def kept_inside(layer: Instance, event: Event, shapes: list[list[int]]) -> int | None:
    """Apart from the layer's first input. None where a setting is not known."""
    kind = next(each.name for each in layer.lineage if isinstance(each, Api)).rpartition(".")[2]
    tokens = math.prod(shapes[0][:-1])
    if kind.removesuffix("Cell") in _STEPS:
        hidden = as_int(event["hidden_size"])
        layers = as_int(event.args.get("num_layers", Const(1)))
        directions = 1 + (event.args.get("bidirectional") == TRUE)
        if not hidden or not layers:
            return None
        inner_outputs = layers - 1
        per_unit = layers * _STEPS[kind.removesuffix("Cell")] + inner_outputs
        return tokens * hidden * directions * per_unit
    if kind == "MultiheadAttention":
        return _attention(layer, shapes[0], shapes[-1], event["need_weights"] != FALSE)
    blocks = [
        each for each in modules(layer) if isinstance(each, Instance) and "linear1" in each.slots
    ]
    counts = [_block(each, shapes[0], shapes[-1]) for each in blocks]
    return (
        sum(filter(None, counts))
        if blocks and None not in counts and kind != "Transformer"
        else None
    )


def _attention(
    layer: Value, queries: list[int], keys: list[int], needs_weights: bool
) -> int | None:
    heads, rate = as_int(setting_of(layer, "num_heads")), as_number(setting_of(layer, "dropout"))
    if heads is None or rate is None:
        return None
    length = keys[int(len(keys) == 3 and setting_of(layer, "batch_first") == TRUE)]
    scores = heads * math.prod(queries[:-1]) * length
    own, other = math.prod(queries), math.prod(keys)
    return 3 * own + 2 * other + scores * (3 if rate else int(needs_weights))


def _block(layer: Instance, shape: list[int], memory: list[int]) -> int | None:
    hidden = as_int(setting_of(layer.slots["linear1"], "out_features"))
    rate = as_number(setting_of(layer.slots["dropout"], "p"))
    attending = {"self_attn": shape, "multihead_attn": memory}
    parts = [
        _attention(layer.slots[k], shape, v, False)
        for k, v in attending.items()
        if k in layer.slots
    ]
    if hidden is None or rate is None or None in parts:
        return None
    own, wide = math.prod(shape), math.prod(shape[:-1]) * hidden
    is_relu = layer.slots.get(private("activation")) == Const("relu")
    masks = (len(parts) + 1) * own + wide if rate else 0
    return (
        sum(filter(None, parts))
        + (len(parts) + 2) * own
        + wide * (1 + (bool(rate) or not is_relu))
        + masks
    )
