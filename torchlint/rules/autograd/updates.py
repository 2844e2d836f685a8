"""Which backward passes feed which optimizer steps."""

from collections.abc import Iterable

from torchlint.domain.events import Event, Region
from torchlint.domain.join import members
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Cell, Items, Value
from torchlint.facts.control import always_with, calls_around, may_coincide
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.libraries.pytorch.optim import STEP, ZERO_GRAD


def cells_of(values: Iterable[Value]) -> set[Cell]:
    return {t.identity for each in values for t in members(each) if isinstance(t, Tensor)}


def listed_parameters(event: Event) -> tuple[Value, ...]:
    listed = event.args.get("parameters")
    return listed.values if isinstance(listed, Items) else ()


def cells_held(event: Event) -> set[Cell]:
    """The parameters that a step or a `zero_grad` is known to touch."""
    return cells_of(listed_parameters(event))


def holds_only_known(step: Event) -> bool:
    listed = listed_parameters(step)
    return bool(listed) and all(isinstance(each, Tensor) for each in listed)


def in_same_run(trace: Trace, event: Event, *ops: str) -> list[Event]:
    """The events with these operations that may happen in one run with `event`."""
    entry = event.region.entry
    return [each for each in trace.find(*ops) if entry.holds(each) and may_coincide(each, event)]


def backward_passes(trace: Trace) -> list[Event]:
    return [each for each in trace.find(BACKWARD) if not each.speculative and not each.fault]


def steps_using(trace: Trace, backward: Event) -> list[Event]:
    """For each optimizer, its next step, unless its gradients are cleared before that."""
    steps: dict[Value, Event] = {}
    cleared: set[Value] = set()
    for each in in_same_run(trace, backward, STEP, ZERO_GRAD, f"{MODULE}.zero_grad"):
        if each.index < backward.index:
            continue
        held = cells_held(each)
        if each.op != STEP:
            cleared |= {each.receiver, *held} if always_with(backward, each) else set()
        elif each.receiver not in cleared and not (held and held <= cleared):
            steps.setdefault(each.receiver, each)
    return list(steps.values())


def passes_feeding(trace: Trace, step: Event) -> list[Event]:
    """The backward passes since its last step or `zero_grad`. A closure's lie inside the event."""
    resets = in_same_run(trace, step, STEP, ZERO_GRAD)
    start = max(
        (
            each.stop
            for each in resets
            if each.receiver is step.receiver
            and each.stop <= step.index
            and (each.op == STEP or always_with(step, each))
        ),
        default=0,
    )
    return [each for each in in_same_run(trace, step, BACKWARD) if start <= each.index < step.stop]


def region_around(first: Event, last: Event) -> Region:
    """The innermost call or loop pass that holds both events."""
    return next((each for each in last.region.outward() if each.holds(first)), last.region.entry)


def forward_around(event: Event) -> Region | None:
    """The outermost call of a `forward` method that holds an event."""
    calls = reversed(calls_around(event))
    return next((e for e in calls if e.function and e.function.node.name == "forward"), None)
