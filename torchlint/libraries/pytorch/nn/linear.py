"""Layers that work on the last dimension: linear maps and embeddings."""

from torchlint.domain.library import LIBRARY, Call, Row
from torchlint.domain.objects import Arguments, Passed
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape, dim_value, unknown_dim
from torchlint.domain.values import Api, Value
from torchlint.libraries.pytorch.nn.checks import (
    dtype_of,
    expect_dtype,
    expect_indices,
    expect_size,
)
from torchlint.libraries.pytorch.nn.layer import (
    FACTORY,
    F,
    State,
    composite,
    layer,
    optional,
    parameter,
)
from torchlint.libraries.pytorch.nn.sizes import size, with_tail
from torchlint.libraries.pytorch.operands import likeness, tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.results import derive
from torchlint.libraries.pytorch.shaping import shape_of

_LOOKUP = "max_norm=None, norm_type=2.0, scale_grad_by_freq=False"


@tensor_row("F.linear", "input:tensor, weight:tensor, bias:tensor=None")
def _linear(call: Call) -> Value:
    shape, weight = tensor(call).shape, tensor(call, "weight")
    expect_size(call, shape, -1, weight.shape.size(-1), "in_features")
    dtype = expect_dtype(call, weight)
    if weight.shape.rank == 2 or call.event.layer:
        return derive(
            call, with_tail(shape, weight.shape.size(0) or unknown_dim()), dtype, order=()
        )
    return derive(call, UNKNOWN_SHAPE, dtype)


@tensor_row("F.bilinear", "input1:tensor, input2:tensor, weight:tensor, bias:tensor=None")
def _bilinear(call: Call) -> Value:
    weight = tensor(call, "weight")
    for axis, name in enumerate(("input1", "input2"), 1):
        expect_size(
            call, shape_of(call[name]), -1, weight.shape.size(axis), f"in{axis}_features", name
        )
    shape = with_tail(shape_of(call["input1"]), weight.shape.size(0) or unknown_dim())
    return derive(call, shape, expect_dtype(call, weight, "input1"))


def _affine(call: Call, *features: Dim) -> State:
    out = size(call, "out_features")
    return {"weight": parameter(call, out, *features), "bias": optional(call, "bias", out)}


@tensor_row(
    "F.embedding", f"input:tensor, weight:tensor, padding_idx=None, {_LOOKUP}, sparse=False"
)
def _embedding(call: Call) -> Value:
    expect_indices(call)
    shape, weight = tensor(call).shape, tensor(call, "weight")
    width = weight.shape.size(-1) or unknown_dim()
    return derive(call, Shape((*shape.dims, width), shape.open), weight.dtype, order=())


def _embedding_bag(call: Call) -> Value:
    expect_indices(call)
    weight, shape = tensor(call, "weight"), tensor(call).shape
    bags = shape.dims[0] if shape.rank == 2 else unknown_dim()
    return derive(call, Shape((bags, weight.shape.size(-1) or unknown_dim())), weight.dtype)


def _table(call: Call) -> State:
    weight = parameter(call, size(call, "num_embeddings"), size(call, "embedding_dim"))
    if "_weight" in call.event.given and not call.is_none("_weight"):
        given = likeness(call["_weight"], weight.identity)
        weight.dtype, weight.device = dtype_of(given), given.device
    if "_freeze" in call.event.given:
        is_frozen = call.flag("_freeze")
        weight.requires_grad = None if is_frozen is None else not is_frozen
    return {"weight": weight}


@LIBRARY.row("torch.nn.Embedding.from_pretrained", "embeddings, freeze=True")
def _from_pretrained(call: Call) -> Value:
    table = call["embeddings"]
    rows, width = (dim_value(shape_of(table).size(axis) or unknown_dim()) for axis in (-2, -1))
    keywords = {"_weight": Passed(table), "_freeze": Passed(call["freeze"])}
    arguments = Arguments([Passed(rows), Passed(width)], keywords)
    return call.host.call(Api("torch.nn.Embedding"), arguments, call.node)


_OUT = f"out_features, bias=True, {FACTORY}"
layer("Linear", f"in_features, {_OUT}", f"{F}.linear", lambda c: _affine(c, size(c, "in_features")))
layer("LazyLinear", _OUT, f"{F}.linear", lambda c: _affine(c, unknown_dim()), "torch.nn.Linear")
layer(
    "Bilinear",
    f"in1_features, in2_features, {_OUT}",
    f"{F}.bilinear",
    lambda call: _affine(call, size(call, "in1_features"), size(call, "in2_features")),
)
layer("Identity", "", Row("torch.nn.Identity.forward", "input", lambda call: call["input"]))
layer(
    "Embedding",
    f"num_embeddings, embedding_dim, padding_idx=None, {_LOOKUP}, sparse=False, _weight=None, "
    f"_freeze=False, {FACTORY}",
    f"{F}.embedding",
    _table,
)
tensor_row("F.embedding_bag", "input:tensor, weight:tensor, offsets:tensor=None")(_embedding_bag)
layer(
    "EmbeddingBag",
    f"num_embeddings, embedding_dim, {_LOOKUP}, mode='mean', sparse=False, _weight=None, "
    f"include_last_offset=False, padding_idx=None, {FACTORY}",
    composite(
        "EmbeddingBag", "input:tensor, offsets:tensor=None, *, weight:tensor", _embedding_bag
    ),
    _table,
)
