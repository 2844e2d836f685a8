"""Changes of `requires_grad`, and the forward operations that read the parameters concerned."""

from dataclasses import dataclass

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.values import Cell
from torchlint.facts.graph import hidden_parameters, outputs_of, sources
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import SET_REQUIRES_GRAD
from torchlint.libraries.pytorch.nn.module import MODULE, parameters
from torchlint.rules.autograd.updates import cells_of, in_same_run


@dataclass(frozen=True)
class Toggle:
    event: Event
    cells: set[Cell]
    flag: bool | None


def toggles_around(trace: Trace, event: Event) -> list[Toggle]:
    """Those of the same run, in order."""
    found = []
    for each in in_same_run(trace, event, SET_REQUIRES_GRAD, f"{MODULE}.requires_grad_"):
        target = each.receiver
        changed = parameters(target) if isinstance(target, Cell) else [target]
        flag = guards.decide(guards.condition(each["requires_grad"]), each.guard)
        found += [Toggle(each, cells_of(changed), flag)] * (not each.fault)
    return found


def uses_of(backward: Event, cells: set[Cell]) -> list[Event]:
    """The recorded operations that read one of `cells` on the way to a loss, in order."""
    events = {event for each in sources(outputs_of(backward)) if (event := origin(each))}
    uses = (e for e in events if e.grad_enabled and read_by(e) & cells)
    return sorted(uses, key=lambda each: each.index)


def read_by(event: Event) -> set[Cell]:
    return cells_of(event.inputs) | hidden_parameters(event)
