from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Const
from torchlint.facts.elements import is_batch_of_one
from torchlint.facts.layers import shape_given, title
from torchlint.facts.shapes.losses import (
    crosses,
    differ_in_width,
    is_flat_target,
    is_gathered_column,
    is_pairwise,
)
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import appended, column_fix
from torchlint.libraries.pytorch.nn.losses import POINTWISE_LOSSES
from torchlint.rules.finding import Finding
from torchlint.rules.operands import shaped
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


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
    if event.fault or is_pairwise(event) or (made.open and is_batch_of_one(event["input"])):
        return
    effect = "it compares each prediction with other samples' targets"
    if crosses(made, target) or crosses(target, made):
        operands = f"an input of shape {made} against a target of shape {target}"
        fix = column_fix(event)
    elif made.open and is_gathered_column(event["input"]) and is_flat_target(event["target"]):
        operands = "the column that `gather` picks against a target with a dimension less"
        # A target of unknown rank may have been broadcast already.
        fix = None if target.open else appended(event, "input", ".squeeze(1)")
    elif differ_in_width(made, target) and event["reduction"] != Const("none"):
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
