from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.order import (
    held_by,
    held_within,
)
from torchlint.facts.trace import Trace
from torchlint.facts.training.by_hand import uncleared_updates_by_hand
from torchlint.facts.training.carried import Carried, carried_into, first_backward_of
from torchlint.facts.training.updates import (
    steps_in,
)
from torchlint.fixes.training import add_zero_grad
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import optimizer_name
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows

_ADDED = shows("gradients_added")  # where no step of an optimizer lies between two passes


@file_rule(
    "TL305",
    "missing-zero-grad",
    Severity.WARNING,
    remedy="call this optimizer's `zero_grad()` once for each step, before the first `backward()` "
    "that the step should apply",
    symptom=shows("gradients_carried"),
)
def missing_zero_grad(trace: Trace) -> Iterator[Finding]:
    """An optimizer steps again and again, and its gradients are never cleared.

    `backward` adds to `.grad`. Unless it is cleared, each step applies the sum of all the
    gradients so far, and training overshoots or diverges. The rule looks at each optimizer and
    each branch by itself, and at updates written by hand. Clearing after the step, through the
    model, or every few batches is fine.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        model(torch.randn(8, 4)).pow(2).mean().backward()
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
    reported = set()
    for step in steps_in(trace) if trace.find(BACKWARD) else ():
        if step.node not in reported and (found := carried_into(trace, step)):
            reported.add(step.node)
            yield _finding(trace, step, found)
    for read, backward in uncleared_updates_by_hand(trace):
        message = f"`{read.node.text}` is never cleared between updates"
        adds = Step(backward.node, "this adds to the gradients of earlier updates")
        remedy = f"set `{read.node.text} = None` after each update"
        yield Finding(read.node, message, read, (adds,), remedy=remedy, symptom=_ADDED)


def _finding(trace: Trace, step: Event, found: Carried) -> Finding:
    story = [Step(found.backwards[-1].node, "this adds to the gradients of earlier steps")]
    message = f"{optimizer_name(step)} steps on gradients that are never cleared"
    if found.is_partial:
        message = f"{optimizer_name(step)} steps on gradients of which only some are cleared"
    elif elsewhere := held_by(found.clearings, step.region.entry):
        message = f"{optimizer_name(step)} steps again before its gradients are cleared"
        story.append(Step(elsewhere[0].node, "this does not run between two of those steps"))
    fix, remedy, symptom = None, None, None
    if held_within(found.backwards, step):
        remedy = "call this optimizer's `zero_grad()` at the start of the closure"
        symptom = _ADDED
    elif first := first_backward_of(trace, step, found.backwards):
        fix = add_zero_grad(trace, step, first)
    else:
        fix = add_zero_grad(trace, step, step)
        remedy = "call this optimizer's `zero_grad()` right after its step"
    return Finding(step.node, message, step, tuple(story), fix, remedy, symptom)
