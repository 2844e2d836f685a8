from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.facts.training.periods import length_in_batches
from torchlint.libraries.pytorch.schedulers import SCHEDULER_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule


@rule(
    "TL338",
    "schedule-counts-batches",
    Severity.WARNING,
    on=SCHEDULER_STEP,
    remedy="divide the length of the schedule by the number of batches in a step",
)
def schedule_counts_batches(event: Event, trace: Trace) -> Iterator[Finding]:
    """A schedule is sized in batches, and stepped only with each update.

    Under gradient accumulation it gets through a fraction of its course, and the rate never comes
    down.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(torch.rand(64, 4), batch_size=4)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader))
    for number, batch in enumerate(loader, 1):
        (model(batch).pow(2).mean() / 4).backward()
        if number % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
            cosine.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(torch.rand(64, 4), batch_size=4)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader) // 4)
    for number, batch in enumerate(loader, 1):
        (model(batch).pow(2).mean() / 4).backward()
        if number % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
            cosine.step()
    ```
    """
    if parameter := length_in_batches(trace, event):
        name = quoted(event.given.get("self"), "the scheduler")
        story = tuple(
            Step(each, "its length is set here") for each in made_at(event.receiver, event)
        )
        yield Finding(
            event.node,
            f"{name} is stepped once in several batches, but its `{parameter}` counts every batch",
            event,
            story,
        )
