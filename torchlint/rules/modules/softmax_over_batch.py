from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import BATCH, Shape
from torchlint.domain.values import NONE, Symbol, as_int
from torchlint.facts import scores
from torchlint.facts.batches import batch_round
from torchlint.facts.layers import operation_name, written_at
from torchlint.facts.provenance import produced_by
from torchlint.facts.trace import Trace
from torchlint.facts.uses import consumers
from torchlint.fixes.activations import normalise_classes
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows

_SOFTMAXES = (scores.SOFTMAX, scores.LOG_SOFTMAX)
_CLASS_LOSSES = (scores.NLL, scores.CROSS_ENTROPY)
_KEEPS_AXES = ("to", "cuda", "cpu", "float", "double", "contiguous", "clone", "log", "dropout")


@file_rule(
    "TL407",
    "softmax-over-batch",
    Severity.WARNING,
    remedy="normalise over the classes, which is `dim=1` for a batch of scores",
    symptom=shows("softmax_over_batch"),
)
def softmax_over_batch(trace: Trace) -> Iterator[Finding]:
    """A softmax runs over the samples of a batch, or over another axis than the classes.

    The scores of one sample then do not sum to one, and each depends on the rest of the batch.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    loss = F.nll_loss(F.log_softmax(torch.randn(2, 3), dim=0), torch.tensor([0, 2]))
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    loss = F.nll_loss(F.log_softmax(torch.randn(2, 3), dim=1), torch.tensor([0, 2]))
    ```
    """
    for loss in trace.find(*_CLASS_LOSSES, scores.KL, scores.BCE):
        softmax = produced_by(loss["input"], _SOFTMAXES, _KEEPS_AXES)
        if softmax and not (loss.speculative or loss.fault):
            yield from _against_loss(trace, softmax, loss)
    for softmax in trace.find(*_SOFTMAXES):
        shape, found = shape_of(softmax["input"]), scores.scores_in(softmax["input"])
        if softmax.speculative or _axis(softmax) != 0 or not (found and _has_columns(shape)):
            continue
        is_batch = isinstance(rows := shape.size(0), Symbol) and rows.name == BATCH
        if is_batch or (shape.rank == 2 and _is_an_answer(trace, softmax)):
            message = f"{operation_name(softmax)} runs over the batch of a {shape} tensor"
            yield Finding(
                written_at(softmax), message, softmax, fix=normalise_classes(trace, softmax)
            )


def _against_loss(trace: Trace, softmax: Event, loss: Event) -> Iterator[Finding]:
    shape, axis = shape_of(softmax["input"]), _axis(softmax)
    if loss.op not in _CLASS_LOSSES:
        is_wrong = axis == 0 and shape.rank == 2 and _has_columns(shape)
    elif shape.rank is None:
        is_batched = shape_of(loss["target"]).dims or batch_round(trace, loss)
        is_wrong = axis == 0 and bool(is_batched)
    else:
        is_wrong = shape.rank > 1 and axis not in (None, 1)
    if is_wrong:
        over = "the batch" if axis == 0 else f"dimension {axis}"
        yield Finding(
            written_at(softmax),
            f"{operation_name(softmax)} runs over {over}, but {operation_name(loss)} reads the "
            "classes from dimension 1",
            softmax,
            (Step(loss.node, "the loss gets the result here"),),
            normalise_classes(trace, softmax),
        )


def _is_an_answer(trace: Trace, softmax: Event) -> bool:
    """Whether nothing is weighed with it, as is done with attention over a sequence."""
    users = consumers(trace, softmax, scores.KEEPS_SCALE)
    decisions = (each for each in users if each.name in ("argmax", "max"))
    return sum(as_int(each["dim"]) in (1, -1) for each in decisions) == len(users)


def _has_columns(shape: Shape) -> bool:
    """One score for each sample may well be normalised over the batch, to rank or weigh them."""
    width = shape.size(-1)
    return len(shape.dims) > 1 and isinstance(width, int) and width > 1


def _axis(softmax: Event) -> int | None:
    rank, dim = shape_of(softmax["input"]).rank, as_int(softmax["dim"])
    if softmax["dim"] == NONE:
        return 0 if rank == 3 else None  # torch's implicit choice
    if dim is None or dim >= 0:
        return dim
    return dim + rank if rank else None
