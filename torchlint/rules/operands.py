"""Operands and layers, in the words of a finding."""

from torchlint.domain.events import Event
from torchlint.domain.shapes import Dim, factors, show
from torchlint.domain.tensors import presumed
from torchlint.domain.values import Value
from torchlint.facts.layers import node_of, shape_given, source_of, title
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.shaping import terms_of
from torchlint.rules import quoting
from torchlint.rules.finding import Step
from torchlint.syntax import ir

_IMPLICIT = {"__getitem__": "indexing", "__setitem__": "the assignment", "__iter__": "iteration"}


def operation_in(event: Event) -> str:
    """The operation as the user wrote it, quoted."""
    node = event.node
    if isinstance(node, (ir.Binary, ir.Unary)):
        return f"`{node.operator}`"
    if isinstance(node, ir.AugmentedAssign):
        return f"`{node.operator}=`"
    if event.layer:
        return f"`{event.layer.class_name}`"
    if isinstance(node, ir.Call) and isinstance(node.callee, ir.Attribute):
        return f"`{node.callee.name}`"
    return _IMPLICIT.get(event.name, f"`{event.name}`")


def amount(size: Dim) -> str:
    if terms := terms_of(size):
        return " + ".join(map(amount, terms))
    number, symbols = factors([size])
    names = [show(each) for each in symbols]
    if "?" in names:
        return f"a multiple of {number}" if number > 1 else "some"
    return " * ".join([str(number)] * (number > 1 or not names) + [f"`{each}`" for each in names])


def quoted(event: Event, trace: Trace, value: Value, otherwise: str = "the tensor") -> str:
    name = trace.name_of(value)
    return quoting.quoted(node_of(event, value), f"`{name}`" if name else otherwise)


def origins(event: Event, *values: Value, fact: str = "shape") -> tuple[Step, ...]:
    """Where each value got its shape or its dtype."""
    return tuple(
        Step(node, f"this has {fact} {getattr(like, fact)}")
        for value in values
        if (like := presumed(value)) and getattr(like, fact)
        for node in made_at(value, event)
    )


def built(event: Event, trace: Trace) -> tuple[Step, ...]:
    if event.layer is None or event.node.contains(event.layer.node):
        return ()
    return (Step(event.layer.node, f"{title(event, trace)} is built here"),)


def shaped(event: Event, parameter: str) -> tuple[Step, ...]:
    made = source_of(event[parameter], lambda tensor: tensor.shape)
    if made is None:
        return ()
    node = made.layer.node if made.layer and made.node is event.node else made.node
    return (Step(node, f"the shape becomes {shape_given(event, parameter)} here"),)


def typed(event: Event, parameter: str) -> tuple[Step, ...]:
    like, made = presumed(event[parameter]), source_of(event[parameter], lambda each: each.dtype)
    return (Step(made.node, f"the dtype becomes {like.dtype} here"),) if like and made else ()
