from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.facts.training.schedules import first_holder, step_without_scheduler
from torchlint.libraries.pytorch import schedulers
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL324",
    "idle-scheduler",
    Severity.WARNING,
    on=schedulers.CONSTRUCTORS[1:],
    remedy="step it after the optimizer, each batch or each epoch as its schedule counts, "
    "and with the metric if it watches one",
    symptom=shows("never_stepped"),
)
def idle_scheduler(made: Event, trace: Trace) -> Iterator[Finding]:
    """A scheduler is made and never stepped, while its optimizer trains.

    The learning rate stays at its first value. For a warm-up, that is close to zero.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10)
    for epoch in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10)
    for epoch in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
        scheduler.step()
    ```
    """
    step = step_without_scheduler(trace, made)
    if step and (named := first_holder(trace, made)):
        message = f"`{named.node.text}` is never stepped, so the learning rate does not follow it"
        yield Finding(made.node, message, made, (Step(step.node, "its optimizer steps here"),))
