"""The user's names for the things in a graph."""

from collections.abc import Set

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.values import Cell, Value
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import MODULE_CALL, parameters
from torchlint.rules.autograd.updates import cells_of
from torchlint.rules.finding import Step
from torchlint.rules.quoting import quoted
from torchlint.syntax import ir


def subject_node(event: Event) -> ir.Node | None:
    """How the first argument of an event was written."""
    return event.given.get(next(iter(event.args), ""))


def subject(event: Event, otherwise: str = "the tensor") -> str:
    return quoted(subject_node(event), otherwise)


def named(trace: Trace, value: Value, otherwise: str) -> str:
    name = trace.name_of(value)
    return f"`{name}`" if name else otherwise


def operation(event: Event) -> str:
    """`ReLU` for a layer, `relu` for a function, and the callee as written for an unknown."""
    if event.layer:
        return f"`{event.layer.class_name}`"
    if isinstance(event.node, ir.Call) and (event.op == UNKNOWN_CALL or event.op == MODULE_CALL):
        return quoted(event.node.callee, "the call")
    if isinstance(event.node, ir.Call):
        return f"`{event.node.callee.text.rpartition('.')[2]}`"
    return f"`{event.name.strip('_')}`"


def cause(cut: Event) -> str:
    return "running with autograd off" if cut.grad_enabled is False else operation(cut)


def cut_step(cut: Event) -> Step:
    return Step(cut.node, f"{cause(cut)} drops the graph here")


def call_using(trace: Trace, use: Event, cells: Set[Cell]) -> Event | None:
    """The outermost module call around `use` that has no parameters but those in `cells`."""
    for call in trace.find(MODULE_CALL):
        owner = call.receiver
        is_around = call.index <= use.index < call.stop and isinstance(owner, Cell)
        if is_around and isinstance(owner, Cell) and cells_of(parameters(owner)) <= cells:
            return call
    return None


def owner_of(trace: Trace, use: Event, cells: Set[Cell]) -> str:
    """A name for the parameters in `cells`, some of which `use` reads."""
    if call := call_using(trace, use, cells):
        return named(trace, call.receiver, operation(call))
    if use.op == UNKNOWN_CALL:
        return operation(use)
    used = (each for each in use.inputs if cells_of([each]) & cells)
    return next((named(trace, each, "a parameter") for each in used), "a parameter")
