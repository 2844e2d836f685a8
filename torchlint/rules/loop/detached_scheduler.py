from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.control import always_with
from torchlint.facts.order import during, happens_every_pass, held_by, rounds_around, span_of
from torchlint.facts.trace import Trace
from torchlint.facts.training.optimizers import replaces_optimizer
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.schedulers import (
    CONSTRUCTORS,
    PLATEAU_STEP,
    SCHEDULER,
    SCHEDULER_STEP,
)
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import optimizer_name
from torchlint.rules.rule import Severity, rule

_STATELESS = ("ExponentialLR", "MultiplicativeLR")  # each step only scales the current rate


@rule(
    "TL326",
    "detached-scheduler",
    Severity.WARNING,
    on=(SCHEDULER_STEP, PLATEAU_STEP),
    remedy="make the scheduler once, for the optimizer that trains",
)
def detached_scheduler(step: Event, trace: Trace) -> Iterator[Finding]:
    """A scheduler steps to no effect: its optimizer was replaced, or it is made anew each time.

    A scheduler keeps the optimizer that it was given, and counts from its own creation.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(100):
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10)
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
        scheduler.step()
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
    rounds, scheduler = rounds_around(step), step.receiver
    if not rounds or step.fault or not isinstance(scheduler, Instance) or "epoch" in step.given:
        return
    (region, loop), optimizer = rounds[0], step["optimizer"]
    made = next((each for each in trace.find(*CONSTRUCTORS) if each.receiver is scheduler), None)
    updates = during(trace.find(optim.STEP), *span_of(loop))
    if made is None or not updates:
        return
    if any(each.receiver is optimizer for each in updates):
        is_kept = all(each.receiver is optimizer for each in updates)
        restored = held_by(trace.find(f"{SCHEDULER}.load_state_dict"), region)
        resumes = "last_epoch" in made.given or restored or made.name in _STATELESS
        if is_kept and not resumes and region.holds(made) and happens_every_pass(trace, made, loop):
            message = f"a new `{made.name}` is made in every pass, so it never gets past one step"
            yield Finding(made.node, message, made, (Step(step.node, "this is its only step"),))
    elif replaces_optimizer(trace, updates[0], optimizer) and always_with(updates[0], made):
        message = (
            f"this scheduler was made for an older optimizer than {optimizer_name(updates[0])}"
        )
        yield Finding(step.node, message, step, (Step(made.node, "it is made here"),))
