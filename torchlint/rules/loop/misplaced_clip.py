from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import NONE, as_number
from torchlint.facts.order import held_by, round_with
from torchlint.facts.trace import Trace
from torchlint.facts.training.gradients import missed_by_clip
from torchlint.fixes.training import move_clip
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.gradients import CLIPS, SCALE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows

_ONLY_MEASURES = 1e5  # with a limit this high, the call is there for the norm that it returns
_UNSCALE_FIRST = "after `backward()`, call `scaler.unscale_(optimizer)`, clip, and then step"


@rule(
    "TL312",
    "misplaced-clip",
    Severity.WARNING,
    on=CLIPS,
    remedy="clip after `backward()` and before the step",
    symptom=shows("clip_without_effect"),
)
def misplaced_clip(clip: Event, trace: Trace) -> Iterator[Finding]:
    """Gradients are clipped before `backward` computes them, or after the step has used them.

    Either way the optimizer gets the gradients unclipped.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    ```
    """
    is_limit = (as_number(clip.args.get("max_norm", NONE)) or 0) < _ONLY_MEASURES
    if not is_limit or (missed := missed_by_clip(trace, clip)) is None:
        return
    is_early = missed.op == BACKWARD
    when = "before `backward` computes them" if is_early else "after the step has used them"
    is_scaled = held_by(trace.find(SCALE), round_with(clip, trace.find(BACKWARD)))
    yield Finding(
        clip.node,
        f"gradients are clipped {when}",
        clip,
        (Step(missed.node, "they are computed here" if is_early else "they are applied here"),),
        None if is_scaled else move_clip(trace, clip, missed),
        _UNSCALE_FIRST if is_scaled else None,
    )
