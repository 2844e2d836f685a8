from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Api, Bound, Instance, Value
from torchlint.facts.graph import (
    arguments_of,
    carries_graph,
    follows_test_of_graph,
    graph_of,
    is_opaque,
    outputs_of,
    sources,
)
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.rules.autograd.frozen_while_stepped import starved
from torchlint.rules.autograd.reattach import reattach
from torchlint.rules.autograd.terms import is_data, is_deliberate, real_cuts
from torchlint.rules.autograd.toggled_mid_graph import late_toggles
from torchlint.rules.autograd.updates import cells_of, in_same_run, steps_using
from torchlint.rules.autograd.wording import cause, cut_step, subject
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL210",
    "backward-without-graph",
    Severity.ERROR,
    on=(BACKWARD, GRAD, UNKNOWN_CALL),
    remedy="compute the loss with differentiable torch operations, while autograd is on",
    symptom=raises("does not require grad|no attribute 'backward'", "graph", "type"),
)
def backward_without_graph(event: Event, trace: Trace) -> Iterator[Finding]:
    """`backward` is called on a value that has no graph.

    `item`, `detach`, `.data`, NumPy, `argmax`, comparisons, `torch.tensor` and `no_grad` all give
    values that autograd cannot trace back. Setting `requires_grad` on the loss hides the error,
    and still trains nothing.

    ## Bad
    ```python
    import torch

    scores = torch.nn.Linear(4, 3)(torch.randn(8, 4))
    loss = (scores.argmax(dim=1) != 0).float().mean()
    loss.backward()
    ```

    ## Good
    ```python
    import torch

    scores = torch.nn.Linear(4, 3)(torch.randn(8, 4))
    loss = -scores.log_softmax(dim=1)[:, 0].mean()
    loss.backward()
    ```
    """
    outputs = _differentiated(event)
    if not outputs or not all(_has_no_graph(trace, event, each) for each in outputs):
        return
    if follows_test_of_graph(event) or _has_own_rule(trace, event):
        return
    is_number, loss = event.op == UNKNOWN_CALL, subject(event, "the loss")
    if cuts := [cut for each in outputs for cut in real_cuts(each)]:
        fact = "is not a tensor, and has no graph" if is_number else "has no graph"
        fix = reattach(trace, cuts[0]) if len({each.node for each in cuts}) == 1 else None
        message = f"{loss} {fact}: {cause(cuts[0])} dropped it"
        yield Finding(event.node, message, event, (cut_step(cuts[0]),), fix)
    elif not is_number and _is_all_seen(trace, event, sources(outputs)):
        message = f"{loss} has no graph: nothing that it is computed from requires grad"
        remedy = "set `requires_grad` on the tensors to train, before the loss is computed"
        yield Finding(event.node, message, event, remedy=remedy)


def _has_no_graph(trace: Trace, backward: Event, loss: Value) -> bool:
    """Known to have none, or made only of data and of predictions that lost theirs by mistake."""
    if carries_graph(loss) is not None:
        return not carries_graph(loss)
    graph = graph_of(loss)
    if graph.leaves or any(map(is_opaque, graph.events)):
        return False
    for unknown in graph.unknowns:
        is_batch = any(each.region.holds(backward) for each in trace.assignments(unknown))
        if not is_batch or not is_data(unknown):
            return False
    cuts = real_cuts(loss)
    return bool(cuts) and not any(map(is_deliberate, cuts))


def _differentiated(event: Event) -> tuple[Value, ...]:
    if event.op != UNKNOWN_CALL:
        return () if event.fault else outputs_of(event)
    callee = event["callee"]
    if isinstance(callee, Api) and callee.name.endswith(".backward"):
        is_data = callee.name.startswith(("float.", "numpy."))
        return event.inputs[:1] if is_data else ()
    return ()


def _has_own_rule(trace: Trace, event: Event) -> bool:
    if event.op != BACKWARD:
        return False
    is_starved = any(starved(trace, each) for each in steps_using(trace, event))
    return is_starved or any(late_toggles(trace, event))


def _is_all_seen(trace: Trace, event: Event, made_from: list[Value]) -> bool:
    """Whether it comes from tensors that no unknown code could have thawed, and not just zeros."""
    tensors = [each for each in made_from if isinstance(each, Tensor)]
    if len(tensors) < 3 or any(members(each) != [each] for each in made_from):
        return False
    cells, has_frozen = cells_of(tensors), any(each.is_parameter for each in tensors)
    for call in in_same_run(trace, event, UNKNOWN_CALL):
        callee, given = call["callee"], arguments_of(call)
        is_builtin = isinstance(callee, Api) and "." not in callee.name
        if call.index < event.index and not is_builtin:
            given += [callee.receiver] if isinstance(callee, Bound) else []
            gets_model = any(is_module(each) or isinstance(each, Instance) for each in given)
            if cells_of(call.inputs) & cells or (has_frozen and gets_model):
                return False
    return True
