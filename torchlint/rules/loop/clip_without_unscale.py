from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.control import always_with
from torchlint.facts.order import held_by
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, operand
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_before
from torchlint.libraries.pytorch.gradients import CLIPS, SCALER_STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.scaling import scaled_backward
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
        yield Finding(clip.node, message, clip, (scaled,), _fix(trace, clip))


def _fix(trace: Trace, clip: Event) -> Fix | None:
    """Unscaling twice raises, so it must run exactly when the step does."""
    steps = held_by(trace.find(SCALER_STEP), clip.region)
    if len(steps) != 1 or len(held_by(trace.find(*CLIPS), clip.region)) != 1:
        return None
    step = steps[0]
    scaler, optimizer = step.given.get("self"), step.given.get("optimizer")
    if not (scaler and optimizer and step.region is clip.region and always_with(clip, step)):
        return None
    code = f"{operand(scaler)}.unscale_({optimizer.text})"
    return make_fix(f"add `{code}`", add_before(trace.module, clip.node, code), safe=False)
