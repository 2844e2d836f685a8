"""Steps that come once in several batches."""

from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.objects import Function
from torchlint.domain.values import NONE, Const, Predicate, Value, as_int
from torchlint.facts.absence import may_be_touched
from torchlint.facts.control import may_coincide
from torchlint.facts.data.saved_files import loaded_by
from torchlint.facts.graph import is_opaque
from torchlint.facts.objects import setting_of
from torchlint.facts.order import (
    changing_tests,
    during,
    held_by,
    is_periodic,
    remainders_tested,
    rounds_around,
    span_of,
)
from torchlint.facts.provenance import operands_of, origin, roots, upstream
from torchlint.facts.trace import Trace
from torchlint.facts.training.schedules import counts_batches, is_only_step
from torchlint.facts.training.updates import is_handed_over, steps_in
from torchlint.facts.uses import consumers
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.optim import OPTIMIZER
from torchlint.libraries.pytorch.schedulers import SCHEDULER, SCHEDULER_STEP
from torchlint.syntax import ir

_DIVISIONS = ("div", "truediv", "div_")
_KEEPS_NUMBER = ("item", "detach", "float", "cpu", "data")


def period_of(step: Event) -> tuple[Event, bool] | None:
    """The `%` that lets a step through, and whether it does so where the remainder is zero."""
    rounds = rounds_around(step)
    for test in changing_tests(step, rounds[0][0]) if rounds else ():
        for made in (
            each for each in map(origin, guards.subjects(test)) if each and each.name == "mod"
        ):
            for is_zero in (True, False):
                world = {
                    Predicate("in", (made.result, Const(0))): is_zero,
                    made.result: not is_zero,
                }
                if guards.decide(test, world) is step.guard[test]:
                    return made, is_zero
    return None


def accumulated_by(trace: Trace, step: Event) -> Event | None:
    """The one backward pass of a loop, if it runs on every batch and this is the only step."""
    region = rounds_around(step)[0][0]
    backwards, steps = held_by(trace.find(BACKWARD), region), held_by(steps_in(trace), region)
    is_alone = len({each.node for each in backwards}) == len({each.node for each in steps}) == 1
    return (
        backwards[0]
        if is_alone and not any(is_periodic(each, region) for each in backwards)
        else None
    )


def is_divided(backward: Event) -> bool:
    """Whether the loss may have been scaled, after the operation that reduced it."""

    def is_scalar(value: Value) -> bool:
        made = origin(value)
        return not made or not ("reduction" in made.args or made.name in ("mean", "sum"))

    made = [origin(each) for each in upstream(backward.receiver, is_scalar)]
    return is_handed_over(backward) or any(
        e is None or is_opaque(e) or e.name in ("div", "truediv", "mul", "div_") for e in made
    )


def length_in_batches(trace: Trace, tick: Event) -> str | None:
    """The parameter that sizes a schedule in batches, if it is stepped once in several."""
    period, rounds = period_of(tick), rounds_around(tick)
    if (
        not period
        or not period[1]
        or (as_int(operands_of(period[0])[1]) or 0) < 2
        or not is_only_step(trace, tick)
    ):
        return None
    for name in ("T_max", "total_steps", "steps_per_epoch", "num_training_steps", "total_iters"):
        if counts_batches(trace, "", setting_of(tick.receiver, name), rounds[0][1]):
            return name
    return None


def restarted_scheduler(trace: Trace, made: Event) -> Event | None:
    """The load that resumes the optimizer of a scheduler which itself starts from the beginning."""
    scheduler, entry = made.receiver, made.region.entry
    is_timeless = made.name in ("ExponentialLR", "ReduceLROnPlateau", "LRScheduler")
    is_timeless |= made.name == "StepLR" and as_int(made.args.get("step_size", NONE)) == 1
    if is_timeless or "last_epoch" in made.given or not made.passed or made.passed.open:
        return None
    loads = held_by(trace.find(f"{OPTIMIZER}.load_state_dict"), entry)
    load = next(
        (e for e in loads if e.receiver is made.args.get("optimizer") and may_coincide(e, made)),
        None,
    )
    ticks = [
        each for each in held_by(trace.find(SCHEDULER_STEP), entry) if each.receiver is scheduler
    ]
    if not load or len({each.node for each in ticks}) != 1 or "epoch" in ticks[0].given:
        return None
    is_restored = (
        held_by(trace.find(f"{SCHEDULER}.load_state_dict", "?.load_state_dict"), entry)
        or any(each["owner"] is scheduler for each in held_by(trace.find(ASSIGN), entry))
        or may_be_touched(trace, made.index, entry.stop, scheduler)
    )
    settings = (each for value in made.args.values() for each in upstream(value))
    is_shifted = any(isinstance(each, Function) or loaded_by(each) for each in settings)
    return None if is_restored or is_shifted or not _goes_on_counting(trace, ticks[0]) else load


def _goes_on_counting(trace: Trace, tick: Event) -> bool:
    """Whether a loop around it starts at a saved number. Otherwise a new schedule is meant."""
    ranges = [
        e
        for e in trace.find("range")
        if any(e.result is loop.iterable for _, loop in rounds_around(tick))
    ]
    return any(loaded_by(each) for made in ranges for each in upstream(operands_of(made)[0]))


def divided_twice(trace: Trace, step: Event) -> Iterator[tuple[Event, Event]]:
    """The sum of a loss that was divided for accumulation, and its division by the batches."""
    rounds = rounds_around(step)
    if not rounds:
        return
    region, loop = rounds[0]
    periods = [operands_of(each)[1] for each in remainders_tested(step, region)]
    for addition in held_by(
        trace.find("torch.add", "torch.add_", "torch.Tensor.add_", "operator.add"), region
    ):
        terms = [
            each for value in operands_of(addition)[1:] for each in roots(value, _KEEPS_NUMBER)
        ]
        made = [origin(each) for each in terms]
        is_divided = made and all(
            e and e.name in _DIVISIONS and operands_of(e)[1] in periods for e in made
        )
        if (
            not is_divided
            or not isinstance(addition.node, ir.AugmentedAssign)
            or as_int(periods[0]) == 1
        ):
            continue
        for mean in during(
            trace.find(*(f"{of}.{name}" for of in ("torch", "operator") for name in _DIVISIONS)),
            span_of(loop)[1],
            region.entry.stop,
        ):
            total, count = operands_of(mean)[:2]
            is_total = any(
                getattr(origin(e), "node", None) is addition.node
                for e in roots(total, _KEEPS_NUMBER)
            )
            is_count = getattr(origin(count), "name", "") != "mul" and counts_batches(
                trace, "", count, loop
            )
            if (
                is_total
                and is_count
                and not any(e.name == "mul" for e in consumers(trace, mean, _KEEPS_NUMBER))
            ):
                yield addition, mean
                return
