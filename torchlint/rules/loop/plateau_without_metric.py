from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.schedulers import NO_METRIC
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL321",
    "plateau-without-metric",
    Severity.ERROR,
    on=NO_METRIC,
    remedy="pass the value to watch, as in `scheduler.step(validation_loss)`",
    symptom=raises("missing 1 required positional argument: .metrics"),
)
def plateau_without_metric(step: Event, trace: Trace) -> Iterator[Finding]:
    """`ReduceLROnPlateau` is stepped without the metric that it watches.

    It is the one scheduler whose `step` needs an argument, so a loop that was written for
    another raises a `TypeError` at the end of the first epoch.

    ## Bad
    ```python
    import torch

    optimizer = torch.optim.SGD(torch.nn.Linear(4, 1).parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    scheduler.step()
    ```

    ## Good
    ```python
    import torch

    optimizer = torch.optim.SGD(torch.nn.Linear(4, 1).parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    scheduler.step(0.25)
    ```
    """
    scheduler = step.receiver
    story = (Step(scheduler.node, "it is made here"),) if isinstance(scheduler, Instance) else ()
    yield Finding(step.node, "`ReduceLROnPlateau.step` is not given a metric", step, story)
