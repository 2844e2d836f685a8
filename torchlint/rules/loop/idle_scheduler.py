from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.absence import may_be_touched, reachable
from torchlint.facts.order import during, rounds_around
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch import optim, schedulers
from torchlint.libraries.pytorch.gradients import UNKNOWN_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.updates import has_unreached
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
    scheduler, entry = made.receiver, made.region.entry
    steps = during(trace.find(optim.STEP), made.index, entry.stop)
    own = (each for each in steps if each.receiver is made.args.get("optimizer"))
    step, named = next(filter(rounds_around, own), None), trace.assignments(scheduler)
    if step is None or not named or during(trace.find(UNKNOWN_STEP), made.index, entry.stop):
        return
    ticks = trace.find(schedulers.SCHEDULER_STEP, schedulers.PLATEAU_STEP)
    if any(each is scheduler for each in reachable(tick.receiver for tick in ticks)):
        return
    is_shared = may_be_touched(trace, made.index, entry.stop, scheduler)
    if not is_shared and not has_unreached(trace, entry, "step"):
        message = f"`{named[0].node.text}` is never stepped, so the learning rate never changes"
        yield Finding(made.node, message, made, (Step(step.node, "its optimizer steps here"),))
