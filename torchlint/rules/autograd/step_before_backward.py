from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Cell
from torchlint.facts.control import always_with, written_in
from torchlint.facts.graph import graph_behind, is_model_call
from torchlint.facts.passes import surely_run
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.autograd.backward_twice import freed_before
from torchlint.rules.autograd.updates import (
    backward_passes,
    cells_held,
    cells_of,
    in_same_run,
    passes_feeding,
    region_around,
)
from torchlint.rules.autograd.wording import named, owner_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later


@file_rule(
    "TL222",
    "step-before-backward",
    Severity.ERROR,
    remedy="run the forward pass again after the step, detach what is reused, or step later",
    symptom=raises_later("modified by an inplace operation", "graph"),
)
def step_before_backward(trace: Trace) -> Iterator[Finding]:
    """An optimizer changes weights between a forward pass and the `backward` that needs them.

    The graph keeps the weights that it was computed with, and a step overwrites them.
    `retain_graph=True` does not help. Before torch 1.5 this ran, with wrong gradients.

    ## Bad
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
    maker_loss = -critic(maker(torch.randn(8, 4))).mean()
    critic(torch.randn(8, 4)).mean().backward()
    optimizer.step()
    maker_loss.backward()
    ```

    ## Good
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
    critic(torch.randn(8, 4)).mean().backward()
    optimizer.step()
    maker_loss = -critic(maker(torch.randn(8, 4))).mean()
    maker_loss.backward()
    ```
    """
    for backward in backward_passes(trace):
        start = min((each.index for each in graph_behind(backward).events), default=backward.index)
        for step in in_same_run(trace, backward, STEP):
            is_between = start < step.index and step.stop <= backward.index
            if is_between and (always_with(backward, step) or always_with(step, backward)):
                use = _stale_use(trace, backward, step)
                if use and not freed_before(trace, backward):
                    yield _finding(trace, backward, step, use)
                    break


def _stale_use(trace: Trace, backward: Event, step: Event) -> Event | None:
    """A step changes only the parameters that have a gradient."""
    graded = {cell for e in passes_feeding(trace, step) for cell in graph_behind(e).leaves}
    changed = cells_held(step) & graded
    uses = surely_run(trace, backward) if changed else []
    return next((e for e in uses if e.index < step.index and _kept_by(e) & changed), None)


def _kept_by(event: Event) -> set[Cell]:
    if is_model_call(event) or (event.layer and event.name == "forward"):
        return cells_of(event.inputs)
    return {each.storage for each in event.saves}


def _finding(trace: Trace, backward: Event, step: Event, use: Event) -> Finding:
    region, owner = region_around(use, backward), owner_of(trace, use, cells_held(step))
    optimizer = named(trace, step.receiver, "its optimizer")
    message = (
        f"this `backward` needs the weights of {owner} as they were before {optimizer} stepped"
    )
    steps = (
        Step(written_in(use, region), "the forward pass keeps them here"),
        Step(written_in(step, region), "the step overwrites them"),
    )
    return Finding(written_in(backward, region), message, backward, steps)
