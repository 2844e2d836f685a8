from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.precision import ENTERING, step_under
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule


@rule(
    "TL744",
    "autocast-around-loop",
    Severity.WARNING,
    on=ENTERING,
    remedy="enter autocast for each forward pass, and leave it before the step",
)
def autocast_around_loop(event: Event, trace: Trace) -> Iterator[Finding]:
    """One autocast holds a whole training loop.

    Autocast casts each weight once, and keeps that copy until it is left. Every forward pass then
    uses the weights from before the first step.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with torch.autocast("cpu"):
        for step in range(4):
            loss = model(torch.ones(2, 4)).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        with torch.autocast("cpu"):
            loss = model(torch.ones(2, 4)).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    ```
    """
    if step := step_under(trace, event):
        message = (
            f"autocast keeps its first copies of the weights, so the steps at {where(step.node)} "
            "never reach the forward pass"
        )
        yield Finding(
            event.node, message, event, (Step(step.node, "this changes only the float32 weights"),)
        )
