from bisect import bisect_left
from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import FALSE, Instance
from torchlint.facts.absence import is_mentioned
from torchlint.facts.control import calls_around
from torchlint.facts.graph import carries_graph, outputs_of, sources
from torchlint.facts.order import last_before
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, modules
from torchlint.rules.finding import Finding, Step
from torchlint.rules.modules.instances import forward_around
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@file_rule(
    "TL903",
    "evaluation-with-autograd",
    Severity.ADVICE,
    remedy="evaluate under `torch.no_grad()` or `torch.inference_mode()`",
    opt_in=True,
    symptom=shows("graph_recorded"),
)
def evaluation_with_autograd(trace: Trace) -> Iterator[Finding]:
    """A model is evaluated while autograd records.

    `eval()` changes dropout and batch norm, and nothing else. Every activation is still kept for a
    backward pass that never comes, which takes several times the memory.

    ## Bad
    ```python
    import torch
    from torch import nn

    model = nn.Linear(4, 2)
    model.eval()
    print(model(torch.randn(3, 4)))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    model = nn.Linear(4, 2)
    model.eval()
    with torch.no_grad():
        print(model(torch.randn(3, 4)))
    ```
    """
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
        if carries_graph(call.result) is False or forward_around(call.region):
            continue
        own = [each for each in switches if _covers(each, call)]
        switch = last_before(own, call, call.region.entry)
        if switch and switch["mode"] == FALSE and not _may_go_backward(trace, call):
            name = quoted(call.node.callee if isinstance(call.node, ir.Call) else None, "the model")
            step = Step(switch.node, "this does not switch autograd off")
            yield Finding(call.node, f"{name} is evaluated with autograd on", call, (step,))


def _covers(switch: Event, call: Event) -> bool:
    root = switch.receiver
    return root is call.receiver or (isinstance(root, Instance) and call.receiver in modules(root))


def _may_go_backward(trace: Trace, call: Event) -> bool:
    """A function that nobody here calls may hand the graph to its caller."""
    around = calls_around(call)
    is_entry = bool(around) and isinstance(call.region.entry.node, (ir.Function, ir.Class))
    return is_entry and is_mentioned(trace, around[-1], "requires_grad")
