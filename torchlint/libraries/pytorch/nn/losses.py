"""Loss functions, and the modules that wrap them."""

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.shapes import (
    BATCH,
    SCALAR,
    UNKNOWN_SHAPE,
    Shape,
    differ,
    exceeds_one,
    same,
    unknown_dim,
)
from torchlint.domain.tensors import is_floating, is_integral
from torchlint.domain.values import NONE, Symbol, Value
from torchlint.libraries.pytorch import dtypes, shaping
from torchlint.libraries.pytorch.nn.checks import dtype_of
from torchlint.libraries.pytorch.nn.layer import F, State, as_buffers, layer
from torchlint.libraries.pytorch.nn.module import MODULE, initialise
from torchlint.libraries.pytorch.nn.sizes import apart
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.placement import ON_DEVICE
from torchlint.libraries.pytorch.results import derive, low_precision

LOSS_SHAPE = "loss shape"  # facts: the shape that the target is `expected` to have
TARGET_DTYPE = "target dtype"  # facts: the `expected` dtype
CLASS_WEIGHTS = "class weights"  # facts: `classes`, their number
UNSAFE_UNDER_AUTOCAST = "unsafe under autocast"

_LEGACY = "size_average=None, reduce=None, reduction='mean'"
_CLASSES = "weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean'"
_PAIR = "input:tensor, target:tensor"


def _reduced(call: Call, shape: Shape, dtype: str | None) -> Value:
    """`shape` is that of the losses before they are reduced."""
    reduction = call.text("reduction")
    if not call.is_none("reduce") or not call.is_none("size_average"):
        reduces = call.is_none("reduce") or call.flag("reduce")
        reduction = None if reduces is None else "mean" if reduces else "none"
    shape = UNKNOWN_SHAPE if reduction is None else shape if reduction == "none" else SCALAR
    return derive(call, shape, dtype if is_floating(dtype) else None)


def _is_crossed(made: Shape, target: Shape) -> bool:
    """Whether a layer's width lines up with the number of samples."""
    count = target.dims[0] if target.rank == 1 != made.rank else None
    if not isinstance(made.size(-1), int) or not isinstance(count, Symbol):
        return False
    return count.name == BATCH or count is made.size(-2)


def _has_classes_last(scores: Shape, target: Shape) -> bool:
    """Whether the target has the sizes of all but the last dimension of a sequence of scores."""
    if scores.open or len(scores.dims) < 3 or target.rank != len(scores.dims) - 1:
        return False
    is_aligned = all(map(same, scores.dims[1:-1], target.dims[1:]))
    length, classes = scores.dims[1], scores.dims[-1]
    is_counted = isinstance(classes, int) or bool(classes.name)  # a layer's width, that is
    return is_aligned and is_counted and not same(length, classes)


def _cannot_match(made: Shape, target: Shape) -> bool:
    """Whether two shapes differ, in rank or in a size."""
    for one, other in ((made, target), (target, made)):
        if not one.open and len(other.dims) > len(one.dims):
            return True
    return _is_crossed(made, target) or any(map(apart, reversed(made.dims), reversed(target.dims)))


def _without_classes(scores: Shape) -> Shape:
    if scores.open:
        return UNKNOWN_SHAPE
    return scores.spliced(1, 2) if len(scores.dims) > 1 else SCALAR


def _classification(call: Call) -> Value:
    scores, target = tensor(call), tensor(call, "target")
    if is_integral(scores.dtype) and is_integral(target.dtype):
        call.fail(dtypes.NEEDS_FLOATS, "input", dtype=scores.dtype)
    if is_integral(scores.dtype):  # the operands are swapped, which is another fault
        return _unchecked(call)
    expected, dtype = _without_classes(scores.shape), target.dtype
    are_indices = call.event.name == "nll_loss" or _cannot_match(scores.shape, target.shape)
    if scores.shape.open and len(target.shape.dims) > 1:  # of any rank, both end alike
        last = scores.shape.size(-1)
        if last and apart(last, target.shape.size(-1)):
            call.fail_on_sizes(LOSS_SHAPE, "target", expected=Shape((unknown_dim(),)))
    is_one_hot = scores.shape.rank == target.shape.rank == 2 and exceeds_one(target.shape.size(1))
    if not are_indices and is_integral(dtype) and is_one_hot:
        call.fail(TARGET_DTYPE, "target", expected=scores.dtype or "float32")
    if are_indices or is_integral(dtype):
        is_last = _has_classes_last(scores.shape, target.shape)
        is_lone = scores.shape.rank == 1 and target.shape.dims == (1,)  # some versions take it
        if is_last or (not is_lone and _cannot_match(expected, target.shape)):
            call.fail_on_sizes(LOSS_SHAPE, "target", expected=expected)
        if dtype not in (None, "int64", "uint8"):
            call.fail(TARGET_DTYPE, "target", expected="int64")
        if (weights := dtype_of(call["weight"])) and scores.dtype == "float32" != weights:
            call.fail(TARGET_DTYPE, "weight", expected="float32")
    classes = scores.shape.size(1) if scores.shape.rank != 1 else scores.shape.dims[0]
    if apart(classes, shaping.shape_of(call["weight"]).size(0)):
        call.fail_on_sizes(CLASS_WEIGHTS, "weight", classes=classes)
    is_promoted = not is_integral(dtype) and dtype != scores.dtype and not are_indices
    is_plain = not is_promoted or dtype is None
    return _reduced(call, expected, scores.dtype if is_plain and call.is_none("weight") else None)


def _binary(call: Call) -> Value:
    made, target = tensor(call), tensor(call, "target")
    is_strict = call.event.name == "binary_cross_entropy"
    if is_strict and low_precision(call) and made.device in ON_DEVICE:
        call.fail_on_gpu(UNSAFE_UNDER_AUTOCAST, "input")
    # A layer with one output is taken to be given batches.
    is_column = made.shape == Shape((1,), open=True) and target.shape.rank == 1
    if _cannot_match(made.shape, target.shape) or (is_column and target.shape.dims != (1,)):
        call.fail_on_sizes(LOSS_SHAPE, "target", expected=made.shape)
    classes, weights = made.shape.size(-1), shaping.shape_of(call.get("pos_weight")).size(-1)
    if differ(classes, weights) and weights != 1:
        call.fail_on_sizes(CLASS_WEIGHTS, "pos_weight", classes=classes)
    if is_integral(target.dtype) and not is_integral(made.dtype):
        call.fail(TARGET_DTYPE, "target", expected=made.dtype or "float32")
    if is_strict and {made.dtype, target.dtype} == {"float32", "float64"}:
        call.fail(TARGET_DTYPE, "target", expected=made.dtype)
    shape = target.shape if made.shape.open and not target.shape.open else made.shape
    return _reduced(call, shape, made.dtype if made.dtype == target.dtype or is_strict else None)


def _pointwise(call: Call) -> Value:
    made, target = tensor(call).shape, tensor(call, "target").shape
    pairs = zip(reversed(made.dims), reversed(target.dims), strict=False)
    clash = any(differ(one, other) and 1 not in (one, other) for one, other in pairs)
    if clash or (_is_crossed(made, target) and made.size(-1) != 1):
        call.fail_on_sizes(LOSS_SHAPE, "target", expected=made)
    dtype = dtypes.promote(call, (call["input"], call["target"]))
    if call.event.name == "huber_loss" and dtype != tensor(call).dtype:
        dtype = None
    return _reduced(call, shaping.broadcast(call, made, target), dtype)


def _unchecked(call: Call) -> Value:
    return _reduced(call, UNKNOWN_SHAPE, None)


def _state(call: Call) -> State:
    names = [each for each in ("weight", "pos_weight") if call.get(each) != NONE]
    return as_buffers(**{each: call[each] for each in names}) if names else {}


def _loss(name: str, function: str, settings: str, transfer: Transfer, inputs: str = _PAIR) -> str:
    marked = settings.replace("weight=None", "weight:tensor=None")
    tensor_row(f"F.{function}", f"{inputs}, {marked}")(transfer)
    layer(name, settings, f"{F}.{function}", _state, _LOSS)
    return f"{F}.{function}"


_LOSS, _WEIGHTED = "torch.nn._Loss", "torch.nn._WeightedLoss"
_TRIPLET = "anchor:tensor, positive:tensor, negative:tensor"
_RANKED = "input1:tensor, input2:tensor, target:tensor"

CLASS_LOSSES = (
    _loss("CrossEntropyLoss", "cross_entropy", f"{_CLASSES}, label_smoothing=0.0", _classification),
    _loss("NLLLoss", "nll_loss", _CLASSES, _classification),
)
POINTWISE_LOSSES = (
    _loss("MSELoss", "mse_loss", _LEGACY, _pointwise),
    _loss("L1Loss", "l1_loss", _LEGACY, _pointwise),
    _loss("SmoothL1Loss", "smooth_l1_loss", f"{_LEGACY}, beta=1.0", _pointwise),
    _loss("HuberLoss", "huber_loss", "reduction='mean', delta=1.0", _pointwise),
)
# Those that take an `input` and a `target`.
LOSSES = (
    *CLASS_LOSSES,
    *POINTWISE_LOSSES,
    _loss("BCELoss", "binary_cross_entropy", f"weight=None, {_LEGACY}", _binary),
    _loss(
        "BCEWithLogitsLoss",
        "binary_cross_entropy_with_logits",
        f"weight=None, {_LEGACY}, pos_weight=None",
        _binary,
    ),
    _loss("KLDivLoss", "kl_div", f"{_LEGACY}, log_target=False", _unchecked),
    _loss(
        "PoissonNLLLoss",
        "poisson_nll_loss",
        "log_input=True, full=False, size_average=None, eps=1e-08, reduce=None, reduction='mean'",
        _unchecked,
    ),
    _loss(
        "GaussianNLLLoss",
        "gaussian_nll_loss",
        "full=False, eps=1e-06, reduction='mean'",
        _unchecked,
        f"{_PAIR}, var:operand",
    ),
    _loss("HingeEmbeddingLoss", "hinge_embedding_loss", f"margin=1.0, {_LEGACY}", _unchecked),
    _loss("SoftMarginLoss", "soft_margin_loss", _LEGACY, _unchecked),
    _loss(
        "MultiMarginLoss",
        "multi_margin_loss",
        f"p=1, margin=1.0, weight=None, {_LEGACY}",
        _unchecked,
    ),
    _loss("MultiLabelMarginLoss", "multilabel_margin_loss", _LEGACY, _unchecked),
    _loss(
        "MultiLabelSoftMarginLoss",
        "multilabel_soft_margin_loss",
        f"weight=None, {_LEGACY}",
        _unchecked,
    ),
)
_loss(
    "CosineEmbeddingLoss",
    "cosine_embedding_loss",
    f"margin=0.0, {_LEGACY}",
    _unchecked,
    _RANKED,
)
_loss("MarginRankingLoss", "margin_ranking_loss", f"margin=0.0, {_LEGACY}", _unchecked, _RANKED)
_loss(
    "TripletMarginLoss",
    "triplet_margin_loss",
    f"margin=1.0, p=2.0, eps=1e-06, swap=False, {_LEGACY}",
    _unchecked,
    _TRIPLET,
)
_loss(
    "TripletMarginWithDistanceLoss",
    "triplet_margin_with_distance_loss",
    "*, distance_function=None, margin=1.0, swap=False, reduction='mean'",
    _unchecked,
    _TRIPLET,
)
_loss(
    "CTCLoss",
    "ctc_loss",
    "blank=0, reduction='mean', zero_infinity=False",
    _unchecked,
    "log_probs:tensor, targets:index, input_lengths, target_lengths",
)


def _base(call: Call) -> Value:
    initialise(call)
    for name, value in _state(call).items():
        call.store.write(call.owner, name, value)
    return call.keep()


LIBRARY.add_class(_LOSS, _LEGACY, _base, MODULE)
LIBRARY.add_class(_WEIGHTED, f"weight=None, {_LEGACY}", _base, _LOSS)
