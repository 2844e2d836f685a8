from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import NONE
from torchlint.facts.batches import is_over_batches
from torchlint.facts.objects import setting_of
from torchlint.facts.order import happens_every_pass, held_by, rounds_around
from torchlint.facts.trace import Trace
from torchlint.facts.training.schedules import counts_batches, counts_passes, is_only_step
from torchlint.facts.training.updates import steps_in
from torchlint.libraries.pytorch.schedulers import SCHEDULER_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule

_LENGTHS = (
    "T_max",
    "total_steps",
    "steps_per_epoch",
    "total_iters",
    "step_size_up",
    "num_training_steps",
    "step_size",
    "milestones",
)


@rule(
    "TL325",
    "schedule-in-wrong-unit",
    Severity.WARNING,
    on=SCHEDULER_STEP,
    remedy="step the scheduler as often as its length counts: each batch, or each epoch",
    opt_in=True,
)
def schedule_in_wrong_unit(step: Event, trace: Trace) -> Iterator[Finding]:
    """A schedule is sized in batches and stepped once an epoch, or the other way round.

    A scheduler only counts calls. `OneCycleLR` stepped once an epoch never leaves its warm-up,
    and a cosine over the number of epochs, stepped on each batch, swings up and down.

    The rule is opt-in: a schedule that repeats, or that is cut short, may be meant.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    loader = torch.utils.data.DataLoader(torch.randn(640, 4), batch_size=8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.1, epochs=10, steps_per_epoch=len(loader)
    )
    for epoch in range(10):
        for batch in loader:
            optimizer.zero_grad()
            model(batch).pow(2).mean().backward()
            optimizer.step()
        scheduler.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    loader = torch.utils.data.DataLoader(torch.randn(640, 4), batch_size=8)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.1, epochs=10, steps_per_epoch=len(loader)
    )
    for epoch in range(10):
        for batch in loader:
            optimizer.zero_grad()
            model(batch).pow(2).mean().backward()
            optimizer.step()
            scheduler.step()
    ```
    """
    scheduler, rounds = step.receiver, rounds_around(step)
    if not isinstance(scheduler, Instance) or not rounds or "epoch" in step.given:
        return
    region, loop = rounds[0]
    lengths = {name: each for name in _LENGTHS if (each := setting_of(scheduler, name)) != NONE}
    updates = [
        each for each in held_by(steps_in(trace), region) if each.receiver is step["optimizer"]
    ]
    if not updates or not happens_every_pass(trace, step, loop):
        return
    inner = rounds_around(updates[0])[0][1]
    if not is_over_batches(trace, inner):
        return
    name = written.text if (written := step.given.get("self")) else "the scheduler"
    for parameter, length in lengths.items():
        if (
            inner is not loop
            and counts_batches(trace, parameter, length, inner)
            and is_only_step(trace, step)
        ):
            message = f"`{name}` is stepped once an epoch, but its `{parameter}` counts batches"
        elif (
            inner is loop
            and len(rounds) > 1
            and counts_passes(trace, parameter, length, rounds[1][1])
        ):
            message = f"`{name}` is stepped on every batch, but its `{parameter}` counts epochs"
        else:
            continue
        yield Finding(step.node, message, step, (Step(scheduler.node, "its length is set here"),))
        return
