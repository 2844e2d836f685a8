"""Attention, and the Transformer layers and stacks."""

from functools import partial

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape, same, unknown_dim
from torchlint.domain.tensors import presumed
from torchlint.domain.values import FALSE, NONE, Api, Items, Symbol, Value
from torchlint.libraries.pytorch import dtypes
from torchlint.libraries.pytorch.nn.checks import dtype_of, expect_batch, expect_dtype, expect_size
from torchlint.libraries.pytorch.nn.layer import (
    FACTORY,
    State,
    child,
    composite,
    layer,
    optional,
    parameter,
    private,
    weights_of,
)
from torchlint.libraries.pytorch.nn.sizes import (
    apart,
    as_size,
    require_divisible,
    scaled,
    size,
    with_tail,
)
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.ops.factories import fresh
from torchlint.libraries.pytorch.results import derive
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.libraries.stdlib.exact import MAX_ITEMS

MASK_SHAPE = "mask shape"  # facts: the `expected` shape
MASK_DTYPE = "mask dtype"
HEADS_DIFFER = "heads differ"  # facts: the `heads` of the query, and the `groups` of the key
BATCHES_DIFFER = "batches differ"  # between the fault's parameter and the `other` one

_LAYER = (
    "d_model, nhead, dim_feedforward=2048, dropout=0.1, activation='relu', layer_norm_eps=1e-05, "
    f"batch_first=False, norm_first=False, bias=True, {FACTORY}"
)
_SHARED = ("d_model", "nhead", "batch_first", "dropout")
_SETTINGS = f"*, {', '.join(_SHARED)}, training"


def _masks(*names: str) -> str:
    return ", ".join(f"{each}:tensor=None" for each in names)


def _layout(call: Call, shape: Shape) -> tuple[Dim | None, Dim | None]:
    """The batch size and the length of a batch of sequences, as the layer reads it."""
    batch_first = call.flag("batch_first")
    if shape.rank != 3 or batch_first is None:
        return None, None
    return shape.dims[not batch_first], shape.dims[batch_first]


def _check_mask(call: Call, name: str, *sizes: Dim | None) -> None:
    mask = presumed(call[name])
    if mask is None:
        return
    if mask.dtype is not None and "int" in mask.dtype:
        call.fail(MASK_DTYPE, name)
    is_too_deep = len(mask.shape.dims) > (2 if "padding" in name else 3)
    if is_too_deep or (mask.shape.rank == 2 and any(map(apart, mask.shape.dims, sizes))):
        expected = Shape(tuple(each or unknown_dim() for each in sizes))
        call.fail_on_sizes(MASK_SHAPE, name, expected=expected)


def _check_pair(call: Call, queries: str, keys: str, mask: str, padding_mask: str) -> None:
    batch, length = _layout(call, shape_of(call[queries]))
    key_batch, key_length = _layout(call, shape_of(call[keys]))
    if apart(batch, key_batch):
        call.fail_on_sizes(BATCHES_DIFFER, keys, other=queries)
    _check_mask(call, mask, length, key_length)
    _check_mask(call, padding_mask, key_batch, key_length)


def _embedded(call: Call, name: str, setting: str) -> Shape:
    shape, width = expect_batch(call, 3, name), as_size(call[setting])
    expect_size(call, shape, -1, width, setting, name)
    expect_dtype(call, weights_of(call), name)
    return shape if isinstance(shape.dims[-1], int) else with_tail(shape, width)


def _attend(call: Call) -> Value:
    shape = _embedded(call, "query", "embed_dim")
    for name, setting in (("key", "kdim"), ("value", "vdim")):
        _embedded(call, name, "embed_dim" if call[setting] is call["embed_dim"] else setting)
    _check_pair(call, "query", "key", "attn_mask", "key_padding_mask")
    dtype, has_weights = dtype_of(call["query"]), call.flag("need_weights")
    weights: Value = NONE if has_weights is False else call.unknown()
    if has_weights:
        batch, length = _layout(call, shape)
        is_plain = batch and length and call.flag("average_attn_weights")
        dims = (batch or unknown_dim(), length or unknown_dim(), unknown_dim())
        weights = derive(call, Shape(dims) if is_plain else UNKNOWN_SHAPE, dtype)
    return Items((derive(call, shape, dtype), weights), node=call.node)


def _attention_state(call: Call) -> State:
    width = size(call, "embed_dim")
    require_divisible(call, "embed_dim", "num_heads")
    state: dict[str, Value] = {
        each: call["embed_dim"] for each in ("kdim", "vdim") if call.is_none(each)
    }
    taken = {
        "q": width,
        **{each[0]: as_size(state.get(each, call[each])) for each in ("kdim", "vdim")},
    }
    if all(same(each, width) for each in taken.values()):
        state["in_proj_weight"] = parameter(call, scaled(width, 3), width)
    else:
        state |= {f"{key}_proj_weight": parameter(call, width, each) for key, each in taken.items()}
    state["in_proj_bias"] = optional(call, "bias", scaled(width, 3))
    state |= {name: optional(call, "add_bias_kv", 1, 1, width) for name in ("bias_k", "bias_v")}
    return state | {
        "out_proj": child(call, "Linear", call["embed_dim"], call["embed_dim"], call["bias"])
    }


def _encode(call: Call, mask: str) -> Value:
    if call.is_none("d_model"):
        return derive(call)
    shape = _embedded(call, "src", "d_model")
    _check_pair(call, "src", "src", mask, "src_key_padding_mask")
    return derive(call, shape, dtype_of(call["src"]))


def _decode(call: Call, memory: str) -> Value:
    if call.is_none("d_model"):
        return derive(call)
    _embedded(call, memory, "d_model")
    shape = _embedded(call, "tgt", "d_model")
    if memory == "src":
        _check_pair(call, "src", "src", "src_mask", "src_key_padding_mask")
    _check_pair(call, "tgt", "tgt", "tgt_mask", "tgt_key_padding_mask")
    _check_pair(call, "tgt", memory, "memory_mask", "memory_key_padding_mask")
    return derive(call, shape, dtype_of(call["tgt"]))


def _layer_state(call: Call, attending: tuple[str, ...]) -> State:
    size(call, "d_model")
    require_divisible(call, "d_model", "nhead")
    width, hidden, bias = call["d_model"], call["dim_feedforward"], call["bias"]
    state = {
        name: child(
            call,
            "MultiheadAttention",
            width,
            call["nhead"],
            call["dropout"],
            bias,
            batch_first=call["batch_first"],
        )
        for name in attending
    }
    state["linear1"] = child(call, "Linear", width, hidden, bias)
    state["dropout"] = call.instance("torch.nn.Dropout", p=call["dropout"], inplace=FALSE)
    state["linear2"] = child(call, "Linear", hidden, width, bias)
    norms = (f"norm{number + 1}" for number in range(len(attending) + 1))
    state |= {name: child(call, "LayerNorm", width, bias=bias) for name in norms}
    for number in range(len(attending) + 1):
        state[f"dropout{number + 1}"] = call.instance(
            "torch.nn.Dropout", p=call["dropout"], inplace=FALSE
        )
    return {**state, private("dropout"): call["dropout"]}


def _transformer_state(call: Call) -> State:
    is_stock = all(call.is_none(f"custom_{each}") for each in ("encoder", "decoder"))
    size(call, "d_model")
    require_divisible(call, "d_model", "nhead")
    state: dict[str, Value] = (
        {"d_model": call["d_model"]} if is_stock else {private("d_model"): NONE}
    )
    for name in ("encoder", "decoder"):
        state[name], kind = call[f"custom_{name}"], f"Transformer{name.title()}"
        if state[name] == NONE:
            settings = {
                key: call[key] for key in (*_SHARED, "dim_feedforward", "activation", "bias")
            }
            block, norm = (
                child(call, f"{kind}Layer", **settings),
                child(call, "LayerNorm", call["d_model"], bias=call["bias"]),
            )
            state[name] = call.invoke(f"torch.nn.{kind}", block, call[f"num_{name}_layers"], norm)
    return state


def _stack_state(call: Call, argument: str, stock: str) -> State:
    """The stack holds copies of the layer. Unless sizes are asked for, one stands for all."""
    template, count = call[argument], call.integer("num_layers")
    is_listed = count is not None and call.store.is_exact and count <= MAX_ITEMS
    copies = tuple(
        call.invoke("copy.deepcopy", template) for _ in range((count or 0) if is_listed else 1)
    )
    for each in copies:
        if isinstance(each, Symbol):
            each.kind = "module"
    layers = call.invoke("torch.nn.ModuleList", Items(copies, is_listed, count))
    state = {"layers": layers, private("d_model"): NONE, "norm": call["norm"]}
    if isinstance(template, Instance) and template.cls == Api(f"torch.nn.{stock}"):
        state |= {private(each): template.slots.get(private(each), NONE) for each in _SHARED}
    return state


@tensor_row(
    "F.scaled_dot_product_attention",
    "query:tensor, key:tensor, value:tensor, attn_mask:tensor=None, dropout_p=0.0, "
    "is_causal=False, *, scale=None, enable_gqa=False",
)
def _scaled_dot_product(call: Call) -> Value:
    query, key, value = (tensor(call, each).shape for each in ("query", "key", "value"))
    expect_size(call, key, -1, query.size(-1), "query", "key")
    if dtype_of(call["attn_mask"]) in ("int64", "int32", "uint8"):
        call.fail(MASK_DTYPE, "attn_mask")
    heads, groups = query.size(-3), key.size(-3)
    if isinstance(heads, int) and isinstance(groups, int) and 1 not in (heads, groups) and groups:
        is_grouped = call.flag("enable_gqa")
        if heads != groups if is_grouped is False else heads % groups:
            call.fail_on_sizes(HEADS_DIFFER, "key", heads=heads, groups=groups)
    if query.rank != key.rank or query.rank != value.rank or query.open:
        query = Shape(query.dims[-2:], open=True)
    leading = (unknown_dim() if each == 1 else each for each in query.dims[:-2])  # may broadcast
    shape = Shape((*leading, *query.dims[-2:]), query.open)
    return derive(call, with_tail(shape, value.size(-1) or unknown_dim()), dtype_of(call["query"]))


@LIBRARY.row("torch.nn.Transformer.generate_square_subsequent_mask", f"sz, {FACTORY}")
def _causal_mask(call: Call) -> Value:
    side = as_size(call["sz"])
    return fresh(call, Shape((side, side)), dtypes.default_float(call))


layer(
    "MultiheadAttention",
    "embed_dim, num_heads, dropout=0.0, bias=True, add_bias_kv=False, add_zero_attn=False, "
    f"kdim=None, vdim=None, batch_first=False, {FACTORY}",
    composite(
        "MultiheadAttention",
        f"query:tensor, key:tensor, value:tensor, {_masks('key_padding_mask')}, need_weights=True, "
        f"{_masks('attn_mask')}, average_attn_weights=True, is_causal=False, "
        "*, embed_dim, kdim, vdim, batch_first, dropout, training",
        _attend,
    ),
    _attention_state,
)
_TARGET = _masks("tgt_mask", "memory_mask")
_PADDING = _masks("tgt_key_padding_mask", "memory_key_padding_mask")
_DECODING = f"tgt:tensor, memory:tensor, {_TARGET}, {_PADDING}"
for _name, _signature, _build, _inputs, _transfer in (
    (
        "TransformerEncoderLayer",
        _LAYER,
        partial(_layer_state, attending=("self_attn",)),
        f"src:tensor, {_masks('src_mask', 'src_key_padding_mask')}",
        partial(_encode, mask="src_mask"),
    ),
    (
        "TransformerEncoder",
        "encoder_layer, num_layers, norm=None, enable_nested_tensor=True, mask_check=True",
        partial(_stack_state, argument="encoder_layer", stock="TransformerEncoderLayer"),
        f"src:tensor, {_masks('mask', 'src_key_padding_mask')}",
        partial(_encode, mask="mask"),
    ),
    (
        "TransformerDecoderLayer",
        _LAYER,
        partial(_layer_state, attending=("self_attn", "multihead_attn")),
        _DECODING,
        partial(_decode, memory="memory"),
    ),
    (
        "TransformerDecoder",
        "decoder_layer, num_layers, norm=None",
        partial(_stack_state, argument="decoder_layer", stock="TransformerDecoderLayer"),
        _DECODING,
        partial(_decode, memory="memory"),
    ),
    (
        "Transformer",
        "d_model=512, nhead=8, num_encoder_layers=6, num_decoder_layers=6, dim_feedforward=2048, "
        "dropout=0.1, activation='relu', custom_encoder=None, custom_decoder=None, "
        f"layer_norm_eps=1e-05, batch_first=False, norm_first=False, bias=True, {FACTORY}",
        _transformer_state,
        f"src:tensor, tgt:tensor, {_masks('src_mask')}, {_TARGET}, "
        f"{_masks('src_key_padding_mask')}, {_PADDING}",
        partial(_decode, memory="src"),
    ),
):
    _forward = composite(_name, f"{_inputs}, {_SETTINGS}", _transfer)
    layer(_name, _signature, _forward, _build, keeps_arguments=False)

ATTENDING = tuple(
    f"torch.nn.{each}.forward"
    for each in (
        *("MultiheadAttention", "Transformer", "TransformerEncoder", "TransformerDecoder"),
        *("TransformerEncoderLayer", "TransformerDecoderLayer"),
    )
)
