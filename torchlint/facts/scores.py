"""What the numbers in a tensor mean to a loss: logits, probabilities, or their logarithms."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.tensors import Tensor, is_integral, presumed
from torchlint.domain.values import NONE, Value, as_number
from torchlint.facts.graph import is_opaque
from torchlint.facts.provenance import KEEPS_VALUES, origin, produced_by, roots, upstream

_F = "torch.nn.functional"
CROSS_ENTROPY, NLL, KL = f"{_F}.cross_entropy", f"{_F}.nll_loss", f"{_F}.kl_div"
BCE, BCE_WITH_LOGITS = f"{_F}.binary_cross_entropy", f"{_F}.binary_cross_entropy_with_logits"
CTC = f"{_F}.ctc_loss"
SOFTMAX, LOG_SOFTMAX, SIGMOID = "torch.softmax", "torch.log_softmax", "torch.sigmoid"

# Operations that leave the meaning as it is.
KEEPS_SCALE = KEEPS_VALUES | {
    "dropout", "dropout2d", "detach", "data", "interpolate", "masked_select", "index_select",
    "movedim", "rearrange", "Variable", "narrow",
}  # fmt: skip
_AFFINE = frozenset(
    {"linear", "bilinear", "batch_norm"}
    | {f"{kind}{rank}d" for kind in ("conv", "conv_transpose") for rank in "123"}
)
_UNBOUNDED = frozenset({"relu", "leaky_relu", "gelu", "elu", "silu", "tanh"})
_ONE_HOT = (f"{_F}.one_hot", "torch.eye")
_EPSILON = 1e-3
_MAX_DEPTH = 3
_ASYMMETRIC = (CROSS_ENTROPY, NLL, BCE, BCE_WITH_LOGITS)


class Scale(Enum):
    LOGITS = "raw scores"
    PROBABILITIES = "probabilities"
    LOG_PROBABILITIES = "log-probabilities"


class Scores(NamedTuple):
    scale: Scale
    source: Event  # the activation, or the layer that has none after it


def scores_in(value: Value, depth: int = _MAX_DEPTH) -> Scores | None:
    """What a value is on every path, where that can be told."""
    found = [_scores_from(origin(each), depth) for each in roots(value, KEEPS_SCALE)]
    kinds = {each and (each.scale, each.scale is Scale.LOGITS or each.source.op) for each in found}
    return found[0] if len(kinds) == 1 else None


def _scores_from(event: Event | None, depth: int) -> Scores | None:
    if event is None or event.fault:
        return None
    if event.op in (SOFTMAX, SIGMOID):
        return Scores(Scale.PROBABILITIES, event)
    if event.op == LOG_SOFTMAX:
        return Scores(Scale.LOG_PROBABILITIES, event)
    if event.name in _AFFINE and event.layer:
        return Scores(Scale.LOGITS, event)
    if event.name in _UNBOUNDED:
        inner = roots(event.receiver, KEEPS_SCALE)
        is_affine = all((made := origin(each)) and made.name in _AFFINE for each in inner)
        return Scores(Scale.LOGITS, event) if is_affine else None
    return _derived_probabilities(event, depth - 1) if depth else None


def _derived_probabilities(event: Event, depth: int) -> Scores | None:
    """Probabilities that are clamped, nudged, joined or averaged are probabilities still."""
    if event.name == "exp" and produced_by(event.receiver, [LOG_SOFTMAX], KEEPS_SCALE):
        return Scores(Scale.PROBABILITIES, event)
    found = [scores_in(each, depth) for each in _averaged(event)]
    return found[0] if found and all(e and e.scale is Scale.PROBABILITIES for e in found) else None


def _averaged(event: Event) -> Sequence[Value]:
    """The operands that each element of the result is, or lies between."""
    number = as_number(event.args.get("other", NONE))
    if event.name in ("clamp", "clamp_min", "mean"):
        return [event.receiver]
    if event.name in ("matmul", "mm", "bmm") and len(event.inputs) == 2:  # votes for classes
        weights, labels = event.inputs
        return [weights] if produced_by(labels, _ONE_HOT, KEEPS_SCALE) else []
    if event.name in ("cat", "stack"):
        return event.inputs
    if event.name == "add" and number is not None and 0 <= number < _EPSILON:
        return [event.receiver]
    total = origin(event.receiver) if event.name == "div" and number == 2 else None
    return total.inputs if total and total.name == "add" else []


def _is_prediction(value: Value) -> bool:
    made = [origin(each) for each in roots(value, KEEPS_SCALE)]
    return bool(scores_in(value)) or all(each and is_opaque(each) for each in made)


def _is_data(value: Value) -> bool:
    """Known not to come from any model."""
    like = presumed(value)
    if like is None or like.requires_grad is not False:
        return False
    return is_integral(like.dtype) or not any(
        (isinstance(each, Tensor) and each.is_parameter)
        or ((made := origin(each)) and (made.layer or made.name == "__call__"))
        or (made and is_opaque(made) and not presumed(each))
        for each in upstream(value)
    )


def are_swapped(loss: Event) -> bool:
    """Whether a loss that tells the two apart has the labels first and the prediction second."""
    if loss.op not in _ASYMMETRIC or not _is_prediction(loss["target"]):
        return False
    made = (origin(each) for each in roots(loss["target"], KEEPS_SCALE))
    if any(each and each.op == UNKNOWN_CALL for each in made):  # it may be no model at all
        return is_integral(getattr(loss["input"], "dtype", None))
    return _is_data(loss["input"]) and not _is_data(loss["target"])
