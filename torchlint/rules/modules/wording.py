"""How the findings of this family name things."""

from torchlint.domain.events import Event
from torchlint.domain.values import Instance
from torchlint.facts.trace import Trace
from torchlint.syntax import ir


def operation_name(event: Event) -> str:
    """The class of a layer, or the name of a function."""
    return f"`{event.layer.class_name if event.layer else event.name}`"


def module_name(trace: Trace, module: Instance) -> str:
    return f"`{trace.name_of(module) or module.class_name}`"


def written_at(event: Event) -> ir.Node:
    """Where an operation is chosen: the constructor of its layer, or else the call itself."""
    return event.layer.node if event.layer else event.node
