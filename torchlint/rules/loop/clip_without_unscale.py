from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.facts.training.gradients import scaled_backward
from torchlint.fixes.training import add_unscale
from torchlint.libraries.pytorch.gradients import CLIPS
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL313",
    "clip-without-unscale",
    Severity.WARNING,
    on=CLIPS,
    remedy="call `scaler.unscale_(optimizer)` before clipping",
    symptom=shows("still_scaled"),
)
def clip_without_unscale(clip: Event, trace: Trace) -> Iterator[Finding]:
    """Gradients are clipped while they are still multiplied by a `GradScaler`'s factor.

    The factor starts at 65536, so nearly every gradient is clipped, and the step then divides
    what is left by the same factor. Training slows to a crawl.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(100):
        optimizer.zero_grad()
        scaler.scale(model(torch.randn(8, 4)).pow(2).mean()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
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
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
    ```
    """
    if found := scaled_backward(trace, clip):
        message = "gradients are clipped while they are still multiplied by the scaler's factor"
        scaled = Step(found[0].node, "the loss is scaled here")
        yield Finding(clip.node, message, clip, (scaled,), add_unscale(trace, clip))
