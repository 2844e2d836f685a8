from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import BATCH, differ, same, show
from torchlint.facts.shapes.columns import (
    has_spare_channel,
    is_column,
    is_meant_to_broadcast,
    is_vector,
    only_totalled,
)
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import suffixed
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.operands import operation_in, origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows

_ARITHMETIC = [f"torch.{name}" for name in ("add", "sub", "mul", "div", "eq", "ne")]


@rule(
    "TL529",
    "column-against-vector",
    Severity.WARNING,
    on=_ARITHMETIC,
    remedy="give both the same shape, with `squeeze(-1)` or `unsqueeze(-1)`",
    symptom=shows("broadcast"),
)
def column_against_vector(event: Event, trace: Trace) -> Iterator[Finding]:
    """A column of shape (N, 1) meets a vector of shape (N,), and the result is (N, N).

    Each prediction is compared with every target. A mean or a sum then hides the shape, and the
    loss or the accuracy is silently wrong. A table of all pairs that is put to any other use is not
    reported. Maps of shape (N, 1, H, W) and masks of shape (N, H, W) go wrong in the same way.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(3, 1)
    inputs, targets = torch.rand(8, 3), torch.rand(8)
    loss = ((model(inputs) - targets) ** 2).mean()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(3, 1)
    inputs, targets = torch.rand(8, 3), torch.rand(8)
    loss = ((model(inputs).squeeze(-1) - targets) ** 2).mean()
    ```
    """
    column, vector = event["input"], event["other"]
    if not event.fault and (finding := _map_against_mask(event, trace)):
        yield finding
        return
    if not is_column(column):
        column, vector = vector, column
    if event.fault or not is_column(column) or not is_vector(vector, column):
        return
    size, shape = shape_of(vector).size(0), shape_of(column)
    if differ(shape.size(-2), size) or is_meant_to_broadcast(event, column, vector):
        return
    if not (total := only_totalled(event, trace)):
        return
    rows = show(size) if isinstance(size, int) else "N"
    message = (
        f"{quoted(event, trace, column, 'one operand')} has shape ({rows}, 1) and"
        f" {quoted(event, trace, vector, 'the other')} has shape ({rows},),"
        f" so {operation_in(event)} gives ({rows}, {rows})"
    )
    steps = (*origins(event, column, vector), Step(total.node, "this hides the shape"))
    fix = suffixed(event, column, ".squeeze(-1)")
    yield Finding(event.node, message, event, steps, fix)


def _map_against_mask(event: Event, trace: Trace) -> Finding | None:
    """The same slip in images: a map with one channel meets a mask that has none."""
    mask, image = sorted((event["input"], event["other"]), key=lambda x: len(shape_of(x).dims))
    longer, shorter = shape_of(image), shape_of(mask)
    if longer.rank != 4 or not has_spare_channel(longer, shorter):
        return None
    count, other = longer.dims[0], shorter.dims[0]
    is_batch = same(count, other) or all(show(each) == BATCH for each in (count, other))
    if not is_batch or is_meant_to_broadcast(event, image, mask):
        return None
    if not (total := only_totalled(event, trace)):
        return None
    message = (
        f"{quoted(event, trace, image, 'one operand')} has shape {longer} and"
        f" {quoted(event, trace, mask, 'the other')} has shape {shorter},"
        f" so {operation_in(event)} pairs each sample with every other"
    )
    steps = (*origins(event, image, mask), Step(total.node, "this hides the shape"))
    return Finding(
        event.node,
        message,
        event,
        steps,
        suffixed(event, image, ".squeeze(1)"),
        "give both the same shape, with `squeeze(1)` or `unsqueeze(1)`",
    )
