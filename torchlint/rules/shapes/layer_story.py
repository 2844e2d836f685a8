"""The steps that lead to a finding about a layer."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.facts.layers import shape_given, source_of, title
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Step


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
