import re
from collections.abc import Iterator

from torchlint.domain.events import Event, Region
from torchlint.domain.values import Instance, Scope, Value
from torchlint.facts.graph import graph_behind
from torchlint.facts.order import during, first_after, held_by, last_before, rounds_around
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, operand
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_after
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD, READ_GRAD
from torchlint.libraries.pytorch.gradients import CLIPS, SCALE, UNKNOWN_STEP
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.updates import (
    MODULE_ZERO_GRAD,
    function_of,
    has_unreached,
    has_unseen_handler,
    identities,
    model_runs,
    optimizer_name,
    optimizer_node,
    steps_in,
)
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows

_READS_GRADIENTS = re.compile(r"(?<!zero_)(?<!no_)(?<!requires_)(?<!clip_)(?<!set_)grad|hook")


@file_rule(
    "TL307",
    "missing-step",
    Severity.WARNING,
    remedy="step this optimizer after `backward()`, and before its gradients are cleared",
    symptom=shows("never_stepped"),
)
def missing_step(trace: Trace) -> Iterator[Finding]:
    """A loop computes gradients for an optimizer that never steps.

    Its parameters keep their initial values. With two optimizers this is easy to miss, because
    the other one still brings the loss down.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```
    """
    backwards = trace.find(BACKWARD)
    steps = steps_in(trace) if backwards else []
    seen: set[Value] = set()
    for clearing in trace.find(optim.ZERO_GRAD, MODULE_ZERO_GRAD):
        rounds, optimizer = rounds_around(clearing), _optimizer_of(trace, clearing)
        if not rounds or optimizer is None or optimizer in seen:
            continue
        region, entry = rounds[0][0], clearing.region.entry
        backward = first_after(backwards, clearing, region)
        if not (backward := backward or last_before(backwards, clearing, region)):
            continue
        seen.add(optimizer)
        if held_by(trace.find(READ_GRAD), region) or _may_step(trace, optimizer, clearing, steps):
            continue
        if _may_step_unseen(trace, entry, entry.start, optimizer) or _studies_gradients(backward):
            continue
        is_direct = optimizer is clearing.receiver
        name = optimizer_name(clearing) if is_direct else f"`{trace.name_of(optimizer)}`"
        message = f"{name} has its gradients cleared, but never steps"
        unused = Step(backward.node, "it does not apply these gradients")
        fix = _fix(trace, clearing, backward) if is_direct else None
        yield Finding(clearing.node, message, clearing, (unused,), fix)
    yield from _never_used(trace, seen)


def _never_used(trace: Trace, cleared: set[Value]) -> Iterator[Finding]:
    """An optimizer that is made and then forgotten, in a run that steps no other."""
    for made in trace.find(*optim.CONSTRUCTORS):
        optimizer, entry = made.receiver, made.region.entry
        later = during(trace.find(BACKWARD), made.index, entry.stop)
        backward = next(filter(rounds_around, later), None)
        if backward is None or optimizer in cleared or made.speculative or made.fault:
            continue
        if held_by(trace.find(optim.STEP, UNKNOWN_STEP, READ_GRAD), entry):
            continue
        name, is_reached = (
            trace.name_of(optimizer),
            identities(made) & graph_behind(backward).leaves.keys(),
        )
        is_local = all(isinstance(each["owner"], Scope) for each in trace.assignments(optimizer))
        if not (name and is_reached and is_local) or _may_step(
            trace, optimizer, made, steps_in(trace)
        ):
            continue
        if _studies_gradients(backward):
            continue
        if not _may_step_unseen(trace, entry, made.index, optimizer):
            unused = Step(backward.node, "it does not apply these gradients")
            yield Finding(made.node, f"`{name}` never steps", made, (unused,))


def _studies_gradients(backward: Event) -> bool:
    """Whether its function reads them through a helper or a hook, as for a Fisher matrix."""
    function = function_of(backward).function
    words = function.node.mentions if function else ()
    is_hooked = "backward_hook" in backward.node.source.text
    return is_hooked or any(_READS_GRADIENTS.search(each) for each in words)


def _optimizer_of(trace: Trace, clearing: Event) -> Value | None:
    """The one that is cleared, or the one that was made for the module that is."""
    owner = clearing.receiver
    if clearing.op == optim.ZERO_GRAD:
        is_model = any(each.receiver is owner for each in trace.find(MODULE_CALL))
        return owner if optim.is_optimizer(owner) and not is_model else None
    made = during(trace.find(*optim.CONSTRUCTORS), clearing.region.entry.start, clearing.index)
    own = (each.receiver for each in made if identities(each) & identities(clearing))
    return next((each for each in own if trace.name_of(each)), None)


def _may_step(trace: Trace, optimizer: Value, clearing: Event, steps: list[Event]) -> bool:
    entry = clearing.region.entry
    if not isinstance(optimizer, Instance):
        unknown = held_by(trace.find(UNKNOWN_STEP), entry)
        outermost = rounds_around(clearing)[-1][0]
        nearby = [s for s in held_by(steps, entry) if outermost.holds(s) or s.op == optim.STEP]
        is_stepped = nearby or any(each.receiver is optimizer for each in unknown)
        # With no other model in sight, this may be one whose gradients are only looked at.
        return bool(is_stepped) or not model_runs(trace, entry)
    return any(
        each.receiver.node is optimizer.node or identities(each) & identities(clearing)
        if isinstance(each.receiver, Instance)
        else entry.holds(each)
        for each in steps
    )


def _may_step_unseen(trace: Trace, entry: Region, start: int, optimizer: Value) -> bool:
    is_handed_over = has_unseen_handler(trace, start, entry.stop, optimizer)
    return is_handed_over or has_unreached(trace, entry, "step")


def _fix(trace: Trace, clearing: Event, backward: Event) -> Fix | None:
    written, region = optimizer_node(clearing), backward.region
    if written is None or region is not clearing.region or backward.guard != clearing.guard:
        return None
    later = first_after(trace.find(BACKWARD, optim.ZERO_GRAD, *CLIPS), backward, region)
    if backward.index < clearing.index or (later and later.op != optim.ZERO_GRAD):
        return None
    needs_closure = isinstance(clearing.receiver, Instance) and clearing.receiver.is_a(
        "torch.optim.LBFGS"
    )
    if needs_closure or held_by(trace.find(SCALE), region):
        return None
    code = f"{operand(written)}.step()"
    return make_fix(f"add `{code}`", add_after(trace.module, backward.node, code), safe=False)
