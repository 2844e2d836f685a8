from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import title, written
from torchlint.facts.scores import are_swapped
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import cast
from torchlint.libraries.pytorch.nn.checks import dtype_of
from torchlint.libraries.pytorch.nn.losses import TARGET_DTYPE
from torchlint.rules.finding import Finding
from torchlint.rules.operands import typed
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL582",
    "loss-target-dtype",
    Severity.ERROR,
    on=TARGET_DTYPE,
    remedy="pass class indices as int64, and other targets and weights as floats",
    symptom=raises("(?i)type|bool|integral", "dtype", "shape"),
)
def loss_target_dtype(event: Event, trace: Trace) -> Iterator[Finding]:
    """The target of a loss, or its class weights, have a dtype that it refuses.

    Class indices for cross-entropy and NLL are int64. Targets for binary cross-entropy are floats,
    and so are one-hot targets and class weights. `mse_loss` promotes its target, and is not
    reported.

    ## Bad
    ```python
    import torch

    probabilities = torch.rand(8)
    torch.nn.BCELoss()(probabilities, torch.full((8,), 1))
    ```

    ## Good
    ```python
    import torch

    probabilities = torch.rand(8)
    torch.nn.BCELoss()(probabilities, torch.full((8,), 1.0))
    ```
    """
    assert event.fault and event.fault.parameter
    if are_swapped(event):
        return
    parameter, expected = event.fault.parameter, event.fault.facts["expected"]
    what = "class indices" if expected == "int64" else f"{parameter}s"
    yield Finding(
        written(event, parameter) or event.node,
        f"{title(event, trace)} takes {expected} {what} but gets {dtype_of(event[parameter])}",
        event,
        typed(event, parameter),
        cast(trace, event, parameter, expected),
        f"make the {what} {expected}",
    )
