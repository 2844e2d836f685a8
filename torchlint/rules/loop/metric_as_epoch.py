from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.trace import Trace
from torchlint.facts.training.metrics import is_accuracy, is_loss
from torchlint.fixes.build import make_fix, remove_argument
from torchlint.libraries.pytorch.schedulers import PLATEAU_STEP, SCHEDULER_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@rule(
    "TL322",
    "metric-as-epoch",
    Severity.WARNING,
    on=SCHEDULER_STEP,
    remedy="call `step()` with no argument, or use `ReduceLROnPlateau`",
    symptom=shows("fractional_epoch"),
)
def metric_as_epoch(step: Event, trace: Trace) -> Iterator[Finding]:
    """A loss or an accuracy is passed to a scheduler that takes it for the number of the epoch.

    Only `ReduceLROnPlateau` watches a metric. Any other scheduler jumps to that point of its
    schedule, so the learning rate never gets past the start.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10)
    for epoch in range(100):
        optimizer.zero_grad()
        loss = F.mse_loss(model(torch.randn(8, 4)), torch.randn(8, 1))
        loss.backward()
        optimizer.step()
        scheduler.step(loss.item())
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10)
    for epoch in range(100):
        optimizer.zero_grad()
        loss = F.mse_loss(model(torch.randn(8, 4)), torch.randn(8, 1))
        loss.backward()
        optimizer.step()
        scheduler.step()
    ```
    """
    scheduler, written, call = step.receiver, step.given.get("epoch"), step.node
    if not (isinstance(scheduler, Instance) and written and isinstance(call, ir.Call)):
        return
    if is_loss(trace, step["epoch"]) or is_accuracy(step["epoch"]):
        message = f"`{scheduler.class_name}` takes `{written.text}` for the number of the epoch"
        is_inert = isinstance(written, ir.Name) or _reads_number(written)
        is_shared = any(each.node is call for each in trace.find(PLATEAU_STEP))
        edits = remove_argument(call, *call.arguments) if is_inert and not is_shared else None
        fix = make_fix("remove the argument", edits, safe=False)
        yield Finding(call, message, step, (Step(scheduler.node, "it watches no metric"),), fix)


def _reads_number(node: ir.Node) -> bool:
    return isinstance(node, ir.Call) and getattr(node.callee, "name", "") == "item"
