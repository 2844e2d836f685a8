"""Evaluations that autograd records for nothing."""

from bisect import bisect_left
from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import FALSE
from torchlint.facts.absence import is_mentioned
from torchlint.facts.control import calls_around
from torchlint.facts.graph import carries_graph, outputs_of, sources
from torchlint.facts.modules.instances import module_forward_around
from torchlint.facts.order import last_before
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, modules
from torchlint.syntax import ir


def _covers(switch: Event, call: Event) -> bool:
    root = switch.receiver
    return root is call.receiver or (isinstance(root, Instance) and call.receiver in modules(root))


def _may_go_backward(trace: Trace, call: Event) -> bool:
    """A function that nobody here calls may hand the graph to its caller."""
    around = calls_around(call)
    is_entry = bool(around) and isinstance(call.region.entry.node, (ir.Function, ir.Class))
    return is_entry and is_mentioned(trace, around[-1], "requires_grad")


def recorded_evaluations(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """Each call of a model in eval mode whose graph nothing uses, with the `eval()` before it."""
    switches = trace.find(f"{MODULE}.eval", f"{MODULE}.train")
    if not switches:
        return
    losses = [loss for each in trace.find(BACKWARD, GRAD) for loss in outputs_of(each)]
    trained = sorted(made.index for each in sources(losses) if (made := origin(each)))
    reached = 0
    for call in trace.find(MODULE_CALL):
        if call.index < reached or not call.grad_enabled or call.speculative:
            continue
        reached = call.stop
        if bisect_left(trained, call.index) != bisect_left(trained, call.stop):
            continue
        if carries_graph(call.result) is False or module_forward_around(call.region):
            continue
        own = [each for each in switches if _covers(each, call)]
        switch = last_before(own, call, call.region.entry)
        if switch and switch["mode"] == FALSE and not _may_go_backward(trace, call):
            yield call, switch
