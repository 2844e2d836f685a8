from collections.abc import Iterator

from torchlint.facts.control import always_with
from torchlint.facts.trace import Trace
from torchlint.facts.training.gradients import scaled_backward
from torchlint.facts.training.updates import steps_in
from torchlint.libraries.pytorch.gradients import SCALE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import optimizer_name
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL315",
    "step-on-scaled-gradients",
    Severity.WARNING,
    remedy="step with `scaler.step(optimizer)`, and then call `scaler.update()`",
    symptom=shows("still_scaled"),
)
def step_on_scaled_gradients(trace: Trace) -> Iterator[Finding]:
    """An optimizer steps by itself after the backward pass of a scaled loss.

    Only `scaler.step` divides the gradients by the scaler's factor, which starts at 65536, and
    skips the steps whose gradients have overflowed.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(100):
        optimizer.zero_grad()
        scaler.scale(model(torch.randn(8, 4)).pow(2).mean()).backward()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(100):
        optimizer.zero_grad()
        scaler.scale(model(torch.randn(8, 4)).pow(2).mean()).backward()
        scaler.step(optimizer)
        scaler.update()
    ```
    """
    for step in steps_in(trace) if trace.find(SCALE) else ():
        found = scaled_backward(trace, step)
        if found and not step.speculative and always_with(step, found[1]):
            message = f"{optimizer_name(step)} steps on gradients that are still scaled"
            yield Finding(
                step.node, message, step, (Step(found[0].node, "the loss is scaled here"),)
            )
