from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.accumulation import accumulation_around
from torchlint.facts.control import always_with
from torchlint.facts.trace import Trace
from torchlint.facts.training.idle_steps import Loss, discarded_before
from torchlint.facts.training.updates import (
    steps_in,
)
from torchlint.fixes.training import clear_after, clear_before, step_after
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import optimizer_name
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
    for step in steps_in(trace) if trace.find(BACKWARD) else ():
        if (found := discarded_before(trace, step)) is None:
            continue
        clearing, backward, name = found.clearing, found.backward, optimizer_name(step)
        if found.cause is Loss.EARLY_STEP:
            message = f"{name} steps between `zero_grad` and `backward`, on no gradients"
            story = [Step(backward.node, "this comes too late")]
            fix, remedy = step_after(trace, step, backward), "move the step to after `backward()`"
            yield Finding(step.node, message, step, tuple(story), fix, remedy)
        elif found.cause is Loss.LATE_CLEARING:
            yield _cleared_too_late(trace, backward, clearing, step)
        else:
            message, fix = (
                f"gradients are cleared on every batch, but {name} steps less often",
                None,
            )
            if found.cause is Loss.UNDER_ACCUMULATE:
                message = (
                    "under `accumulate`, this clears the earlier batches just before their step"
                )
                fix = clear_after(trace, clearing, step)
            story = [Step(step.node, "this applies those of the last batch alone")]
            yield Finding(clearing.node, message, clearing, tuple(story), fix, symptom=_DROPPED)


def _cleared_too_late(trace: Trace, backward: Event, clearing: Event, step: Event) -> Finding:
    accumulates = clearing.region is not backward.region or not always_with(backward, clearing)
    if accumulates or accumulation_around(trace, step) or not always_with(backward, step):
        fix, remedy = clear_after(trace, clearing, step), None
    else:
        fix = clear_before(trace, clearing, backward)
        remedy = "move `zero_grad()` to before `backward()`"
    story = (
        Step(backward.node, "the gradients are computed here"),
        Step(step.node, "none are left for this step"),
    )
    message = f"the gradients are cleared before {optimizer_name(step)} steps on them"
    return Finding(clearing.node, message, clearing, story, fix, remedy)
