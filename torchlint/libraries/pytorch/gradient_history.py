"""What has happened to the gradients, kept in the heap so that each path has its own.

An unknown optimizer shows itself only after its first backward pass. So the heap holds one chain
of changes for all of them, and `facts.training.gradients` reads each one's state from it.
"""

from dataclasses import dataclass

from torchlint.domain.events import Event
from torchlint.domain.library import Call
from torchlint.domain.store import GRADIENTS
from torchlint.domain.values import NONE, Value


@dataclass(slots=True, eq=False)
class Change(Value):
    """`event.args[GRADIENTS]` holds the change before this one, or several where paths met."""

    event: Event


def record_change(call: Call) -> Value:
    store = call.store
    call.event.args[GRADIENTS] = store.view(store.lasting.slots[GRADIENTS])
    store.write(store.lasting, GRADIENTS, Change(call.event))
    return NONE
