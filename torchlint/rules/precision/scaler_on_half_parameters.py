from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.precision import half_parameter, is_unscaled_before
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.gradients import SCALER_STEP, UNSCALE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL742",
    "scaler-on-half-parameters",
    Severity.ERROR,
    on=(UNSCALE, SCALER_STEP),
    remedy="keep the trained parameters in float32, and let autocast do the casting",
    symptom=raises("unscale FP16", "dtype"),
)
def scaler_on_half_parameters(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `GradScaler` is used with parameters that are float16.

    Their gradients would vanish again when they are unscaled, so it raises "Attempting to unscale
    FP16 gradients". Frozen parameters may be float16.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1).half()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    with torch.autocast("cpu", dtype=torch.float16):
        loss = model(torch.rand(2, 4)).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    with torch.autocast("cpu", dtype=torch.float16):
        loss = model(torch.rand(2, 4)).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    ```
    """
    if not is_unscaled_before(trace, event) and (weight := half_parameter(event)):
        story = tuple(
            Step(each, "this parameter is float16 by then") for each in made_at(weight, event)
        )
        yield Finding(
            event.node,
            "the scaler cannot unscale the gradients of float16 parameters",
            event,
            story,
        )
