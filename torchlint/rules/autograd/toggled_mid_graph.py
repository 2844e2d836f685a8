from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.toggles import (
    Toggle,
    is_meant_to_train,
    late_toggles,
)
from torchlint.facts.control import written_in
from torchlint.facts.order import region_around
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import (
    backward_passes,
)
from torchlint.fixes.freezing import move_toggle
from torchlint.rules.autograd.wording import owner_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import LATER_GRAPH_ERROR, shows


@file_rule(
    "TL201",
    "requires-grad-toggled-mid-graph",
    Severity.WARNING,
    remedy="freeze it only after `backward`",
    symptom=shows("toggled_mid_graph") | LATER_GRAPH_ERROR,
)
def toggled_mid_graph(trace: Trace) -> Iterator[Finding]:
    """`requires_grad` changes between a forward pass and its `backward`.

    A parameter gets a gradient only if it requires one both when it is used and when `backward`
    runs. Frozen in between, or thawed too late, it silently gets none, and its optimizer skips it.
    Freezing a discriminator for the whole of the generator's step is correct and is not reported.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1).requires_grad_(False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loss = model(torch.randn(8, 4, requires_grad=True)).mean()
    model.requires_grad_(True)
    loss.backward()
    optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1).requires_grad_(False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model.requires_grad_(True)
    loss = model(torch.randn(8, 4, requires_grad=True)).mean()
    loss.backward()
    optimizer.step()
    ```
    """
    for backward in backward_passes(trace):
        for toggle, lost, use in late_toggles(trace, backward):
            if not toggle.event.speculative and is_meant_to_train(trace, backward, lost):
                yield _finding(trace, backward, toggle, use)


def _finding(trace: Trace, backward: Event, toggle: Toggle, use: Event) -> Finding:
    region = region_around(use, backward)
    owner = owner_of(trace, use, toggle.cells)
    if toggle.flag:
        message = (
            f"{owner} is thawed only after its forward pass, so `backward` gives it no gradient"
        )
    else:
        message = (
            f"{owner} is frozen between its forward pass and `backward`, so it gets no gradient"
        )
    steps = (
        Step(
            written_in(use, region),
            f"the forward pass {'runs frozen' if toggle.flag else 'is'} here",
        ),
        Step(backward.node, "this leaves its gradient unset"),
    )
    node = written_in(toggle.event, region)
    fix = move_toggle(trace, toggle, use, backward)
    remedy = "thaw it before the forward pass" if toggle.flag else None
    return Finding(node, message, toggle.event, steps, fix, remedy)
