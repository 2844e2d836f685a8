"""How much of a program the model saw, and where it went dark."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.tensors import presumed
from torchlint.domain.values import Reason, Symbol, Value
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.settings.files import UNFOUND
from torchlint.syntax import ir

_MAX_WALKED, _MAX_QUOTED = 200, 40


class Gap(NamedTuple):
    node: ir.Node
    cause: str
    remedy: str
    layer_calls: tuple[ir.Node, ...] = ()  # those whose input it leaves without a known size


def _has_a_size(value: Value) -> bool:
    like = presumed(value)
    return like is not None and any(isinstance(each, int) for each in like.shape.dims)


def _layer_events(trace: Trace) -> dict[tuple[ir.Node, ir.Node], Event]:
    """For each layer and each place that calls it, the run with the best known input."""
    best: dict[tuple[ir.Node, ir.Node], Event] = {}
    for event in trace.events:
        if event.layer and event.node.source in trace.files:
            key = event.node, event.layer.node
            if key not in best or _has_a_size(event.receiver):
                best[key] = event
    return best


def layer_calls(trace: Trace) -> dict[ir.Node, bool]:
    """Each place that calls a layer of torch, and whether a size of every input there is known."""
    known: dict[ir.Node, bool] = {}
    for (node, _), event in _layer_events(trace).items():
        known[node] = known.get(node, True) and _has_a_size(event.receiver)
    return known


def gaps_in(trace: Trace) -> Iterator[Gap]:
    for name, node in trace.exhausted.items():
        remedy = "check a smaller part by itself, or give smaller sizes in a line for `runs`"
        yield Gap(node, f"the budget for {name} ran out", remedy)
    for event in {each.node: each for each in trace.events if UNFOUND in each.args}.values():
        remedy = f'if an option names it, add `runs = ["{_script(trace)} --option FILE"]`'
        yield Gap(event.node, "the file that this reads is not known, or is not there", remedy)
    dark = {node: e for (node, _), e in _layer_events(trace).items() if not _has_a_size(e.receiver)}
    darkened = defaultdict(list)
    for node, event in dark.items():
        darkened[_first_unknown(trace, event)].append(node)
    yield from (gap._replace(layer_calls=tuple(nodes)) for gap, nodes in darkened.items())


def _script(trace: Trace) -> str:
    return trace.module.source.path.name


def _first_unknown(trace: Trace, event: Event) -> Gap:
    value, last = event.receiver, event
    for _ in range(_MAX_WALKED):
        made = origin(value)
        if made is None or made.op == UNKNOWN_CALL or made.node.source not in trace.files:
            break
        last = made
        earlier = next((e for e in made.inputs if _is_data(e) and not _has_a_size(e)), None)
        if earlier is None:
            break
        value = earlier
    return _explained(trace, identity(value), origin(value), last)


def _is_data(value: Value) -> bool:
    return not getattr(value, "is_parameter", False) and not getattr(value, "kind", None)


def _explained(trace: Trace, value: Value, made: Event | None, last: Event) -> Gap:
    reason, entered = value.reason if isinstance(value, Symbol) else None, last.region.entry.node
    if reason is Reason.PARAMETER and isinstance(entered, (ir.Function, ir.Class)):
        remedy = 'add the script that calls it to `runs`, with its options: "train.py --size 8"'
        return Gap(entered, f"no run reaches `{entered.name}` with known inputs", remedy)
    node = made.node if made and made.node.source in trace.files else last.node
    if reason is Reason.BUDGET:
        return Gap(node, "this call is past a budget", "check the file that defines it by itself")
    if made and made.op == UNKNOWN_CALL and isinstance(node, ir.Call):
        called = " ".join(node.callee.text.split())[:_MAX_QUOTED]
        remedy = "if it is the project's own code, add its folder to `src`"
        return Gap(node, f"what `{called}` returns is not known", remedy)
    remedy = "give its sizes where it is made, as with `view`, or in a line for `runs`"
    return Gap(node, "the sizes of this value are not known", remedy)
