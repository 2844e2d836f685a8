"""The user's names for the things in a graph."""

from collections.abc import Set

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.values import Cell, Value
from torchlint.facts.autograd.toggles import call_using
from torchlint.facts.control import written_in
from torchlint.facts.graph import cells_of
from torchlint.facts.order import region_around
from torchlint.facts.provenance import subject_node
from torchlint.facts.trace import Trace
from torchlint.fixes.graphs import reattach
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.syntax import ir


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


def owner_of(trace: Trace, use: Event, cells: Set[Cell]) -> str:
    """A name for the parameters in `cells`, some of which `use` reads."""
    if call := call_using(trace, use, cells):
        return named(trace, call.receiver, operation(call))
    if use.op == UNKNOWN_CALL:
        return operation(use)
    used = (each for each in use.inputs if cells_of([each]) & cells)
    return next((named(trace, each, "a parameter") for each in used), "a parameter")


def dead_term_finding(trace: Trace, backward: Event, cut: Event, message: str) -> Finding:
    node = cut.node
    if cut.grad_enabled is False:
        node = written_in(cut, region_around(cut, backward))
    steps = (Step(backward.node, "this pass gets nothing from it"),)
    return Finding(node, message, cut, steps, reattach(trace, cut))
