"""Fixes that add the calls of a training step, or put them in order."""

from torchlint.domain.events import Event, Loop, Region
from torchlint.domain.objects import Instance
from torchlint.domain.values import Container
from torchlint.facts.batches import loaders_of, shuffling_samplers
from torchlint.facts.bindings import binder_of
from torchlint.facts.caller_inputs import runs_at
from torchlint.facts.callers import is_in_script, is_same_for_all
from torchlint.facts.control import always_with
from torchlint.facts.order import (
    during,
    first_after,
    held_by,
    round_with,
)
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import (
    identities,
    optimizer_node,
    steps_in,
)
from torchlint.facts.variables import is_builtin
from torchlint.fixes.build import make_fix, operand, wrap
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_after, add_before, move, siblings
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD, READ_GRAD
from torchlint.libraries.pytorch.gradients import (
    CLIPS,
    SCALE,
    SCALER_STEP,
    UNSCALE,
    UPDATE,
)
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import root_name


def make_list(trace: Trace, iterator: Container) -> Fix | None:
    node = iterator.node
    if not isinstance(node, (ir.Call, ir.Comprehension)) or node.source is not trace.module.source:
        return None
    if any(each.receiver is iterator for each in trace.find("next")):
        return None
    if not is_builtin(trace.module, node, "list"):
        return None
    is_enclosed = isinstance(node, ir.Comprehension) and node.text.startswith("(")
    edits = wrap(node, "list", "") if is_enclosed else wrap(node, "list(", ")")
    return make_fix("make it a list", edits, safe=False)


def add_set_epoch(trace: Trace, batches: Loop, epochs: Loop, sampler: Instance) -> Fix | None:
    outer, inner, loaders = epochs.node, batches.node, loaders_of(batches)
    if not (isinstance(outer, ir.For) and isinstance(inner, ir.For) and outer.contains(inner)):
        return None
    counts = isinstance(outer.target, ir.Name) and outer.iterable.text.startswith("range(")
    runs = {each.loop for each in trace.regions if each.loop and each.node is inner}
    if not counts or len(loaders) != 1 or loaders[0].slots.get("sampler") is not sampler:
        return None
    if not all(any(shuffling_samplers(each)) for each in runs):
        return None  # another sampler has no `set_epoch`
    names = {each.node.text for each in trace.assignments(loaders[0])}
    loader = next((each.text for each in ir.walk(inner.iterable) if each.text in names), None)
    if loader is None or inner.source is not trace.module.source:
        return None
    code = f"{loader}.sampler.set_epoch({outer.target.text})"
    return make_fix(f"add `{code}`", add_before(trace.module, inner, code), safe=False)


def add_unscale(trace: Trace, clip: Event) -> Fix | None:
    """Unscaling twice raises, so it must run exactly when the step does."""
    steps = held_by(trace.find(SCALER_STEP), clip.region)
    if len(steps) != 1 or len(held_by(trace.find(*CLIPS), clip.region)) != 1:
        return None
    step = steps[0]
    scaler, optimizer = step.given.get("self"), step.given.get("optimizer")
    if not (scaler and optimizer and step.region is clip.region and always_with(clip, step)):
        return None
    binder = binder_of(trace.module, root_name(optimizer) or optimizer)
    if binder and binder.start > clip.node.start:
        return None
    code = f"{operand(scaler)}.unscale_({optimizer.text})"
    return make_fix(f"add `{code}`", add_before(trace.module, clip.node, code), safe=False)


def add_update(trace: Trace, step: Event, region: Region) -> Fix | None:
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


def _is_tested_after(module: ir.Module, written: ir.Node, anchor: ir.Node) -> bool:
    """As by `if optimizer is not None:`, around the step alone."""
    around = (each for each in ancestors(module, written) if isinstance(each, ir.If))
    tests = (each.test for each in around if not each.contains(anchor))
    return any(each.text == written.text for each in ir.walk(*tests))


def _is_gradient_read_after(trace: Trace, step: Event) -> bool:
    """Once it is cleared, `grad` is None."""
    events, runs = trace.find(READ_GRAD, BACKWARD), runs_at(trace, step.node)
    following = (first_after(events, each, each.region.entry) for each in runs)
    return any(each and each.op == READ_GRAD for each in following)


def _last_on_same_gradients(trace: Trace, step: Event) -> Event | None:
    """Other optimizers may hold the same parameters. None if their steps are not beside it."""
    scope = round_with(step, trace.find(BACKWARD))
    backward = first_after(trace.find(BACKWARD), step, scope)
    later = during(steps_in(trace), step.stop, backward.index if backward else scope.stop)
    sharing = [e for e in later if e.node is not step.node and identities(e) & identities(step)]
    last = sharing[-1] if sharing else step
    return last if last.region is step.region and always_with(step, last) else None


def add_zero_grad(trace: Trace, step: Event, anchor: Event) -> Fix | None:
    module, written = trace.module, optimizer_node(step)
    if written is None or step.node.source is not module.source:
        return None
    code = f"{operand(written)}.zero_grad()"
    binder = binder_of(module, root_name(written) or written)
    is_bound_later = binder and binder.start > anchor.node.start
    if anchor is step or is_bound_later or _is_tested_after(module, written, anchor.node):
        last = _last_on_same_gradients(trace, step)
        is_free = last and not _is_gradient_read_after(trace, last)
        edits = add_after(module, last.node, code) if last and is_free else None
    else:
        edits = add_before(module, anchor.node, code)
    return make_fix(f"add `{code}`", edits, safe=False)


def clear_before(trace: Trace, clearing: Event, last: Event) -> Fix | None:
    """Before the first of the backward passes that add up to one step."""
    earlier = during(steps_in(trace), last.region.start, last.index)
    start = earlier[-1].index if earlier else last.region.start
    first = during(trace.find(BACKWARD), start, last.index + 1)[0]
    edits = move(trace.module, clearing.node, first.node, after=False)
    return make_fix("clear before `backward`", edits, safe=False)


def step_after(trace: Trace, step: Event, backward: Event) -> Fix | None:
    """Not with a scaler, whose `update` would have to move too."""
    is_scaled = held_by(trace.find(SCALER_STEP), round_with(step, trace.find(BACKWARD)))
    edits = None if is_scaled else move(trace.module, step.node, backward.node, after=True)
    return make_fix("step after `backward`", edits, safe=False)


def delay_only_step(trace: Trace, step: Event, backward: Event) -> Fix | None:
    """Where an iteration has one step and one `backward`, and they are the wrong way round."""
    region = step.region
    is_only = list(held_by(trace.find(BACKWARD), region)) == [backward]
    if not is_only or backward.region is not region or len(held_by(steps_in(trace), region)) > 1:
        return None
    return step_after(trace, step, backward)


def clear_after(trace: Trace, clearing: Event, step: Event) -> Fix | None:
    """Clearing more often than the step runs would still throw batches away."""
    last = _last_on_same_gradients(trace, step)
    edits = move(trace.module, clearing.node, last.node, after=True) if last else None
    return make_fix(
        "clear after the step", edits if always_with(clearing, step) else None, safe=False
    )


def move_clip(trace: Trace, clip: Event, missed: Event) -> Fix | None:
    """Past the `backward` or the step that it misses, unless one statement holds them both."""
    is_early, backwards = missed.op == BACKWARD, trace.find(BACKWARD)
    pair = siblings(trace.module, clip.node, missed.node)
    others = steps_in(trace) if is_early else backwards
    if pair is None or any(pair[1].contains(each.node) for each in others):
        return None
    edits = move(trace.module, clip.node, missed.node, after=is_early)
    return make_fix("clip between `backward` and the step", edits, safe=False)


def add_step(trace: Trace, clearing: Event, backward: Event) -> Fix | None:
    written, region = optimizer_node(clearing), backward.region
    if written is None or region is not clearing.region or backward.guard != clearing.guard:
        return None
    later = first_after(trace.find(BACKWARD, GRAD, optim.ZERO_GRAD, *CLIPS), backward, region)
    if backward.index < clearing.index or (later and later.op != optim.ZERO_GRAD):
        return None
    needs_closure = isinstance(clearing.receiver, Instance) and clearing.receiver.is_a(
        "torch.optim.LBFGS"
    )
    if needs_closure or held_by(trace.find(SCALE), region):
        return None
    code = f"{operand(written)}.step()"
    return make_fix(f"add `{code}`", add_after(trace.module, backward.node, code), safe=False)
