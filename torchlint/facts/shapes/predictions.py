"""Scores on their way to a class, and losses on their way to one number."""

from torchlint.domain.events import Event
from torchlint.domain.shapes import exceeds_one
from torchlint.domain.tensors import presumed
from torchlint.domain.values import NONE, as_int, as_text
from torchlint.facts.layers import shape_given
from torchlint.facts.provenance import KEEPS_VALUES, operands_of, origin, produced_by, roots
from torchlint.facts.scores import KEEPS_SCALE, LOG_SOFTMAX, NLL, scores_in
from torchlint.facts.trace import Trace
from torchlint.facts.uses import consumers
from torchlint.libraries.pytorch.shaping import shape_of

_COMPARING = ("eq", "ne")
_SUMMING = ("sum", "mean")


def compared_with_batch(trace: Trace, argmax: Event) -> Event | None:
    """Where the one index into a whole batch of scores meets a label for each sample."""
    shape = shape_given(argmax, "input")
    if (
        argmax.name != "argmax"
        or argmax["dim"] != NONE
        or len(shape.dims) < 2
        or sum(map(exceeds_one, shape.dims)) < 2
    ):
        return None
    for use in consumers(trace, argmax, KEEPS_VALUES | {"item"}):
        shapes = (like.shape for each in operands_of(use) if (like := presumed(each)))
        if use.name in _COMPARING and any(any(map(exceeds_one, each.dims)) for each in shapes):
            return use
    return None


def is_over_one_score(trace: Trace, event: Event) -> bool:
    """Whether the index is taken along the single output of a layer, in each run of the line."""

    def is_single(run: Event) -> bool:
        dim, scores = as_int(run.args.get("dim", NONE)), scores_in(run.receiver)
        shape = shape_given(run, "input")
        return (
            bool(scores)
            and dim is not None
            and shape.rank == 2
            and dim in (1, -1)
            and shape.size(-1) == 1
        )

    runs = [each for each in trace.at(event.node) if each.op == event.op]
    return all(map(is_single, runs)) and not event.guard


def rectified_scores(loss: Event) -> Event | None:
    """A ReLU that comes between the last layer and the softmax of a loss."""
    scores = loss["input"]
    if loss.op == NLL:
        softmax = produced_by(scores, [LOG_SOFTMAX], KEEPS_SCALE)
        scores = softmax.receiver if softmax else NONE
    found = [scores_in(each) for each in roots(scores, KEEPS_SCALE)]
    return (
        found[0].source
        if found and found[0] and all(e and e.source.name == "relu" for e in found)
        else None
    )


def masked_after_reduction(trace: Trace, product: Event) -> Event | None:
    """The loss that is one number already, where a product with a mask is then summed."""
    operands = operands_of(product)
    for loss, mask in (operands, operands[::-1]) if len(operands) == 2 else ():
        made, like = origin(loss), presumed(mask)
        is_reduced = made and as_text(made.args.get("reduction", NONE)) in _SUMMING
        if (
            is_reduced
            and shape_of(loss).rank == 0
            and like
            and like.shape.dims
            and like.requires_grad is not True
            and any(each.name in _SUMMING for each in consumers(trace, product, ()))
        ):
            return made
    return None
