from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.order import (
    held_by,
    rounds_around,
)
from torchlint.facts.trace import Trace
from torchlint.facts.training.scaler import refused_after
from torchlint.fixes.training import add_update
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.gradients import SCALER_STEP, UNSCALE, UPDATE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import optimizer_name
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later


@rule(
    "TL316",
    "scaler-out-of-order",
    Severity.ERROR,
    on=(SCALER_STEP, UNSCALE),
    remedy="for each step: `scale(loss).backward()`, at most one `unscale_`, `step`, then `update`",
    symptom=raises_later(r"update\(\)|unscale_|inf checks|_scale is None"),
)
def scaler_out_of_order(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `GradScaler` is used in an order that it refuses.

    It raises when it steps or unscales before it has scaled a loss, and when it does either a
    second time for one optimizer with no `update()` in between. A scaler that is disabled, as on
    a machine with no GPU, checks none of this.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(100):
        optimizer.zero_grad()
        scaler.scale(model(torch.randn(8, 4)).pow(2).mean()).backward()
        scaler.step(optimizer)
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(100):
        optimizer.zero_grad()
        scaler.scale(model(torch.randn(8, 4)).pow(2).mean()).backward()
        scaler.step(optimizer)
        scaler.update()
    ```
    """
    if (earlier := refused_after(trace, event)) is None:
        return
    name, fix = optimizer_name(event), None
    if earlier.op == BACKWARD:
        message = f"`{event.name}` is called before any loss is scaled"
        story = [Step(earlier.node, "this loss did not go through `scale`")]
    elif earlier.node is not event.node:
        message = f"`{event.name}` follows `{earlier.name}` for {name} with no `update`"
        story = [Step(earlier.node, "this came first")]
    else:
        message = f"`{event.name}` runs again for {name} before any `update`"
        skipping = held_by(trace.find(UPDATE), event.region.entry)[:1]
        story = [Step(each.node, "this skips some passes") for each in skipping]
        fix = add_update(trace, event, rounds_around(event)[0][0]) if rounds_around(event) else None
    yield Finding(event.node, message, event, tuple(story), fix)
