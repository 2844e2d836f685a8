from collections.abc import Iterator

from torchlint.domain.values import NONE
from torchlint.facts.trace import Trace
from torchlint.facts.training.idle_steps import lacks_backward
from torchlint.facts.training.updates import steps_in
from torchlint.rules.finding import Finding
from torchlint.rules.loop.wording import optimizer_name
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL308",
    "missing-backward",
    Severity.WARNING,
    remedy="call `backward()` on the loss before the step",
    symptom=shows("idle_step"),
)
def missing_backward(trace: Trace) -> Iterator[Finding]:
    """A loop runs the model and steps the optimizer, but never computes gradients.

    An optimizer skips each parameter that has no gradient, so nothing raises and nothing is learnt.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 4)).pow(2).mean()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 4)).pow(2).mean()
        loss.backward()
        optimizer.step()
    ```
    """
    for step in steps_in(trace):
        if step.args.get("closure", NONE) == NONE and lacks_backward(trace, step):
            message = f"{optimizer_name(step)} steps, but no `backward` has computed its gradients"
            yield Finding(step.node, message, step)
