"""Runs that train a model which an evaluation has left in eval mode."""

from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.objects import Instance
from torchlint.domain.values import FALSE, Cell, Const, Predicate, Reason, Symbol, Value
from torchlint.facts.absence import may_be_touched
from torchlint.facts.batches import batch_round
from torchlint.facts.control import may_coincide
from torchlint.facts.order import (
    changing_tests,
    during,
    first_after,
    function_of,
    held_by,
    in_order,
    is_periodic,
    may_leave_early,
    remainders_tested,
    round_with,
    rounds_around,
    span_of,
)
from torchlint.facts.provenance import operands_of
from torchlint.facts.trace import Trace, identity
from torchlint.facts.training.forwards import (
    EVAL,
    TRAIN,
    Forward,
    forwards_in,
    is_switched_by_layer,
    mode_of,
    switch_behind,
)
from torchlint.facts.training.updates import (
    MODULE_ZERO_GRAD,
    identities,
    parameters_in,
    steps_in,
    surely_clears,
)
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.checkpoints import LOAD_STATE_DICT
from torchlint.libraries.pytorch.nn.module import MODULE_CALL, TRAINING, modules, parameters
from torchlint.libraries.pytorch.optim import ZERO_GRAD
from torchlint.syntax import ir


def _switch_to_eval(trace: Trace, forward: Forward, backward: Event) -> Event | None:
    """The `eval()` that, whenever it runs, holds for all of the model until this forward pass."""
    found = {event: _switch_of(trace, event, backward) for event in forward.moded}
    switch = next(filter(None, found.values()), None)
    if switch is None:
        return None
    alongside = (each for event, each in found.items() if may_coincide(event, switch))
    return switch if all(each is switch for each in alongside) else None


def _switch_before_next_pass(
    trace: Trace, forward: Forward, forwards: list[Forward]
) -> Event | None:
    """A periodic `eval()` that a counter puts off until the last pass that is traced."""
    for region, loop in rounds_around(forward.first)[:1]:
        if loop.unrolled or region is not loop.passes[-1]:
            return None
        switches = during(trace.find(EVAL), forward.stop, region.stop)
        if not switches or during(trace.find(TRAIN), *span_of(loop)) or may_leave_early(loop):
            return None
        for switch in switches:
            runs = (each for each in forwards if switch.index < each.first.index < region.stop)
            evaluates = any(
                each.model is forward.model and not each.feeds_backward for each in runs
            )
            is_seen = not may_be_touched(trace, *span_of(loop), forward.model)
            if switch.receiver is forward.model and evaluates and is_seen:
                return switch if is_periodic(switch, region) else None
    return None


def _may_not_hold(trace: Trace, switch: Event, forward: Forward) -> bool:
    return (
        is_switched_by_layer(trace, TRAIN, switch, forward)
        or _may_be_last(trace, switch, forward)
        or _is_restored_by_hand(trace, switch)
    )


def _may_be_last(trace: Trace, switch: Event, forward: Forward) -> bool:
    """Whether a test such as `epoch == epochs - 1` may keep it for when the loop is done."""
    for region, _ in rounds_around(switch):
        if region.holds(forward.first):
            break
        if remainders := remainders_tested(switch, region):
            periods = {id(operands_of(each)[-1]) for each in remainders}
            if any(id(each.result) in periods for each in trace.find("len")):
                return True
        elif any(
            switch.guard[test] and isinstance(test, Predicate) and test.operator in ("in", "==")
            for test in changing_tests(switch, region)
        ):
            return True
    return False


def _is_restored_by_hand(trace: Trace, switch: Event) -> bool:
    later = during(trace.find(ASSIGN), switch.index, switch.region.entry.stop)
    return any(
        each["name"] == Const(TRAINING) and isinstance(each.node, ir.Attribute) for each in later
    )


def _switch_of(trace: Trace, event: Event, backward: Event) -> Event | None:
    modes = (each for each in members(mode_of(event)) if each == FALSE)
    switches = in_order(filter(None, (switch_behind(trace, each, event) for each in modes)))
    if not switches or not may_coincide(switches[-1], backward):
        return None
    is_certain = mode_of(event) == FALSE and event.guard == backward.guard
    return switches[-1] if is_certain or not _may_be_undone(trace, switches[-1], event) else None


def _may_be_undone(trace: Trace, switch: Event, event: Event) -> bool:
    """Whether a `train()` follows on some path, or unseen code that could call one."""
    later = [
        each
        for each in during(trace.find(TRAIN), switch.index, event.index)
        if not _are_apart(each.receiver, switch.receiver)
    ]
    is_unknown = any(
        isinstance(each, Symbol) and each.reason is Reason.CALL for each in members(mode_of(event))
    )
    return is_unknown or any(may_coincide(each, switch) for each in later)


def _are_apart(first: Value, second: Value) -> bool:
    if not (isinstance(first, Instance) and isinstance(second, Instance)):
        return False
    return set(modules(first)).isdisjoint(modules(second))


def _is_updated(trace: Trace, forward: Forward, backward: Event, steps: list[Event]) -> bool:
    """Whether a step follows that changes this model, and not its input or another model."""
    model = forward.model
    own = {each.identity for each in parameters(model)} if isinstance(model, Cell) else set()
    clearings = trace.find(ZERO_GRAD, MODULE_ZERO_GRAD)
    later = [
        step
        for step in during(steps, backward.index, round_with(backward, steps).stop)
        if not any(
            surely_clears(each, step) for each in during(clearings, backward.index, step.index)
        )
    ]
    held = (each for step in later for value in parameters_in(step) for each in members(value))
    if not own.isdisjoint(map(identity, held)):
        return True
    if all(map(identities, later)):
        return False
    # An untyped model shows itself only at its `eval()`. Without batches, its input may be trained.
    calls = (MODULE_CALL, UNKNOWN_CALL) if batch_round(trace, forward.first) else (MODULE_CALL,)
    return any(each.receiver is model for each in trace.find(TRAIN)) or any(
        each.node is forward.node and each.index < forward.first.index and mode_of(each) != FALSE
        for each in held_by(trace.find(*calls), forward.region.entry)
    )


def _is_left_by_loading(trace: Trace, switch: Event, forward: Forward) -> bool:
    """Whether a helper that loads weights for inference has set the mode."""
    helper = function_of(switch)
    is_whole = isinstance(forward.model, Instance) and switch.receiver is forward.model
    is_apart = helper.function is not None and not helper.holds(forward.first)
    is_apart &= switch.guard == helper.guard  # else its caller can ask for another mode
    return is_whole and is_apart and bool(held_by(trace.find(LOAD_STATE_DICT), helper))


def _evaluates_under(other: Forward, switch: Event, forward: Forward) -> bool:
    is_between = switch.index < other.first.index < forward.first.index
    is_between &= other.region.entry is forward.region.entry
    return is_between and other.model is forward.model and not other.feeds_backward


def trainings_in_eval_mode(trace: Trace) -> Iterator[tuple[Forward, Event]]:
    """The first such run of each model, with the `eval()` that still holds."""
    if not trace.find(BACKWARD):
        return
    forwards, steps = forwards_in(trace), steps_in(trace)
    settled: set[Value] = set()
    for forward in forwards:
        if not forward.trains or forward.model in settled:
            continue
        backward = first_after(trace.find(BACKWARD), forward.first, forward.region.entry)
        if backward is None:
            continue
        earlier = _switch_to_eval(trace, forward, backward)
        switch = earlier or _switch_before_next_pass(trace, forward, forwards)
        if not switch or not _is_updated(trace, forward, backward, steps):
            continue
        settled.add(forward.model)
        if _may_not_hold(trace, switch, forward):
            continue
        is_stale = not earlier or any(_evaluates_under(each, switch, forward) for each in forwards)
        if not is_stale and not _is_left_by_loading(trace, switch, forward):
            continue
        yield forward, switch
