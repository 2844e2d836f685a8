from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Cell, as_number
from torchlint.facts.batches import is_over_batches
from torchlint.facts.objects import setting_of
from torchlint.facts.order import happens_every_pass, rounds_around
from torchlint.facts.trace import Trace
from torchlint.facts.training.schedules import is_told_the_loss
from torchlint.libraries.pytorch.gradients import UNKNOWN_STEP
from torchlint.libraries.pytorch.schedulers import PLATEAU_STEP, SCHEDULER_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

_PATIENCE_IN_BATCHES = 50  # nobody waits this many epochs


@rule(
    "TL303",
    "plateau-every-batch",
    Severity.WARNING,
    on=(PLATEAU_STEP, SCHEDULER_STEP, UNKNOWN_STEP),
    remedy="step it once an epoch, on the validation loss",
    symptom=shows("every_batch"),
)
def plateau_every_batch(step: Event, trace: Trace) -> Iterator[Finding]:
    """`ReduceLROnPlateau` is stepped on every batch.

    Its patience counts calls. The loss of one batch is noisy, so a few unlucky batches cut the
    learning rate, again and again, and it is near zero before the first epochs are over.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    for epoch in range(10):
        for batch in torch.utils.data.DataLoader(torch.randn(640, 4), batch_size=8):
            optimizer.zero_grad()
            loss = model(batch).pow(2).mean()
            loss.backward()
            optimizer.step()
            scheduler.step(loss.item())
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    for epoch in range(10):
        total = 0.0
        for batch in torch.utils.data.DataLoader(torch.randn(640, 4), batch_size=8):
            optimizer.zero_grad()
            loss = model(batch).pow(2).mean()
            loss.backward()
            optimizer.step()
            total += loss.item()
        scheduler.step(total)
    ```
    """
    rounds, scheduler = rounds_around(step), step.receiver
    if not rounds or step.fault or not isinstance(scheduler, Cell):
        return
    region, loop = rounds[0]
    if step.op != PLATEAU_STEP and not is_told_the_loss(trace, step):
        return
    patience = as_number(setting_of(scheduler, "patience"))
    if patience is not None and patience >= _PATIENCE_IN_BATCHES:
        return
    if is_over_batches(trace, loop) and happens_every_pass(trace, step, loop):
        name = written.text if (written := step.given.get("self")) else "the scheduler"
        waits = f"its patience of {patience}" if patience is not None else "its patience"
        message = f"`{name}` is stepped on every batch, so {waits} counts batches, not epochs"
        yield Finding(
            step.node, message, step, (Step(_header(region.node), "each pass is a batch"),)
        )


def _header(loop: ir.Node) -> ir.Node:
    return loop.iterable if isinstance(loop, ir.For) else loop
