"""Which module should have been moved, where a parameter or a buffer stayed on the CPU."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import Cell, Reason, Symbol
from torchlint.facts.control import calls_around
from torchlint.facts.devices.mismatches import Cause, Mismatch, mismatches, module_method
from torchlint.facts.devices.moves import MODULE_MOVES
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.nn.module import MODULE_CALL, STAND_IN, is_module, modules
from torchlint.libraries.pytorch.wrappers import DISTRIBUTED
from torchlint.syntax import ir


class UnmovedModule(NamedTuple):
    """`node` is where it is used. One that `is_late` joined its model after the model moved."""

    found: Mismatch
    node: ir.Node
    module: Cell | None
    is_late: bool


def unmoved_modules(trace: Trace) -> Iterator[UnmovedModule]:
    seen = set()
    moved = [each.receiver for each in trace.find(*MODULE_MOVES)]
    if any(isinstance(each, Symbol) and each.reason is Reason.ELEMENT for each in moved):
        return  # a member of some collection was moved, which may be any module
    for found in mismatches(trace, Cause.MODULE):
        users = _users(trace, found.event)
        holders = [each for each in users if _holds(each[0], found)]
        made = found.source.origin
        if made and module_method(made) and (not holders or holders[0] is not users[0]):
            continue  # its owner never registered it, which other rules report
        module, node = holders[0] if holders else (None, found.event.node)
        if module and _is_moved_elsewhere(trace, module, found.event):
            continue
        if _is_callers_choice(trace, found):
            continue
        late = _added_late(trace, module, found) if module else None
        culprit = late or module
        key = culprit.node if isinstance(culprit, Instance) else node
        if key not in seen:
            seen.add(key)
            yield UnmovedModule(found, node, culprit, is_late=late is not None)


def _is_callers_choice(trace: Trace, found: Mismatch) -> bool:
    """A caller who is not seen would pick the device of a module that was there before."""
    made, entry = found.source.origin, found.event.region.entry
    is_older = made is not None and made.region.entry.node is trace.module is not entry.node
    return is_older and trace.premises.holds(found.moved.assumes, Assumption.CHOSEN_DEVICE)


def _is_moved_elsewhere(trace: Trace, module: Cell, use: Event) -> bool:
    """Whether a function moves it that callers, who are not seen, may run before this one."""
    entry = use.region.entry
    return not isinstance(entry.node, ir.Module) and any(
        isinstance(each.receiver, Cell) and module in modules(each.receiver)
        for each in trace.find(*MODULE_MOVES)
        if each.region.entry is not entry and isinstance(each.region.entry.node, ir.Function)
    )


def _users(trace: Trace, event: Event) -> list[tuple[Cell, ir.Node]]:
    """The modules that are running when an event happens, outermost first, with their calls."""
    running = [
        (call.index, call.receiver, call.node)
        for call in trace.find(MODULE_CALL)
        if call.index <= event.index < call.stop
    ]
    running += [
        (each.start, each.receiver, each.node)
        for each in calls_around(event)
        if isinstance(each.receiver, Instance) and is_module(each.receiver)
    ]
    if event.op == DISTRIBUTED:  # it is refused as it is wrapped
        running.append((event.index, event["module"], event.node))
    running.sort(key=lambda each: each[0])
    return [(module, node) for _, module, node in running if isinstance(module, Cell)]


def _holds(module: Cell, found: Mismatch) -> bool:
    return any(
        each is found.event.layer
        or any(
            identity(value) is found.source.identity
            for key, value in each.slots.items()
            if key == STAND_IN or not key.startswith("<")
        )
        for each in modules(module)
    )


def first_named(trace: Trace, module: Instance) -> Event | None:
    """Where a module was first given a name, if that is in the file that constructed it."""
    named = trace.assignments(module)
    return named[0] if named and named[0].node.source is module.node.source else None


def _added_late(trace: Trace, module: Cell, found: Mismatch) -> Instance | None:
    """The outermost part that holds the parameter, and was made after the module moved."""
    moves = [each for each in trace.find(*MODULE_MOVES) if each.receiver is module]
    made = found.source.origin
    if not made or not any(each.index < made.index for each in moves):
        return None
    for part in modules(module)[1:]:
        named = first_named(trace, part) if isinstance(part, Instance) else None
        if named and named.index > moves[0].index and _holds(part, found):
            return part if isinstance(part, Instance) else None
    return found.event.layer
