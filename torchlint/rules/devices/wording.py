"""How the rules about devices tell their stories."""

from torchlint.domain.events import Event
from torchlint.domain.values import Value
from torchlint.facts.devices.moves import TENSOR_MOVES, arrival
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Step


def how_it_arrived(trace: Trace, moved: Value, use: Event) -> tuple[Step, ...]:
    move = arrival(trace, moved, use)
    subject = "this" if move and move.op in TENSOR_MOVES else "the module"
    return (Step(move.node, f"{subject} goes to the GPU"),) if move else ()
