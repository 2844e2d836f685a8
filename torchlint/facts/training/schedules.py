"""When schedulers step, and what their lengths count."""

from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event, Loop
from torchlint.domain.join import members
from torchlint.domain.objects import Instance
from torchlint.domain.values import Const, Predicate, Reason, Symbol, Value, as_int, items_of
from torchlint.facts.absence import has_unreached, may_be_touched, reachable
from torchlint.facts.batches import batch_round, sources_of
from torchlint.facts.control import calls_around
from torchlint.facts.order import (
    changing_tests,
    during,
    first_after,
    held_by,
    last_before,
    rounds_around,
)
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import Trace, identity
from torchlint.facts.training.metrics import plain_values
from torchlint.facts.training.unseen import has_unseen_handler
from torchlint.facts.training.updates import steps_in
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.gradients import UNKNOWN_STEP
from torchlint.libraries.pytorch.optim import STEP
from torchlint.libraries.pytorch.schedulers import PLATEAU_STEP, SCHEDULER_STEP, is_scheduler

_MANY_EPOCHS = 500  # a loop this long may count something else


def is_told_the_loss(trace: Trace, step: Event) -> bool:
    """Nothing else that steps is given the loss whose gradients were just applied."""
    given = operands_of(step)[1:]
    if len(given) != 1 or not isinstance(step.receiver, Symbol):
        return False
    backwards = held_by(trace.find(BACKWARD), rounds_around(step)[0][0])
    losses = {identity(each) for backward in backwards for each in plain_values(backward.receiver)}
    is_stepped = any(
        each.index < step.index for each in held_by(steps_in(trace), rounds_around(step)[0][0])
    )
    return is_stepped and any(identity(each) in losses for each in plain_values(given[0]))


def is_only_step(trace: Trace, step: Event) -> bool:
    own = (each for each in trace.find(SCHEDULER_STEP) if each.receiver is step.receiver)
    return all(each.node is step.node for each in own)


def counts_batches(trace: Trace, parameter: str, length: Value, batches: Loop) -> bool:
    """The length of what the inner loop draws from, or a multiple of it."""
    if parameter == "steps_per_epoch" and (as_int(length) or 0) > 1:
        return True
    made = origin(length)
    if made and made.name == "mul":
        return any(counts_batches(trace, "", each, batches) for each in operands_of(made))
    sources = sources_of(batches)
    return any(each.result is length and each.receiver in sources for each in trace.find("len"))


def counts_passes(trace: Trace, parameter: str, length: Value, epochs: Loop) -> bool:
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


def _is_taken_for_scheduler(trace: Trace, event: Event, step: Event) -> bool:
    """It was made from the optimizer, or is the one other thing that steps, once an epoch."""
    subject, made = event.receiver, origin(event.receiver)
    if not isinstance(subject, Symbol) or len(operands_of(event)) > 1 or not event.dropped:
        return False
    if made:
        return made.op == UNKNOWN_CALL and step.receiver in operands_of(made)
    stepped = {each.receiver for each in held_by(trace.find(UNKNOWN_STEP), event.region.entry)}
    is_alone = stepped <= {subject, step.receiver} and not trace.find(SCHEDULER_STEP)
    is_per_epoch = batch_round(trace, step) is not None and batch_round(trace, event) is None
    return subject.reason is Reason.PARAMETER and is_alone and is_per_epoch


def _skips_first_pass(event: Event) -> bool:
    """Whether a test such as `epoch > 0` may keep it from running until training has begun."""
    tests = (test for region, _ in rounds_around(event) for test in changing_tests(event, region))
    return not all(event.guard[test] and _is_below_limit(test) for test in tests)


def _is_below_limit(test: Value) -> bool:
    """`epoch < 5` and `step <= args.warmup` hold at the start."""
    if not isinstance(test, Predicate) or test.operator not in ("<", "<="):
        return False
    limit = test.operands[1]
    return isinstance(limit, Const) or (isinstance(limit, Symbol) and bool(limit.name))


def first_step_after(trace: Trace, event: Event) -> Event | None:
    """The first step of an optimizer, if the step of its scheduler comes before that."""
    if any(each.function and each.function.node.name == "__init__" for each in calls_around(event)):
        return None
    optimizer, entry, rounds = event.args.get("optimizer"), event.region.entry, rounds_around(event)
    steps = [
        each
        for each in steps_in(trace)
        if each.receiver is optimizer
        or not (isinstance(optimizer, Instance) and isinstance(each.receiver, Instance))
    ]
    if not rounds or last_before(steps, event, entry) or _skips_first_pass(event):
        return None
    step = first_after(steps, event, rounds[0][0])
    if step is None or has_unseen_handler(trace, rounds[-1][0].start, event.index, step.receiver):
        return None
    if event.op == UNKNOWN_STEP and not _is_taken_for_scheduler(trace, event, step):
        return None
    return step


def step_without_scheduler(trace: Trace, made: Event) -> Event | None:
    """A step in a loop of the optimizer that a scheduler was made for, if nothing steps that."""
    scheduler, entry = made.receiver, made.region.entry
    steps = during(trace.find(STEP), made.index, entry.stop)
    own = (each for each in steps if each.receiver is made.args.get("optimizer"))
    ticks = trace.find(SCHEDULER_STEP, PLATEAU_STEP)
    may_step = (
        during(trace.find(UNKNOWN_STEP), made.index, entry.stop)
        or any(each is scheduler for each in reachable(tick.receiver for tick in ticks))
        or may_be_touched(trace, made.index, entry.stop, scheduler)
        or has_unreached(trace, entry, "step")
    )
    step = None if may_step else next(filter(rounds_around, own), None)
    return None if step and _is_replaced(trace, made, step) else step


def _is_replaced(trace: Trace, made: Event, step: Event) -> bool:
    """Whether its variable has been given another scheduler by the time that training starts."""
    later = during(trace.find(ASSIGN), made.stop, step.index)
    others = (each for each in later if each["value"] is not made.receiver)
    return any(made.receiver in members(e["previous"]) and is_scheduler(e["value"]) for e in others)


def first_holder(trace: Trace, made: Event) -> Event | None:
    """Where what was made first gets a name, perhaps as one of several alternatives."""
    later = during(trace.find(ASSIGN), made.stop, made.region.entry.stop)
    return next((each for each in later if made.receiver in members(each["value"])), None)
