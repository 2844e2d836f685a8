from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.control import written_in
from torchlint.facts.order import (
    function_of,
)
from torchlint.facts.trace import Trace
from torchlint.facts.training.schedules import first_step_after
from torchlint.fixes.build import make_fix
from torchlint.fixes.placing import move
from torchlint.libraries.pytorch.gradients import UNKNOWN_STEP
from torchlint.libraries.pytorch.schedulers import SCHEDULER_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import optimizer_name
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import warns

_ORDER_CHANGED = (1, 1)


@rule(
    "TL320",
    "scheduler-before-optimizer",
    Severity.WARNING,
    on=(SCHEDULER_STEP, UNKNOWN_STEP),
    remedy="step the scheduler after the optimizer",
    symptom=warns("before `optimizer.step"),
)
def scheduler_before_optimizer(event: Event, trace: Trace) -> Iterator[Finding]:
    """A scheduler steps before its optimizer has taken a first step.

    Since torch 1.1 this skips the first value of the schedule, and every change of the learning
    rate comes one step early. An object of unknown type counts as a scheduler if it was made from
    the optimizer, or if it is the only other argument that steps, once an epoch.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
    for epoch in range(100):
        scheduler.step()
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
    for epoch in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
        scheduler.step()
    ```
    """
    if "epoch" in event.given or (trace.torch_version or _ORDER_CHANGED) < _ORDER_CHANGED:
        return
    if (step := first_step_after(trace, event)) is None:
        return
    name = written.text if (written := event.given.get("self")) else "the scheduler"
    message = f"`{name}` steps before {optimizer_name(step)}, so the first learning rate is skipped"
    anchor = written_in(step, function_of(event))
    edits = move(trace.module, event.node, anchor, after=True)
    fix = make_fix("step the scheduler after the optimizer", edits, safe=False)
    yield Finding(event.node, message, event, (Step(step.node, "the optimizer steps here"),), fix)
