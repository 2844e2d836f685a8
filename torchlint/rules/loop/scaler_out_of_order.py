from collections.abc import Iterator

from torchlint.domain.events import Event, Region
from torchlint.domain.values import Instance
from torchlint.facts.absence import may_be_touched
from torchlint.facts.callers import is_in_script, is_same_for_all
from torchlint.facts.control import always_with
from torchlint.facts.order import (
    during,
    first_after,
    happens_every_pass,
    held_by,
    is_periodic,
    last_before,
    repeats,
    rounds_around,
    span_of,
)
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, operand
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_after
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.gradients import SCALE, SCALER_STEP, UNSCALE, UPDATE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.scaling import may_be_enabled
from torchlint.rules.loop.updates import has_unseen_backward, optimizer_name
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later


@rule(
    "TL316",
    "scaler-out-of-order",
    Severity.ERROR,
    on=(SCALER_STEP, UNSCALE),
    remedy="for each step: `scale(loss).backward()`, at most one `unscale_`, `step`, then `update`",
    symptom=raises_later(r"update\(\)|unscale_|inf checks|_scale is None"),
)
def scaler_out_of_order(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `GradScaler` is used in an order that it refuses.

    It raises when it steps or unscales before it has scaled a loss, and when it does either a
    second time for one optimizer with no `update()` in between. A scaler that is disabled, as on
    a machine with no GPU, checks none of this.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(100):
        optimizer.zero_grad()
        scaler.scale(model(torch.randn(8, 4)).pow(2).mean()).backward()
        scaler.step(optimizer)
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
    entry = event.region.entry
    if not may_be_enabled(event, event) or may_be_touched(
        trace, entry.start, entry.stop, event.receiver
    ):
        return
    if finding := _never_scaled(trace, event) or _after_step(trace, event) or _again(trace, event):
        yield finding


def _never_scaled(trace: Trace, event: Event) -> Finding | None:
    entry = event.region.entry
    backward = last_before(trace.find(BACKWARD), event, entry)
    if not backward or not always_with(event, backward):
        return None
    if last_before(trace.find(SCALE, SCALER_STEP, UNSCALE), event, entry):
        return None
    scaler = event.receiver
    is_own = isinstance(scaler, Instance) and entry.node.contains(scaler.node)
    if "scale" in trace.module.mentions and entry.node is not trace.module and not is_own:
        return None  # the caller may have scaled the loss
    if has_unseen_backward(trace, event.region.start, event.index):
        return None
    plain = Step(backward.node, "this loss did not go through `scale`")
    return Finding(
        event.node, f"`{event.name}` is called before any loss is scaled", event, (plain,)
    )


def _after_step(trace: Trace, event: Event) -> Finding | None:
    """Within one pass: `unscale_` or `step` after a step, or `unscale_` after itself."""
    earlier = trace.find(SCALER_STEP, UPDATE, *([UNSCALE] * (event.op == UNSCALE)))
    own = [each for each in earlier if each.op == UPDATE or _is_alike(each, event)]
    rounds = rounds_around(event)
    last = last_before(own, event, rounds[0][0] if rounds else event.region.entry)
    if not last or last.op == UPDATE or not always_with(event, last):
        return None
    message = f"`{event.name}` follows `{last.name}` for {optimizer_name(event)} with no `update`"
    return Finding(event.node, message, event, (Step(last.node, "this came first"),))


def _is_alike(first: Event, second: Event) -> bool:
    return first.receiver is second.receiver and first["optimizer"] is second["optimizer"]


def _again(trace: Trace, event: Event) -> Finding | None:
    """From one pass to the next."""
    rounds = rounds_around(event)
    if not rounds:
        return None
    region, loop = rounds[0]
    if not any(
        _is_alike(each, event) and each.index > event.index for each in repeats(trace, event, loop)
    ):
        return None
    updates = during(trace.find(UPDATE), *span_of(loop))
    every_pass = happens_every_pass(trace, event, loop)
    message = f"`{event.name}` runs again for {optimizer_name(event)} before any `update`"
    if updates:
        own = held_by(updates, region)
        if not (every_pass and own and all(is_periodic(each, region) for each in own)):
            return None
        return Finding(event.node, message, event, (Step(own[0].node, "this skips some passes"),))
    if first_after(trace.find(SCALER_STEP), event, region) or not (
        every_pass or is_periodic(event, region)
    ):
        return None
    return Finding(event.node, message, event, fix=_add_update(trace, event, region))


def _add_update(trace: Trace, step: Event, region: Region) -> Fix | None:
    """`update` raises if no step has come since the last, and ends the pass for all optimizers."""
    scaler, uses = step.given.get("self"), trace.find(UNSCALE, SCALE)
    if scaler is None or step.op == UNSCALE or step.region is not region:
        return None
    if held_by(trace.find(UPDATE), region.entry) or first_after(uses, step, region):
        return None
    code = f"{operand(scaler)}.update()"
    is_proven = is_in_script(trace, step) and is_same_for_all(trace, step, scaler)
    is_proven &= not trace.find(UPDATE)
    return make_fix(f"add `{code}`", add_after(trace.module, step.node, code), safe=is_proven)
