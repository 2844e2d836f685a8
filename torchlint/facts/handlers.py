"""Whether the code expects an operation to raise."""

from torchlint.domain.events import Event
from torchlint.facts.control import calls_around
from torchlint.facts.trace import Trace
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


def is_caught(trace: Trace, event: Event, exception: type[Exception]) -> bool:
    """Whether a handler around the event, or around a call that leads to it, takes `exception`."""
    names = {each.__name__ for each in exception.__mro__}
    calls = calls_around(event)
    bodies = [*(each.function.node for each in calls if each.function), trace.module]
    places = [event.node, *(each.node for each in calls)]
    return any(
        _catches(parent, place, names)
        for body, place in zip(bodies, places, strict=True)
        for parent in ancestors(body, place)
    )


def _catches(parent: ir.Node, place: ir.Node, names: set[str]) -> bool:
    match parent:
        case ir.Try(body=body, handlers=handlers) if any(each.contains(place) for each in body):
            return any(not each.exception or _lists(each.exception, names) for each in handlers)
        case ir.With(items=items):  # such as `suppress(TypeError)` and `raises(TypeError)`
            managers = (each.manager for each in items if not each.contains(place))
            return any(_lists(each, names) for each in managers)
    return False


def _lists(node: ir.Node, names: set[str]) -> bool:
    return any(isinstance(each, ir.Name) and each.name in names for each in ir.walk(node))


def has_fallback(trace: Trace, node: ir.Node) -> bool:
    """Whether it alone is tried, so that the handler is the way for the GPU."""
    tries = (each for each in ancestors(trace.module, node) if isinstance(each, ir.Try))
    return any(len(each.body) == 1 and each.body[0].contains(node) for each in tries)
