"""Stacks that hold one layer in several places."""

from collections.abc import Iterator

from torchlint.domain.events import Event, Loop
from torchlint.domain.objects import Instance
from torchlint.domain.values import Container, Value, content, items_of
from torchlint.facts.bindings import binds
from torchlint.facts.control import calls_around
from torchlint.facts.modules.instances import as_module, has_weights
from torchlint.facts.order import repeats
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.containers import MODULE_LIST, SEQUENTIAL
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_APPENDS = (f"{MODULE_LIST}.append", f"{SEQUENTIAL}.append")


def repeated_layers(trace: Trace) -> Iterator[tuple[ir.Node, Event, Instance]]:
    stacks = trace.find(MODULE_LIST, SEQUENTIAL)
    stacked = {
        value
        for each in stacks
        if (held := as_module(each.receiver))
        for value in content(held).values
    }
    for event in trace.find("operator.mul"):
        left, right = event["left"], event["right"]
        items, times = (items_of(left), right) if items_of(left) else (items_of(right), left)
        layers = [each for each in map(as_module, items.values if items else ()) if each in stacked]
        layer = next((each for each in layers if each and has_weights(each)), None)
        if layer and getattr(times, "value", None) not in (0, 1) and not _is_meant(event):
            yield event.node, event, layer
    yield from _appended_in_loops(trace, stacked)
    for event in stacks:
        given = event["modules"]
        written = given.node if isinstance(given, Container) else _spread(event)
        items = items_of(given)
        if items and _repeats_a_variable(written) and items.count != 1 and not _is_meant(event):
            layer = as_module(items.values[0]) if len(set(items.values)) == 1 else None
            if written and layer and has_weights(layer):
                yield written, event, layer


def _appended_in_loops(
    trace: Trace, stacked: set[Value]
) -> Iterator[tuple[ir.Node, Event, Instance]]:
    for event in trace.find("list.append", *_APPENDS):
        loop, given = event.region.loop, event.passed.positional[1:] if event.passed else []
        if not (loop and given):
            continue
        layer, node = as_module(given[0].value), given[0].node
        if not (layer and layer in stacked and isinstance(node, ir.Name)):
            continue
        if binds(loop.node, node.name) or _is_meant(event):
            continue
        if has_weights(layer) and _is_repeated(trace, event, loop):
            yield event.node, event, layer


def _is_repeated(trace: Trace, event: Event, loop: Loop) -> bool:
    """Whether another pass adds to the same list."""
    return any(e is not event and e.receiver is event.receiver for e in repeats(trace, event, loop))


def _spread(event: Event) -> ir.Node | None:
    call = event.node
    is_spread = isinstance(call, ir.Call) and [each.star for each in call.arguments] == ["*"]
    return call.arguments[0].value if isinstance(call, ir.Call) and is_spread else None


def _repeats_a_variable(node: ir.Node | None) -> bool:
    """`[layer for _ in range(n)]`. An attribute there has a name of its own, and is meant."""
    match node:
        case ir.Comprehension(element=ir.Name(name=name), clauses=[clause]):
            return all(getattr(each, "name", "") != name for each in ir.walk(clause.target))
    return False


def _is_meant(event: Event) -> bool:
    """Whether a branch picks this way of building them, or its function also makes copies."""
    function = next((each.function for each in calls_around(event)), None)
    around = ancestors(function.node, event.node) if function else []
    is_chosen = any(isinstance(each, (ir.If, ir.Conditional)) for each in around)
    copies = function is not None and "deepcopy" in function.node.mentions
    return event.speculative or is_chosen or copies
