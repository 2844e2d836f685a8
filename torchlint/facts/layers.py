"""Questions about torch's layers and what flows into them."""

from collections.abc import Callable

from torchlint.domain.events import Event
from torchlint.domain.objects import Class
from torchlint.domain.shapes import UNKNOWN_SHAPE, Shape
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import Api, Value
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.syntax import ir

_MAX_QUOTED = 48
_OUTPUT_SIZES = ("out_features", "out_channels", "hidden_size", "embedding_dim")


def construction(layer: Value | None, trace: Trace) -> Event | None:
    """The call of torch's constructor: `nn.Linear(...)`, or a subclass's `super().__init__`."""
    classes = [each.name for each in getattr(layer, "lineage", ()) if isinstance(each, Api)]
    return next((each for each in trace.find(*classes) if each.receiver is layer), None)


def is_sized_by_a_caller(value: Value, trace: Trace) -> bool:
    """Whether the layer that gave a tensor its width has that from an argument of its builder."""
    for each in upstream(value):
        event = origin(each)
        made = construction(event.layer, trace) if event and event.layer else None
        if made and (size := next(filter(None, map(made.given.get, _OUTPUT_SIZES)), None)):
            arguments = {name for region in made.region.outward() for name in region.parameters}
            return any(isinstance(e, ir.Name) and e.name in arguments for e in ir.walk(size))
    return False


def title(event: Event, trace: Trace) -> str:
    """What the user calls the layer or the function of an event, in backticks."""
    layer = event.layer
    if layer is None:
        return f"`{event.name}`"
    is_assigned = any(
        each.node.contains(layer.node) or each.node.line == layer.node.line
        for each in trace.assignments(layer)[:1]
    )
    if is_assigned:
        return f"`{trace.name_of(layer)}`"
    text = layer.node.text
    is_short = (
        isinstance(layer.node, ir.Call)
        and len(text) <= _MAX_QUOTED
        and "\n" not in text
        and not isinstance(layer.cls, Class)
    )
    return f"`{text if is_short else layer.class_name}`"


def shape_given(event: Event, parameter: str) -> Shape:
    like = presumed(event[parameter])
    return like.shape if like else UNKNOWN_SHAPE


def written(event: Event, parameter: str) -> ir.Node | None:
    """The expression of an argument, where the call of the event spells it out."""
    node = event.given.get(parameter)
    return node if node and event.node.contains(node) else None


def source_of(value: Value, fact: Callable[[Tensor], object]) -> Event | None:
    """The earliest event on the way to a tensor from which on a fact about it was as it is."""
    like, found = presumed(value), origin(value)
    while like and found:
        earlier = (origin(e) for e in found.inputs if (t := presumed(e)) and fact(t) == fact(like))
        before = next((each for each in earlier if each and each.index < found.index), None)
        if before is None:
            break
        found = before
    return found


def node_of(event: Event, value: Value) -> ir.Node | None:
    """The argument that was this value."""
    wanted = identity(value)
    names = (name for name, each in event.args.items() if identity(each) is wanted)
    return next((written(event, name) for name in names if name in event.given), None)


def operation_name(event: Event) -> str:
    """The class of a layer, or the name of a function."""
    return f"`{event.layer.class_name if event.layer else event.name}`"


def written_at(event: Event) -> ir.Node:
    """Where an operation is chosen: the constructor of its layer, or else the call itself."""
    return event.layer.node if event.layer else event.node
