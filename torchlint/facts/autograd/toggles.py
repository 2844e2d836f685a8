"""Changes of `requires_grad`, and the forward operations that read the parameters concerned."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from torchlint.domain import guards
from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.values import Cell, Symbol, as_text, kind_of
from torchlint.facts.control import always_with, passes_around
from torchlint.facts.graph import (
    arguments_of,
    carries_graph,
    cells_of,
    graph_behind,
    hidden_parameters,
    is_computed,
    is_opaque,
    outputs_of,
)
from torchlint.facts.order import in_same_run
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace, once_for_each
from torchlint.facts.training.updates import (
    cells_held,
    listed_parameters,
    passes_feeding,
    steps_using,
)
from torchlint.libraries.pytorch.autograd import READ_GRAD, SET_REQUIRES_GRAD
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, parameters
from torchlint.libraries.pytorch.optim import STEP
from torchlint.syntax import ir


@dataclass(frozen=True)
class Toggle:
    event: Event
    cells: set[Cell]
    flag: bool | None


def toggles_around(trace: Trace, event: Event) -> list[Toggle]:
    """Those of the same run, in order."""
    changes = in_same_run(trace, event, SET_REQUIRES_GRAD, f"{MODULE}.requires_grad_")
    return [_toggle(each) for each in changes if not each.fault]


@once_for_each
def _toggle(change: Event) -> Toggle:
    target = change.receiver
    changed = parameters(target) if isinstance(target, Cell) else [target]
    flag = guards.decide(guards.condition(change["requires_grad"]), change.guard)
    return Toggle(change, cells_of(changed), flag)


def uses_of(backward: Event, cells: set[Cell]) -> list[Event]:
    """The recorded operations that read one of `cells` on the way to a loss, in order."""
    behind = (each for loss in outputs_of(backward) for each in upstream(loss, is_computed))
    events = {event for each in behind if is_computed(each) and (event := origin(each))}
    uses = (e for e in events if e.grad_enabled and read_by(e) & cells)
    return sorted(uses, key=lambda each: each.index)


def read_by(event: Event) -> set[Cell]:
    return cells_of(event.inputs) | hidden_parameters(event)


def call_using(trace: Trace, use: Event, cells: Set[Cell]) -> Event | None:
    """The outermost module call around `use` that has no parameters but those in `cells`."""
    for call in trace.find(MODULE_CALL):
        owner = call.receiver
        is_around = call.index <= use.index < call.stop and isinstance(owner, Cell)
        if is_around and isinstance(owner, Cell) and cells_of(parameters(owner)) <= cells:
            return call
    return None


class Starved(NamedTuple):
    """A freeze that leaves a step with nothing to do, and a `use` of the frozen `cells`."""

    freeze: Toggle
    backward: Event
    use: Event
    cells: set[Cell]


def starved(trace: Trace, step: Event) -> Starved | None:
    passes = passes_feeding(trace, step)
    cells = _frozen_parameters(step, passes[-1]) if passes else set()
    toggles = toggles_around(trace, step) if cells else []
    freezes = [t for t in toggles if t.event.index < step.index and t.cells & cells]
    if not freezes or freezes[-1].flag is not False:
        return None
    freeze, uses = freezes[-1], uses_of(passes[-1], cells)
    if cells_held(step) and any(graph_behind(each).leaves.keys() & cells for each in passes):
        return None
    loops = {each.loop for each in passes_around(step)}
    is_in_loop = any(each.loop in loops for each in passes_around(freeze.event))
    if not uses or not (is_in_loop or cells_held(step)):
        return None
    if not is_in_loop or not cells_held(step):
        # A stage of fine-tuning ends with a thaw, and a part of an unknown model may be thawed.
        call = call_using(trace, uses[0], cells)
        is_unknown = call is None or isinstance(call.receiver, Symbol)
        thaws = (t for t in toggles if t.flag is not False and t.event.index > freeze.event.index)
        if any((is_unknown and not is_in_loop) or each.cells & cells for each in thaws):
            return None
    return Starved(freeze, passes[-1], uses[0], cells)


def _frozen_parameters(step: Event, backward: Event) -> set[Cell]:
    """Those of the optimizer, if all are frozen. For an unknown one, all that the loss uses."""
    if cells := cells_held(step):
        is_frozen = (carries_graph(each) is False for each in listed_parameters(step))
        return cells if all(is_frozen) else set()
    graph = graph_behind(backward)
    calls = sorted(filter(is_opaque, graph.events), key=lambda each: each.index)
    models = list(takewhile(lambda each: each.op == MODULE_CALL, calls))
    if graph.leaves or any(each.op == MODULE_CALL for each in calls[len(models) :]):
        return set()  # what is called after the models is the criterion
    has_head = any(len(arguments_of(each)) < 2 for each in calls[len(models) :])
    frozen = {cell for each in models for cell in cells_of(each.inputs[-1:])}
    return frozen if not has_head and graph.hidden <= frozen else set()


def late_toggles(trace: Trace, backward: Event) -> Iterator[tuple[Toggle, set[Cell], Event]]:
    """Each toggle that comes too late or too soon, the parameters it costs, and their first use."""
    toggles = [
        each for each in toggles_around(trace, backward) if each.event.index < backward.index
    ]
    uses = uses_of(backward, {cell for each in toggles for cell in each.cells}) if toggles else []
    settled: set[Cell] = set()
    for toggle in reversed(toggles):
        lost, graph = toggle.cells - settled, graph_behind(backward)
        settled |= toggle.cells
        earlier = [e for e in uses if e.index < toggle.event.index and read_by(e) & lost]
        if toggle.flag is True:
            frozen = (v for e in earlier for v in e.inputs if carries_graph(v) is False)
            lost = (lost & cells_of(frozen)) - graph.leaves.keys()
        else:
            lost &= graph.leaves.keys() | graph.hidden
        first = next((each for each in earlier if read_by(each) & lost), None)
        if first and toggle.flag is not None and always_with(backward, toggle.event):
            yield toggle, lost, first


def is_meant_to_train(trace: Trace, backward: Event, lost: set[Cell]) -> bool:
    """Whether this pass was meant to train them. Else the toggle only saves work."""
    steps = steps_using(trace, backward)
    for step in steps:
        others = (graph_behind(e) for e in passes_feeding(trace, step) if e is not backward)
        later = any(e.index > backward.index for e in passes_feeding(trace, step))
        if cells_held(step) & lost and not (later and any(g.leaves.keys() & lost for g in others)):
            return True
    graph, reads = graph_behind(backward), in_same_run(trace, backward, READ_GRAD)
    if not steps and cells_of(e.receiver for e in reads if e.index > backward.index) & lost:
        return True
    if not in_same_run(trace, backward, STEP) and backward.region.entry.node is trace.module:
        return True
    trained = {cell for cell, leaf in graph.leaves.items() if leaf.is_parameter} | graph.hidden
    return (
        trained <= lost
        and (bool(trained) or not graph.leaves.keys() - lost)
        and not any(cells_held(each) for each in steps)
    )


def is_also_set_properly(trace: Trace, event: Event) -> bool:
    settings = in_same_run(trace, event, SET_REQUIRES_GRAD)
    done = cells_of(e.receiver for e in settings if e["requires_grad"] == event["value"])
    owners = (each["owner"] for each in trace.find(ASSIGN) if each.node is event.node)
    held = (cells_of(parameters(each)) for each in owners if isinstance(each, Cell))
    return any(cells <= done for cells in held)


def sets_unread_flag(event: Event, trace: Trace) -> bool:
    """An unknown value gets a flag that nothing reads, unless it holds the user's options."""
    owner, name = event["owner"], as_text(event["name"])
    if not isinstance(owner, Symbol) or owner.kind or kind_of(event["value"]) != "bool":
        return False
    uses = [n for n in ir.walk(trace.module) if isinstance(n, ir.Attribute) and n.name == name]
    written = {each.node for each in trace.find(ASSIGN)}
    return all(each in written for each in uses)
