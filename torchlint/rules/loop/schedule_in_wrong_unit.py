from collections.abc import Iterator

from torchlint.domain.events import Event, Loop
from torchlint.domain.values import Instance, Value, as_int, items_of
from torchlint.facts.batches import is_over_batches, sources_of
from torchlint.facts.order import happens_every_pass, held_by, rounds_around
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.schedulers import SCHEDULER_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.metrics import operands_of
from torchlint.rules.loop.updates import steps_in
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
_MANY_EPOCHS = 500  # a loop this long may count something else


@rule(
    "TL325",
    "schedule-in-wrong-unit",
    Severity.WARNING,
    on=SCHEDULER_STEP,
    remedy="step the scheduler as often as its length counts: each batch, or each epoch",
)
def schedule_in_wrong_unit(step: Event, trace: Trace) -> Iterator[Finding]:
    """A schedule is sized in batches and stepped once an epoch, or the other way round.

    A scheduler only counts calls. `OneCycleLR` stepped once an epoch never leaves its warm-up,
    and a cosine over the number of epochs, stepped on each batch, swings up and down.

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
    lengths = {name: scheduler.slots[name] for name in _LENGTHS if name in scheduler.slots}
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
            and _counts_batches(trace, parameter, length, inner)
            and _is_only_step(trace, step)
        ):
            message = f"`{name}` is stepped once an epoch, but its `{parameter}` counts batches"
        elif (
            inner is loop
            and len(rounds) > 1
            and _counts_passes(trace, parameter, length, rounds[1][1])
        ):
            message = f"`{name}` is stepped on every batch, but its `{parameter}` counts epochs"
        else:
            continue
        yield Finding(step.node, message, step, (Step(scheduler.node, "its length is set here"),))
        return


def _is_only_step(trace: Trace, step: Event) -> bool:
    own = (each for each in trace.find(SCHEDULER_STEP) if each.receiver is step.receiver)
    return all(each.node is step.node for each in own)


def _counts_batches(trace: Trace, parameter: str, length: Value, batches: Loop) -> bool:
    """The length of what the inner loop draws from, or a multiple of it."""
    if parameter == "steps_per_epoch" and (as_int(length) or 0) > 1:
        return True
    made = origin(length)
    if made and made.name == "mul":
        return any(_counts_batches(trace, "", each, batches) for each in operands_of(made))
    sources = sources_of(batches)
    return any(each.result is length and each.receiver in sources for each in trace.find("len"))


def _counts_passes(trace: Trace, parameter: str, length: Value, epochs: Loop) -> bool:
    """Whether it is the very value that bounds the `range`, or marks points within that range."""
    ranges = (made for made in trace.find("range") if made.result is epochs.iterable)
    bounds = [bound for made in ranges for bound in operands_of(made)]
    if parameter in ("step_size", "milestones"):
        listed = items_of(length)
        marks = [as_int(each) for each in (listed.values if listed else (length,))]
        last = max((as_int(each) or 0 for each in bounds), default=0)
        return bool(marks) and all(mark and mark < last <= _MANY_EPOCHS for mark in marks)
    for made in map(origin, tuple(bounds)):  # `epochs + 1`
        bounds += operands_of(made) if made and made.name == "add" else []
    return any(each == length for each in bounds)
