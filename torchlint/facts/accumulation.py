"""Accelerate's `accumulate`, under which `step` and `zero_grad` act only on every few batches."""

from torchlint.domain.events import Event
from torchlint.domain.values import Const
from torchlint.facts.control import calls_around
from torchlint.facts.trace import Trace
from torchlint.libraries.frameworks.engines import ACCELERATOR
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


def accumulation_around(trace: Trace, event: Event) -> ir.Call | None:
    """The `accumulate(...)` of a `with` that holds an event, or a call on the way to it."""
    for place in (event.node, *(each.node for each in calls_around(event))):
        blocks = (each for each in ancestors(trace.module, place) if isinstance(each, ir.With))
        for item in (item for each in blocks for item in each.items):
            match item.manager:
                case ir.Call(callee=ir.Attribute(name="accumulate")) as call:
                    return call
    return None


def adds_up_batches(trace: Trace, block: ir.Call) -> bool:
    """Whether its `Accelerator` was given a number of batches for each step, and not just one."""
    owners = trace.receivers.get(block, [])
    made = (each.passed for each in trace.find(ACCELERATOR) if each.receiver in owners)
    counts = (each.keywords.get("gradient_accumulation_steps") for each in made if each)
    return any(each and each.value != Const(1) for each in counts)
