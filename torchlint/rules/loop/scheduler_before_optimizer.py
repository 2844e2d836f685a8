from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.values import Const, Instance, Predicate, Reason, Symbol, Value
from torchlint.facts.batches import batch_round
from torchlint.facts.control import calls_around, written_in
from torchlint.facts.order import changing_tests, first_after, held_by, last_before, rounds_around
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix
from torchlint.libraries.pytorch.gradients import UNKNOWN_STEP
from torchlint.libraries.pytorch.schedulers import SCHEDULER_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.metrics import operands_of
from torchlint.rules.loop.moving import move
from torchlint.rules.loop.updates import function_of, has_unseen_handler, optimizer_name, steps_in
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import warns

_ORDER_CHANGED = (1, 1)


@rule(
    "TL320",
    "scheduler-before-optimizer",
    Severity.WARNING,
    on=(SCHEDULER_STEP, UNKNOWN_STEP),
    remedy="step the scheduler after the optimizer",
    symptom=warns("before `optimizer.step"),
)
def scheduler_before_optimizer(event: Event, trace: Trace) -> Iterator[Finding]:
    """A scheduler steps before its optimizer has taken a first step.

    Since torch 1.1 this skips the first value of the schedule, and every change of the learning
    rate comes one step early. An object of unknown type counts as a scheduler if it was made from
    the optimizer, or if it is the only other argument that steps, once an epoch.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
    for epoch in range(100):
        scheduler.step()
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
    for epoch in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
        scheduler.step()
    ```
    """
    if "epoch" in event.given or (trace.torch_version or _ORDER_CHANGED) < _ORDER_CHANGED:
        return
    if any(each.function and each.function.node.name == "__init__" for each in calls_around(event)):
        return
    optimizer, entry, rounds = event.args.get("optimizer"), event.region.entry, rounds_around(event)
    steps = [
        each
        for each in steps_in(trace)
        if each.receiver is optimizer
        or not (isinstance(optimizer, Instance) and isinstance(each.receiver, Instance))
    ]
    if not rounds or last_before(steps, event, entry) or _skips_first_pass(event):
        return
    step = first_after(steps, event, rounds[0][0])
    if step is None or has_unseen_handler(trace, rounds[-1][0].start, event.index, step.receiver):
        return
    if event.op == UNKNOWN_STEP and not _is_taken_for_scheduler(trace, event, step):
        return
    name = written.text if (written := event.given.get("self")) else "the scheduler"
    message = f"`{name}` steps before {optimizer_name(step)}, so the first learning rate is skipped"
    anchor = written_in(step, function_of(event))
    edits = move(trace.module, event.node, anchor, after=True)
    fix = make_fix("step the scheduler after the optimizer", edits, safe=False)
    yield Finding(event.node, message, event, (Step(step.node, "the optimizer steps here"),), fix)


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
