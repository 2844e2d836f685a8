from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import Shape, differ
from torchlint.domain.values import FALSE, Const, Value
from torchlint.facts.elements import ADD_A_DIMENSION, is_batch_of_one
from torchlint.facts.layers import shape_given, title
from torchlint.facts.provenance import origin, produced_by, upstream
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.layer import F
from torchlint.libraries.pytorch.nn.losses import POINTWISE_LOSSES
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.shapes.layer_story import shaped
from torchlint.rules.shapes.operand_repairs import appended, column_fix, has_spare_channel
from torchlint.rules.symptom import shows

_SUMS = ("add", "sub", "mul", "detach")


@rule(
    "TL571",
    "loss-broadcasts",
    Severity.WARNING,
    on=POINTWISE_LOSSES,
    remedy="give the input and the target the same shape",
    symptom=shows("broadcast"),
)
def loss_broadcasts(event: Event, trace: Trace) -> Iterator[Finding]:
    """A regression loss compares every prediction with every target.

    A column of shape (batch, 1) and a vector of shape (batch,) broadcast to (batch, batch). Torch
    only warns, and the model learns to predict the mean of the targets. The same befalls maps of
    shape (batch, 1, height, width) and (batch, height, width).

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    prediction = torch.nn.Linear(5, 1)(torch.rand(32, 5))
    F.mse_loss(prediction, torch.rand(32))
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    prediction = torch.nn.Linear(5, 1)(torch.rand(32, 5))
    F.mse_loss(prediction.squeeze(-1), torch.rand(32))
    ```
    """
    made, target = shape_given(event, "input"), shape_given(event, "target")
    if event.fault or _is_pairwise(event) or (made.open and is_batch_of_one(event["input"])):
        return
    effect = "it compares each prediction with other samples' targets"
    if _crosses(made, target) or _crosses(target, made):
        operands = f"an input of shape {made} against a target of shape {target}"
        fix = column_fix(event)
    elif made.open and _is_gathered_column(event["input"]) and _is_vector(event["target"]):
        operands = "the column that `gather` picks against a target with a dimension less"
        # A target of unknown rank may have been broadcast already.
        fix = None if target.open else appended(event, "input", ".squeeze(1)")
    elif _differ_in_width(made, target) and event["reduction"] != Const("none"):
        operands = f"an input of shape {made} against a target of shape {target}"
        effect, fix = "one value stands for a whole row", None
    else:
        return
    yield Finding(
        event.node,
        f"{title(event, trace)} broadcasts {operands}, so {effect}",
        event,
        (*shaped(event, "input"), *shaped(event, "target")),
        fix,
    )


def _differ_in_width(made: Shape, target: Shape) -> bool:
    """Whether one has a single value for each sample, and the other several."""
    if made.rank != 2 or target.rank != 2 or 1 in (made.dims[0], target.dims[0]):
        return False
    widths = made.dims[1], target.dims[1]
    return 1 in widths and differ(*widths)


def _is_pairwise(event: Event) -> bool:
    """A table of all distances: a dimension is added in the call, and nothing is reduced."""
    made = (origin(event[each]) for each in ("input", "target"))
    return event["reduction"] == Const("none") and any(
        each and each.name in ADD_A_DIMENSION and event.node.contains(each.node) for each in made
    )


def _along_outputs(made: Event | None, name: str) -> bool:
    """Whether it is this operation along dimension 1 of what a `Linear` gave."""
    if made is None or made.name != name or made.args.get("dim") != Const(1):
        return False
    return produced_by(made.receiver, [f"{F}.linear"], ["detach"]) is not None


def _is_gathered_column(value: Value) -> bool:
    return _along_outputs(origin(value), "gather")


def _is_vector(target: Value) -> bool:
    """Of one dimension, or computed from `max(1)` of values whose rank is not known."""
    shape = shape_of(target)
    if not shape.open:
        return shape.rank == 1 and shape.dims[0] != 1
    terms = upstream(target, lambda each: (made := origin(each)) is not None and made.name in _SUMS)
    return any(
        made and _along_outputs(made, "max") and made.args.get("keepdim") == FALSE
        for made in map(origin, terms)
    )


def _crosses(column: Shape, vector: Shape) -> bool:
    """Whether `column` is `vector` with a dimension of one added, which then lines up wrongly."""
    if has_spare_channel(column, vector):
        return True
    last = vector.size(-1)
    if column.size(-1) != 1 or last is None or last == 1 or vector.open:
        return False
    if column.open:
        return vector.rank == 1
    count = column.size(-2)
    return len(column.dims) == len(vector.dims) + 1 and count is not None and count != 1
