from collections.abc import Iterator

from torchlint.facts.precision import scaled_without_autocast
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL743",
    "scaler-without-autocast",
    Severity.WARNING,
    remedy="run the forward pass under `torch.autocast`",
)
def scaler_without_autocast(trace: Trace) -> Iterator[Finding]:
    """A loss is scaled, but the forward pass never runs under autocast.

    The scaler only protects gradients in float16. Without autocast all is computed in float32, as
    slowly and in as much memory as before.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    loss = model(torch.rand(2, 4)).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    with torch.autocast("cpu", dtype=torch.float16):
        loss = model(torch.rand(2, 4)).sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    ```
    """
    for event in scaled_without_autocast(trace):
        story = tuple(
            Step(each, "the scaler is made here") for each in made_at(event.receiver, event)
        )
        yield Finding(
            event.node,
            "the loss is scaled, but nothing runs under autocast, so all stays float32",
            event,
            story,
        )
