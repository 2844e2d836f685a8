"""Gradients that are still there from an earlier step when the next one applies them."""

from collections.abc import Sequence
from typing import NamedTuple

from torchlint.domain.events import UNKNOWN_CALL, Event, Loop, Region
from torchlint.domain.objects import Instance
from torchlint.domain.values import Api, Items, Symbol
from torchlint.facts.absence import attributes_in
from torchlint.facts.accumulation import accumulation_around
from torchlint.facts.batches import batch_round
from torchlint.facts.control import always_with, may_coincide
from torchlint.facts.graph import graph_behind
from torchlint.facts.order import (
    changing_tests,
    during,
    function_of,
    happens_every_pass,
    held_by,
    held_within,
    in_order,
    is_periodic,
    last_before,
    may_leave_early,
    repeats,
    rounds_around,
    span_of,
)
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.facts.training.gradients import COMPUTED, Phase, State, latest, states_at
from torchlint.facts.training.unseen import has_unseen_clearing
from torchlint.facts.training.updates import (
    MODULE_ZERO_GRAD,
    are_all_seen,
    clearings_for,
    identities,
    is_handed_over,
    may_clear,
    model_runs,
    steps_in,
)
from torchlint.facts.uses import calls_of, consumers
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.checkpoints import SAVE, STATE_DICT
from torchlint.libraries.pytorch.gradients import SCALE
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL
from torchlint.libraries.pytorch.optim import ZERO_GRAD
from torchlint.syntax import ir

_CLOCKS = "time.time time.perf_counter time.monotonic timeit.default_timer torch.cuda.Event".split()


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
    """Tests that cannot be read may be linked, so a clearing on any path of the loop counts."""
    earlier = _step_before(trace, step)
    for region, loop in rounds_around(step):
        start, stop = span_of(loop)
        is_again = earlier is not None and start <= earlier.index < region.start
        backwards = _backwards_for(trace, step, region.start)
        if not backwards or not (is_again or _comes_round(trace, step, region, loop)):
            continue
        # Under `accumulate`, a loop over the parts of a batch steps only once.
        is_in_parts = isinstance(loop.iterable, Items) and accumulation_around(trace, step)
        if is_in_parts or (changing_tests(step, region) and not is_periodic(step, region)):
            start, stop = _widest(step, loop)  # it may step in the last pass alone
        for each in during(clearings, start, stop):
            other = earlier if earlier and is_again and region.holds(each) else step
            if may_coincide(each, other) and not _is_rarer(trace, each, step, loop):
                return []
        return [] if has_unseen_clearing(trace, start, stop, step.receiver) else backwards
    return []


def _clearings_of_others(trace: Trace, step: Event) -> list[Event]:
    """Those beside a step that are for other optimizers, which step there too.

    Code that clears gradients itself does not leave that to its caller or its base class.
    """
    function = function_of(step)
    stepping = {each.receiver for each in held_by(steps_in(trace), function)}
    return [
        each
        for each in held_by(trace.find(ZERO_GRAD), function)
        if each.receiver in stepping and function_of(each) is function
        if not may_clear(trace, each, step)
    ]


def _comes_round(trace: Trace, step: Event, region: Region, loop: Loop) -> bool:
    """Whether a step that was traced in one pass of a loop runs in more of them.

    The first pass may be none of a period's. Within the steady pass of another, a loop gets one.
    """
    named = trace.assignments(step.receiver)
    if loop.unrolled or not named or named[0].index >= span_of(loop)[0]:
        return False
    if len(loop.passes) > 1:
        jumps = (each for each in trace.turns if isinstance(each.node, (ir.Jump, ir.Return)))
        is_last = any(each.region is region and each.guard == step.guard for each in jumps)
        return region is loop.passes[-1] and is_periodic(step, region) and not is_last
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
    others = _clearings_of_others(trace, step)
    if isinstance(optimizer, Instance):
        is_cleared = bool(clearings) or entry.node.contains(optimizer.node)
    else:
        made = origin(optimizer)
        is_cleared = bool(held_by(clearings, entry)) or _may_be_cleared_in_file(trace, others)
        is_cleared |= made is not None and made.op == UNKNOWN_CALL and entry.holds(made)
    owners = (each.receiver for each in step.region.outward())
    is_left = not others and any(isinstance(e, Instance) and _has_hooks(e) for e in owners)
    if is_cleared or is_left or has_unseen_clearing(trace, entry.start, entry.stop, optimizer):
        return []
    # Where an unseen context or decorator stands around the pass, that may be what clears.
    return [e for e in _backwards_for(trace, step, entry.start) if e.grad_enabled is not None]


def _may_be_cleared_in_file(trace: Trace, others: list[Event]) -> bool:
    """Whether the file spells a `zero_grad` that is none of those for other optimizers."""
    if not others:
        return "zero_grad" in attributes_in(trace.module)
    theirs = {each.node.text for each in others}
    calls = (each for each in ir.walk(trace.module) if isinstance(each, ir.Call))
    return any("zero_grad" in each.callee.text and each.text not in theirs for each in calls)


def _has_hooks(owner: Instance) -> bool:
    """Whether a base class that was not seen may clear gradients around its methods."""
    return any(
        isinstance(each, Symbol) or (isinstance(each, Api) and each.name != MODULE)
        for each in owner.lineage
    )


class Carried(NamedTuple):
    """`backwards` add to gradients that a step has applied. `clearings` come at other times."""

    backwards: list[Event]
    clearings: list[Event]
    is_partial: bool  # the clearings reach only some of the parameters


def carried_into(trace: Trace, step: Event) -> Carried | None:
    clearings = clearings_for(trace, step)
    if is_partial := _leaves_some(trace, step, clearings):
        clearings = []
    if _reevaluates(step) and not held_within(clearings, step):
        backwards = _backwards_for(trace, step, step.index)
    elif rounds_around(step):
        backwards = _uncleared_in_loop(trace, step, clearings)
    else:
        backwards = _uncleared_by_callers(trace, step, clearings)
    is_wrong = backwards and not _is_only_timed(trace, step, backwards[-1])
    return Carried(backwards, clearings, is_partial) if is_wrong else None


def _step_before(trace: Trace, step: Event) -> Event | None:
    """The latest step whose gradients a backward pass adds to, on the way to this one."""
    entry, pending, used = step.region.entry, [step], list[State]()
    for later in pending:
        states = states_at(trace, later, step, entry)
        pending += {s.since for s in states if s.since and s.phase in COMPUTED} - set(pending)
        used += states if later is not step else []
    return latest(used, Phase.USED)


def _is_only_timed(trace: Trace, step: Event, backward: Event) -> bool:
    """Whether a clock is read around steps on no batches, and nothing looks at what they learn."""
    entry, rounds = step.region.entry, rounds_around(step)
    clocks = held_by(in_order(calls_of(trace, *_CLOCKS)), entry) if rounds else ()
    if len(clocks) < 2 or not clocks[0].index < step.index < clocks[-1].index:
        return False
    loss = origin(backward.receiver)
    is_kept = held_by(trace.find(STATE_DICT, SAVE, f"{MODULE}.eval"), entry)
    if batch_round(trace, step) or loss is None or is_kept:
        return False
    is_read = any(each.op not in (BACKWARD, SCALE) for each in consumers(trace, loss, ()))
    later = during(trace.find(MODULE_CALL), span_of(rounds[-1][1])[1], entry.stop)
    return not is_read and all(map(rounds_around, later))


def first_backward_of(trace: Trace, step: Event, backwards: list[Event]) -> Event | None:
    """The first backward pass of a step, unless the step may add up several batches."""
    steps = steps_in(trace)
    earlier = during(steps, 0, backwards[-1].index)
    first = next(each for each in backwards if not earlier or each.index > earlier[-1].index)
    is_only = all(each.receiver is step.receiver for each in steps)
    if accumulation_around(trace, step) or (is_handed_over(first) and is_only):
        return None
    is_tied = always_with(first, step) and always_with(step, first)
    return first if is_tied and first.region is step.region else None
