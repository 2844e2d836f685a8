"""The user's names for the parts of a training loop."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import optimizer_node
from torchlint.libraries.pytorch.nn.module import MODULE_CALL


def optimizer_name(event: Event) -> str:
    written = optimizer_node(event)
    return f"`{written.text}`" if written else "the optimizer"


def layer_name(trace: Trace, event: Event) -> str | None:
    """What depends on the mode, in the user's words."""
    if isinstance(event.layer, Instance):
        named = trace.name_of(event.layer)
        return f"`{named}`" if named else f"`{event.layer.class_name}`"
    return None if event.op == MODULE_CALL else f"`{event.name}`"
