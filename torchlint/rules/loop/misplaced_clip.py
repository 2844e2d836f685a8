from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import NONE, as_number
from torchlint.facts.control import always_with
from torchlint.facts.order import during, first_after, held_by, in_order, last_before, round_with
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.gradients import CLIPS, SCALE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.moving import move
from torchlint.rules.loop.updates import clearings_in, has_unseen_backward, may_overlap, steps_in
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows

_ONLY_MEASURES = 1e5  # with a limit this high, the call is there for the norm that it returns


@file_rule(
    "TL312",
    "misplaced-clip",
    Severity.WARNING,
    remedy="clip after `backward()` and before the step",
    symptom=shows("clip_without_effect"),
)
def misplaced_clip(trace: Trace) -> Iterator[Finding]:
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
    clips, backwards = trace.find(*CLIPS), trace.find(BACKWARD)
    steps = steps_in(trace) if clips else []
    for clip in clips:
        if (as_number(clip.args.get("max_norm", NONE)) or 0) >= _ONLY_MEASURES:
            continue
        scope = round_with(clip, backwards)
        if any(each.index < clip.index < each.stop for each in steps):
            continue  # in a closure, or in an optimizer's own `step`
        own = (each for each in held_by(steps, scope) if may_overlap(each, clip))
        timeline = in_order(held_by(backwards, scope), own)
        before, after = last_before(timeline, clip, scope), first_after(timeline, clip, scope)
        if (before and before.op == BACKWARD) or (after and after.op != BACKWARD):
            continue
        if has_unseen_backward(trace, before.stop if before else scope.start, clip.index):
            continue
        is_scaled = bool(held_by(trace.find(SCALE), scope))
        if after and (not before or during(clearings_in(trace), before.index, clip.index)):
            message = "gradients are clipped before `backward` computes them"
            yield _finding(trace, clip, after, message, is_scaled)
        elif before and _is_tied(before, clip):
            message = "gradients are clipped after the step has used them"
            yield _finding(trace, clip, before, message, is_scaled)


def _is_tied(step: Event, clip: Event) -> bool:
    return always_with(clip, step) or always_with(step, clip)


def _finding(trace: Trace, clip: Event, anchor: Event, message: str, is_scaled: bool) -> Finding:
    is_early = anchor.op == BACKWARD
    edits = None if is_scaled else move(trace.module, clip.node, anchor.node, after=is_early)
    fix = make_fix("clip between `backward` and the step", edits, safe=False)
    story = Step(anchor.node, "they are computed here" if is_early else "they are applied here")
    remedy = "after `backward()`, call `scaler.unscale_(optimizer)`, clip, and then step"
    return Finding(clip.node, message, clip, (story,), fix, remedy if is_scaled else None)
