"""Which tensors autograd keeps for the backward pass. An unlisted operation claims none."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import Value

_RESULT_NAMES = """
    relu sigmoid tanh exp exp2 expm1 sqrt rsqrt reciprocal tan softmax log_softmax logsumexp norm
    vector_norm std prod amax amin inverse det
"""
_INPUT_NAMES = """
    log log2 log10 log1p sin cos sinh cosh asin acos atan erf abs square pow clamp gelu silu mish
    softplus logsigmoid hardswish hardsigmoid hardtanh relu6 leaky_relu elu selu celu prelu glu
    logsumexp norm vector_norm var std prod amax amin det batch_norm layer_norm group_norm
    max_pool2d max_pool3d avg_pool2d avg_pool3d
"""
_LOSS_NAMES = """
    mse_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits
"""
LOSSES = frozenset(_LOSS_NAMES.split())  # these keep their input and their target
SAVES_RESULT = frozenset(_RESULT_NAMES.split())
SAVES_INPUT = frozenset(_INPUT_NAMES.split())
# In place, these keep their result instead of their input.
SAVES_RESULT_IN_PLACE = frozenset({"leaky_relu", "elu", "selu", "celu"})
CONVOLUTIONS = frozenset(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in "123")
# Each of the first two operands is kept for the gradient of the other.
PRODUCTS = frozenset({"mul", "matmul", "mm", "bmm", "mv", "dot", "linear"})
_NORMS = frozenset({"batch_norm", "layer_norm", "group_norm"})
_SAVING = SAVES_RESULT | SAVES_INPUT | LOSSES | CONVOLUTIONS | PRODUCTS | {"div"}


def saved_by(event: Event, result: Tensor, *, autocast: bool) -> tuple[Tensor, ...]:
    """Under `autocast`, a product keeps the cast copies of its operands."""
    name = event.name
    if name not in _SAVING:
        return ()
    first, second = [*event.args.values(), result, result][:2]
    kept: list[Value] = []
    if name in SAVES_RESULT:
        kept.append(result)
    if name in SAVES_INPUT:
        kept.append(first)
    if name in _NORMS and "weight" in event.args:
        kept.append(event["weight"])
    if name in LOSSES:
        kept += (first, second)
    if name == "div":
        kept += [second, first] if _needs_grad(second) else [second]
    elif autocast and name != "mul":
        return _tensors(kept if name in ("relu", "sigmoid", "tanh") else [])
    elif name in CONVOLUTIONS:
        kept += (first, second)
    elif name in PRODUCTS:
        kept += [first] * _needs_grad(second) + [second] * _needs_grad(first)
    return _tensors(kept)


def saved_in_place(event: Event, before: Tensor, after: Tensor) -> tuple[Tensor, ...]:
    """Where an in-place operation needs the old values, torch keeps a copy of them."""
    others = tuple(each for each in event.saves if each.identity is not before.identity)
    return (*others, after) if event.saves and event.name in SAVES_RESULT_IN_PLACE else others


def _needs_grad(value: Value) -> bool:
    like = presumed(value)
    return like is not None and like.requires_grad is True


def _tensors(values: list[Value]) -> tuple[Tensor, ...]:
    return tuple([each for each in values if type(each) is Tensor])
