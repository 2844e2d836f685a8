from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.reuse import overwritten_before
from torchlint.facts.control import written_in
from torchlint.facts.order import region_around
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import backward_passes, cells_held
from torchlint.fixes.training import delay_only_step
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
        if found := overwritten_before(trace, backward):
            yield _finding(trace, backward, *found)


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
    fix = delay_only_step(trace, step, backward)
    return Finding(written_in(backward, region), message, backward, steps, fix)
