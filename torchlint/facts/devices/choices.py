"""Where a file chooses its device."""

from torchlint.domain.events import Event
from torchlint.facts.absence import attributes_in
from torchlint.facts.control import calls_around
from torchlint.facts.trace import Trace
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in


def device_choice(module: ir.Module) -> ir.Assign | None:
    """The first assignment that picks between "cuda" and "cpu"."""
    for node in ir.walk(module):
        if isinstance(node, ir.Assign) and {"cuda", "cpu"} <= devices_named(module, node.value):
            return node
    return None


def devices_named(module: ir.Module, node: ir.Node | None) -> set[str]:
    """The types of device that an expression may itself be."""
    match node:
        case ir.Literal(value=str(text)):
            return {text.partition(":")[0]}
        case ir.Conditional(then=then, otherwise=otherwise):
            return devices_named(module, then) | devices_named(module, otherwise)
        case ir.Call(arguments=[first, *_]) if names_in(module).called(node) == "torch.device":
            return devices_named(module, first.value)
    return set()


def is_conditional(trace: Trace, event: Event) -> bool:
    places = [event.node, *(each.node for each in calls_around(event))]
    around = [each for place in places for each in ancestors(trace.module, place)]
    around += [first for each in around if isinstance(each, ir.If) for first in each.body[:1]]
    tests = (each.test for each in around if isinstance(each, (ir.If, ir.Conditional, ir.Assert)))
    return bool(event.guard) or any("cuda" in attributes_in(each) for each in tests)
