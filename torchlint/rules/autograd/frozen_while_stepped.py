from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.toggles import starved
from torchlint.facts.control import written_in
from torchlint.facts.order import region_around
from torchlint.facts.trace import Trace
from torchlint.fixes.freezing import thaw
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.autograd.wording import named, owner_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import LATER_GRAPH_ERROR, shows


@rule(
    "TL202",
    "frozen-while-stepped",
    Severity.WARNING,
    on=STEP,
    remedy="set `requires_grad` back to `True` before the forward pass that trains them",
    symptom=shows("idle_step") | LATER_GRAPH_ERROR,
)
def frozen_while_stepped(step: Event, trace: Trace) -> Iterator[Finding]:
    """An optimizer steps while all of its parameters are frozen.

    They have no gradients, so the step does nothing. This is the usual GAN loop with one half of
    the idiom missing: the discriminator is frozen for the generator's step and never thawed.

    ## Bad
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
    for noise in torch.randn(100, 8, 4):
        critic.requires_grad_(False)
        optimizer.zero_grad()
        critic(maker(noise)).mean().backward()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
    for noise in torch.randn(100, 8, 4):
        critic.requires_grad_(True)
        optimizer.zero_grad()
        critic(maker(noise)).mean().backward()
        optimizer.step()
    ```
    """
    found = starved(trace, step)
    if found is None:
        return
    freeze, backward, use, cells = found
    region = region_around(freeze.event, step)
    owner, optimizer = owner_of(trace, use, cells), named(trace, step.receiver, "its optimizer")
    steps = (
        Step(written_in(backward, region), "this gives it no gradient"),
        Step(step.node, "so this step changes nothing"),
    )
    message = (
        f"{owner} is frozen here and is still frozen when {optimizer} steps, so it never learns"
    )
    fix = thaw(trace, use, backward, cells)
    yield Finding(written_in(freeze.event, region), message, freeze.event, steps, fix)
