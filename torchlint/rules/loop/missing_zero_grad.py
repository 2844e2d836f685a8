from collections.abc import Iterator, Sequence

from torchlint.domain.events import Event, Loop
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Api, Instance, Symbol, Value
from torchlint.facts.accumulation import accumulation_around
from torchlint.facts.bindings import binder_of
from torchlint.facts.control import always_with, may_coincide
from torchlint.facts.graph import graph_behind
from torchlint.facts.order import (
    changing_tests,
    during,
    happens_every_pass,
    held_by,
    is_periodic,
    last_before,
    may_leave_early,
    repeats,
    round_with,
    rounds_around,
    span_of,
)
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import MUTATION, Trace, identity
from torchlint.fixes.build import make_fix, operand
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_after, add_before
from torchlint.libraries.pytorch.autograd import BACKWARD, READ_GRAD
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.updates import (
    MODULE_ZERO_GRAD,
    are_all_seen,
    clearings_in,
    has_unseen_clearing,
    identities,
    may_clear,
    model_runs,
    optimizer_name,
    optimizer_node,
    steps_in,
)
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax.names import root_name

_ADDED = shows("gradients_added")  # where no step of an optimizer lies between two passes


@file_rule(
    "TL305",
    "missing-zero-grad",
    Severity.WARNING,
    remedy="call this optimizer's `zero_grad()` once for each step, before the first `backward()` "
    "that the step should apply",
    symptom=shows("gradients_carried"),
)
def missing_zero_grad(trace: Trace) -> Iterator[Finding]:
    """An optimizer steps again and again, and its gradients are never cleared.

    `backward` adds to `.grad`. Unless it is cleared, each step applies the sum of all the
    gradients so far, and training overshoots or diverges. The rule looks at each optimizer and
    each branch by itself, and at updates written by hand. Clearing after the step, through the
    model, or every few batches is fine.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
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
    if not trace.find(BACKWARD):
        return
    steps, clearings = steps_in(trace), clearings_in(trace)
    reported = set()
    for step in steps:
        if step.node in reported:
            continue
        relevant = [each for each in clearings if may_clear(each, step, steps)]
        if is_partial := _leaves_some(trace, step, relevant):
            relevant = []
        if _reevaluates(step) and not during(relevant, step.index, step.stop):
            backwards = _backwards_for(trace, step, step.index)
        elif rounds_around(step):
            backwards = _uncleared_in_loop(trace, step, relevant)
        else:
            backwards = _uncleared_by_callers(trace, step, relevant)
        if backwards:
            reported.add(step.node)
            yield _finding(trace, step, backwards, steps, relevant, is_partial)
    yield from _updates_by_hand(trace, clearings)


def _leaves_some(trace: Trace, step: Event, clearings: list[Event]) -> bool:
    """Whether only modules are cleared, and a parameter that is trained lies in none of them."""
    if not clearings or not all(
        each.op == MODULE_ZERO_GRAD and are_all_seen(each) for each in clearings
    ):
        return False
    left = identities(step).difference(*map(identities, clearings))
    backward = last_before(trace.find(BACKWARD), step, step.region.entry)
    return backward is not None and not left.isdisjoint(graph_behind(backward).leaves)


def _reevaluates(step: Event) -> bool:
    """L-BFGS calls its closure many times in one step, so the closure must clear."""
    return isinstance(step.receiver, Instance) and step.receiver.is_a("torch.optim.LBFGS")


def _backwards_for(trace: Trace, step: Event, start: int) -> list[Event]:
    earlier = during(trace.find(BACKWARD), start, step.stop)
    return [each for each in earlier if may_coincide(each, step)]


def _uncleared_in_loop(trace: Trace, step: Event, clearings: Sequence[Event]) -> list[Event]:
    """The backward passes whose gradients are still there when the step comes round again."""
    rounds = rounds_around(step)
    for region, loop in rounds:
        backwards = _backwards_for(trace, step, region.start)
        again = [
            each
            for each in repeats(trace, step, loop)
            if each.receiver is step.receiver and each.index >= region.stop
        ]
        if not again and _is_cut_short(trace, step, loop):
            again = [step]
        if not backwards or not again:
            continue
        start, stop = span_of(loop)
        if changing_tests(step, region) and not is_periodic(step, region):
            start, stop = _widest(step, loop)  # it may step in the last pass alone
        for each in during(clearings, start, stop):
            if _is_rarer(trace, each, step, loop):
                continue
            if may_coincide(each, again[0] if region.holds(each) else step):
                return []
        return [] if has_unseen_clearing(trace, start, stop, step.receiver) else backwards
    return []


def _is_cut_short(trace: Trace, step: Event, loop: Loop) -> bool:
    """Within the steady pass of another, a loop is traced once, although it goes round."""
    named = trace.assignments(step.receiver)
    if loop.unrolled or len(loop.passes) > 1 or not named or named[0].index >= span_of(loop)[0]:
        return False
    is_steady = any(region is not each.passes[0] for region, each in rounds_around(step))
    return is_steady and not may_leave_early(loop)


def _is_rarer(trace: Trace, clearing: Event, step: Event, loop: Loop) -> bool:
    """Whether it stands under a test such as `if batch % 100 == 0`, and the step does not."""
    last = loop.passes[-1]
    again = held_by(repeats(trace, clearing, loop), last)
    is_rare = bool(again) and all(is_periodic(each, last) for each in again)
    return (
        is_rare and happens_every_pass(trace, step, loop) and _is_one_place(trace, clearing, loop)
    )


def _is_one_place(trace: Trace, clearing: Event, loop: Loop) -> bool:
    return all(
        each.node is clearing.node for each in during(trace.find(clearing.op), *span_of(loop))
    )


def _widest(step: Event, loop: Loop) -> tuple[int, int]:
    outermost = rounds_around(step)[-1][1]
    entry = step.region.entry
    return (entry.start, entry.stop) if outermost is loop else span_of(outermost)


def _uncleared_by_callers(trace: Trace, step: Event, clearings: Sequence[Event]) -> list[Event]:
    """A whole training step in a function that is called from elsewhere, and surely in a loop."""
    entry, optimizer = step.region.entry, step.receiver
    if entry.node is trace.module or not model_runs(trace, entry):
        return []
    if isinstance(optimizer, Instance):
        is_cleared = bool(clearings) or entry.node.contains(optimizer.node)
    else:
        is_cleared = bool(held_by(clearings, entry)) or "zero_grad" in trace.module.mentions
    owners = (each.receiver for each in step.region.outward())
    if is_cleared or any(isinstance(each, Instance) and _has_hooks(each) for each in owners):
        return []
    if has_unseen_clearing(trace, entry.start, entry.stop, optimizer):
        return []
    return _backwards_for(trace, step, entry.start)


def _has_hooks(owner: Instance) -> bool:
    """Whether a base class that was not seen may clear gradients around its methods."""
    return any(
        isinstance(each, Symbol) or (isinstance(each, Api) and each.name != MODULE)
        for each in owner.lineage
    )


def _finding(
    trace: Trace,
    step: Event,
    backwards: list[Event],
    steps: list[Event],
    clearings: Sequence[Event],
    is_partial: bool,
) -> Finding:
    story = [Step(backwards[-1].node, "this adds to the gradients of earlier steps")]
    message = f"{optimizer_name(step)} steps on gradients that are never cleared"
    if is_partial:
        message = f"{optimizer_name(step)} steps on gradients of which only some are cleared"
    elif elsewhere := held_by(clearings, step.region.entry):
        message = f"{optimizer_name(step)} steps again before its gradients are cleared"
        story.append(Step(elsewhere[0].node, "this does not run between two of those steps"))
    fix, remedy, symptom = None, None, None
    if step.index < backwards[-1].index:
        remedy = "call this optimizer's `zero_grad()` at the start of the closure"
        symptom = _ADDED
    elif first := _first_beside(trace, step, backwards, steps):
        fix = _fix(trace, step, first)
    else:
        fix = _fix(trace, step, step)
        remedy = "call this optimizer's `zero_grad()` right after its step"
    return Finding(step.node, message, step, tuple(story), fix, remedy, symptom)


def _first_beside(
    trace: Trace, step: Event, backwards: list[Event], steps: list[Event]
) -> Event | None:
    """The first backward pass of a step, unless the step may add up several batches."""
    earlier = during(steps, 0, backwards[-1].index)
    first = next(each for each in backwards if not earlier or each.index > earlier[-1].index)
    # What runs `backward` for its user may be accumulating, under a caller's `accumulate`.
    is_handed_over = not any(first.given.values())
    is_only = all(each.receiver is step.receiver for each in steps)
    if accumulation_around(trace, step) or (is_handed_over and is_only):
        return None
    is_tied = always_with(first, step) and always_with(step, first)
    return first if is_tied and first.region is step.region else None


def _fix(trace: Trace, step: Event, anchor: Event) -> Fix | None:
    module, written = trace.module, optimizer_node(step)
    if written is None or step.node.source is not module.source:
        return None
    code = f"{operand(written)}.zero_grad()"
    binder = binder_of(module, root_name(written) or written)
    if anchor is step or (binder and binder.start > anchor.node.start):
        edits = add_after(module, step.node, code)
    else:
        edits = add_before(module, anchor.node, code)
    return make_fix(f"add `{code}`", edits, safe=False)


def _updates_by_hand(trace: Trace, clearings: Sequence[Event]) -> Iterator[Finding]:
    """`weight -= rate * weight.grad`, in a loop."""
    backwards = trace.find(BACKWARD)
    rewrites = trace.assignments_to("data")
    for update in (*trace.find(MUTATION), *rewrites) if trace.find(READ_GRAD) else ():
        region, target = round_with(update, backwards), update.mutates or update["owner"]
        backward = last_before(backwards, update, region)
        if not (region.loop and backward and isinstance(target, Tensor)) or update.speculative:
            continue
        if any(each.stop > update.index for each in during(trace.find(STEP), 0, update.index)[-1:]):
            continue  # an optimizer's own code
        start, stop = span_of(region.loop)
        read = _own_gradient(update, target, backward)
        if not read or not _is_older(target, start) or len(region.loop.passes) < 2:
            continue
        if not _is_cleared(clearings, update, start, stop) and not has_unseen_clearing(
            trace, start, stop, target
        ):
            message = f"`{read.node.text}` is never cleared between updates"
            adds = Step(backward.node, "this adds to the gradients of earlier updates")
            remedy = f"set `{read.node.text} = None` after each update"
            yield Finding(read.node, message, read, (adds,), remedy=remedy, symptom=_ADDED)


def _is_cleared(clearings: Sequence[Event], update: Event, start: int, stop: int) -> bool:
    return any(may_coincide(each, update) for each in during(clearings, start, stop))


def _own_gradient(update: Event, target: Tensor, backward: Event) -> Event | None:
    """The read of a tensor's `.grad` that its update is computed from."""

    def is_recent(value: Value) -> bool:
        made = origin(value)
        return made is not None and made.index > backward.index

    operands = update.inputs if update.mutates else (update["value"],)
    events = (origin(each) for operand in operands for each in upstream(operand, is_recent))
    reads = (each for each in events if each and each.op == READ_GRAD)
    return next((each for each in reads if identity(each.receiver) is target.storage), None)


def _is_older(target: Tensor, start: int) -> bool:
    """Whether it was there before the loop: a tensor made in each pass starts with no gradient."""
    tensor = target.base or target
    return tensor.is_parameter or (tensor.origin is not None and tensor.origin.index < start)
