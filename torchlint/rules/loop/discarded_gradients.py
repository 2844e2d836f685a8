from collections.abc import Iterator

from torchlint.domain.events import Event, Region
from torchlint.facts.accumulation import accumulation_around, adds_up_batches
from torchlint.facts.control import always_with
from torchlint.facts.order import (
    during,
    first_after,
    happens_every_pass,
    held_by,
    is_periodic,
    last_before,
    round_with,
    rounds_around,
    span_of,
)
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD, READ_GRAD
from torchlint.libraries.pytorch.gradients import SCALER_STEP, UNKNOWN_STEP
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.libraries.pytorch.optim import STEP, ZERO_GRAD
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.moving import move
from torchlint.rules.loop.updates import (
    MODULE_ZERO_GRAD,
    clearings_in,
    computes_anew,
    has_unseen_backward,
    has_unseen_handler,
    identities,
    optimizer_name,
    steps_in,
    surely_clears,
)
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows

_DROPPED = shows("batches_dropped")


@file_rule(
    "TL306",
    "discarded-gradients",
    Severity.WARNING,
    remedy="move `zero_grad()` to right after the step, under the same condition as the step",
    symptom=shows("idle_step"),
)
def discarded_gradients(trace: Trace) -> Iterator[Finding]:
    """`zero_grad` comes between `backward` and the step, so the step has nothing to apply.

    Nothing raises, and the model does not learn. The rule also finds accumulation that clears
    on every batch and steps on every few, so that only the last batch counts. Under Accelerate's
    `accumulate`, a `zero_grad` before `backward` does the same.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.zero_grad()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```
    """
    backwards = trace.find(BACKWARD)
    if not backwards:
        return
    steps, clearings = steps_in(trace), clearings_in(trace)
    for step in steps:
        scope = round_with(step, backwards)
        own = [
            each
            for each in during(clearings, scope.start, step.index)
            if _ends(trace, each, step, steps)
        ]
        if not own or during(backwards, step.index, step.stop):
            continue
        clearing, backward = own[-1], last_before(backwards, step, scope)
        if backward is None:
            yield from _step_too_early(trace, clearing, step, scope)
        elif clearing.index > backward.index:
            yield from _cleared_too_late(trace, backward, clearing, step, steps)
        elif _cuts_accumulation(trace, clearing, backward, step):
            name = optimizer_name(step)
            message = f"gradients are cleared on every batch, but {name} steps less often"
            story = (Step(step.node, "this applies those of the last batch alone"),)
            yield Finding(clearing.node, message, clearing, story, symptom=_DROPPED)
        elif _cuts_accelerate(trace, clearing, step):
            message = "under `accumulate`, this clears the earlier batches just before their step"
            story = (Step(step.node, "this applies those of the last batch alone"),)
            yield Finding(
                clearing.node,
                message,
                clearing,
                story,
                _clear_after(trace, clearing, step),
                symptom=_DROPPED,
            )


def _step_too_early(trace: Trace, clearing: Event, step: Event, scope: Region) -> Iterator[Finding]:
    late = first_after(trace.find(BACKWARD, ZERO_GRAD), step, scope) if scope.loop else None
    if (
        late
        and late.op == BACKWARD
        and always_with(step, late)
        and not _is_refilled(trace, clearing, step)
    ):
        message = (
            f"{optimizer_name(step)} steps between `zero_grad` and `backward`, on no gradients"
        )
        is_scaled = bool(held_by(trace.find(SCALER_STEP), scope))  # its `update` must move too
        edits = None if is_scaled else move(trace.module, step.node, late.node, after=True)
        fix = make_fix("step after `backward`", edits, safe=False)
        story = (Step(late.node, "this comes too late"),)
        yield Finding(step.node, message, step, story, fix, "move the step to after `backward()`")


def _cleared_too_late(
    trace: Trace, backward: Event, clearing: Event, step: Event, steps: list[Event]
) -> Iterator[Finding]:
    others = during(steps, backward.index, step.index)
    if _is_refilled(trace, clearing, step) or any(
        each.receiver is step.receiver for each in others
    ):
        return
    if others and computes_anew(trace, clearing, step):
        return  # those gradients were another optimizer's, and this one lacks a `backward`
    accumulates = clearing.region is not backward.region or not always_with(backward, clearing)
    if accumulates or accumulation_around(trace, step) or not always_with(backward, step):
        fix, remedy = _clear_after(trace, clearing, step), None
    else:
        first = _first_of_run(trace, backward, steps)
        edits = move(trace.module, clearing.node, first.node, after=False)
        fix = make_fix("clear before `backward`", edits, safe=False)
        remedy = "move `zero_grad()` to before `backward()`"
    story = (
        Step(backward.node, "the gradients are computed here"),
        Step(step.node, "none are left for this step"),
    )
    message = f"the gradients are cleared before {optimizer_name(step)} steps on them"
    yield Finding(clearing.node, message, clearing, story, fix, remedy)


def _clear_after(trace: Trace, clearing: Event, step: Event) -> Fix | None:
    """Clearing more often than the step runs would still throw batches away."""
    edits = move(trace.module, clearing.node, step.node, after=True)
    return make_fix(
        "clear after the step", edits if always_with(clearing, step) else None, safe=False
    )


def _cuts_accelerate(trace: Trace, clearing: Event, step: Event) -> bool:
    """A prepared optimizer clears only in the pass in which it steps, wherever that call stands."""
    block = accumulation_around(trace, step)
    if block is None or accumulation_around(trace, clearing) is not block:
        return False
    return adds_up_batches(trace, block)


def _ends(trace: Trace, clearing: Event, step: Event, steps: list[Event]) -> bool:
    if not always_with(step, clearing):
        return False
    if clearing.op != MODULE_ZERO_GRAD or identities(step):
        return surely_clears(clearing, step)
    # An unknown optimizer, if it is the only one, holds the model that the batch goes into.
    first = held_by(trace.find(MODULE_CALL), round_with(step, trace.find(BACKWARD)))[:1]
    is_only = all(each.receiver is step.receiver for each in held_by(steps, step.region.entry))
    return is_only and any(each.receiver is clearing.receiver for each in first)


def _is_refilled(trace: Trace, clearing: Event, step: Event) -> bool:
    by_hand = during(trace.find(READ_GRAD), clearing.index, step.index)
    return bool(by_hand) or has_unseen_backward(trace, clearing.index, step.index)


def _first_of_run(trace: Trace, last: Event, steps: list[Event]) -> Event:
    """The first of the backward passes that add up to one step."""
    earlier = during(steps, last.region.start, last.index)
    start = earlier[-1].index if earlier else last.region.start
    return during(trace.find(BACKWARD), start, last.index + 1)[0]


def _cuts_accumulation(trace: Trace, clearing: Event, backward: Event, step: Event) -> bool:
    rounds = rounds_around(backward)
    if not rounds or not rounds[0][0].holds(clearing):
        return False
    region, loop = rounds[0]
    start, stop = span_of(loop)
    if region.holds(step):
        is_rarer = is_periodic(step, region)
    else:
        is_rarer = not during(
            trace.find(STEP, UNKNOWN_STEP, GRAD), start, stop
        ) and not has_unseen_handler(trace, start, stop, step.receiver)
    return (
        is_rarer
        and happens_every_pass(trace, clearing, loop)
        and happens_every_pass(trace, backward, loop)
        and not during(trace.find(READ_GRAD), start, max(stop, step.index))
        and len(held_by(trace.find(BACKWARD), region)) == 1
    )
