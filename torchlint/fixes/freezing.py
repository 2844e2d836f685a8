"""Fixes that set `requires_grad` in the right way and at the right time."""

from collections.abc import Iterable

from torchlint.domain import guards
from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.values import FALSE, Cell
from torchlint.facts.autograd.toggles import Toggle, call_using
from torchlint.facts.bindings import is_local, reads_of
from torchlint.facts.control import written_in
from torchlint.facts.graph import cells_of, graph_behind
from torchlint.facts.order import in_order, region_around
from torchlint.facts.provenance import subject_node
from torchlint.facts.trace import Trace
from torchlint.fixes.build import (
    delete_statement,
    insert_after,
    insert_before,
    make_fix,
    replace,
)
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_before, dedented, may_move, siblings
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.nn.module import MODULE_CALL, is_module, parameters
from torchlint.libraries.pytorch.optim import STEP
from torchlint.syntax import ir
from torchlint.syntax.ancestry import statement_of

FLAG = "requires_grad"


def thaw(trace: Trace, use: Event, backward: Event, cells: set[Cell]) -> Fix | None:
    call = call_using(trace, use, cells)
    if not call or not isinstance(call.node, ir.Call) or not call.region.holds(backward):
        return None
    callee = call.node.callee
    if not isinstance(callee, (ir.Name, ir.Attribute)):
        return None
    edits = add_before(trace.module, call.node, f"{callee.text}.requires_grad_(True)")
    return make_fix(f"thaw `{callee.text}` before this forward pass", edits, safe=False)


def move_toggle(trace: Trace, toggle: Toggle, use: Event, backward: Event) -> Fix | None:
    """Thaw before the forward pass, or freeze after `backward`."""
    anchor = use if toggle.flag else backward
    first, last = sorted((toggle.event, anchor), key=lambda each: each.index)
    region, module = region_around(first, last), trace.module
    pair = siblings(module, written_in(toggle.event, region), written_in(anchor, region))
    if not pair or not (text := dedented(pair[0])):
        return None
    for event in trace.inside(region):
        does_more = event.op in (BACKWARD, STEP, MODULE_CALL, UNKNOWN_CALL)
        if does_more and pair[0].contains(written_in(event, region)):
            return None
    if isinstance(pair[0], ir.With) or isinstance(pair[1], ir.Return):
        return None
    if not may_move(module, *pair, after=not toggle.flag):
        return None
    insert, title = (
        (insert_before, "thaw before the forward pass")
        if toggle.flag
        else (insert_after, "freeze after `backward`")
    )
    edits = delete_statement(module, pair[0]), insert(module, pair[1], text)
    return make_fix(title, *edits, safe=False)


def freezing_too_much(trace: Trace, settings: Iterable[Event]) -> set[ir.Node]:
    """Those assignments that, once they work, leave some `backward` with nothing to train."""
    frozen: dict[Cell, ir.Node] = {}
    found: set[ir.Node] = set()
    for event in in_order(settings, trace.find(BACKWARD)):
        if event.op == BACKWARD:
            graph = graph_behind(event)
            if graph.leaves and not graph.unknowns and graph.leaves.keys() <= frozen.keys():
                found.update(frozen[each] for each in graph.leaves)
            continue
        for owner in members(event["owner"]):
            held = parameters(owner) if isinstance(owner, Cell) and is_module(owner) else [owner]
            for cell in cells_of(held):
                if event["value"] == FALSE:
                    frozen[cell] = event.node
                else:
                    frozen.pop(cell, None)
    return found


def call_requires_grad(trace: Trace, node: ir.Attribute) -> Fix | None:
    found = statement_of(trace.module, node)
    statement = found[0] if found else None
    if not isinstance(statement, ir.Assign) or statement.targets != [node] or not statement.value:
        return None
    if any(each.text == node.text for each in reads_of(trace.module, node)):
        return None  # without the assignment, a module has no such attribute
    receiver = node.text.removesuffix(node.name)
    edits = replace(statement, f"{receiver}{FLAG}_({statement.value.text})")
    return make_fix(f"call `{FLAG}_()`", edits, safe=False)


def detach_instead(event: Event, trace: Trace) -> Fix | None:
    name, found = subject_node(event), statement_of(trace.module, event.node)
    flag = guards.decide(guards.condition(event["requires_grad"]), event.guard)
    if not isinstance(name, ir.Name) or not found or flag is not False:
        return None
    if not is_local(trace.module, name):
        return None
    statement = found[0]
    if not event.dropped and not (
        isinstance(statement, ir.Assign) and statement.targets == [event.node]
    ):
        return None
    edits = replace(statement, f"{name.text} = {name.text}.detach()")
    return make_fix("detach it instead", edits, safe=False)
