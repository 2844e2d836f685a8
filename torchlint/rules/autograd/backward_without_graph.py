from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.facts.autograd.cuts import differentiated, has_no_graph, is_surely_constant
from torchlint.facts.autograd.terms import real_cuts
from torchlint.facts.autograd.toggles import late_toggles, starved
from torchlint.facts.graph import (
    follows_test_of_graph,
    sources,
)
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import steps_using
from torchlint.fixes.graphs import reattach
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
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
    outputs = differentiated(event)
    if not outputs or not all(has_no_graph(trace, event, each) for each in outputs):
        return
    if follows_test_of_graph(event) or _has_own_rule(trace, event):
        return
    is_number, loss = event.op == UNKNOWN_CALL, subject(event, "the loss")
    if cuts := [cut for each in outputs for cut in real_cuts(each)]:
        fact = "is not a tensor, and has no graph" if is_number else "has no graph"
        fix = reattach(trace, cuts[0]) if len({each.node for each in cuts}) == 1 else None
        message = f"{loss} {fact}: {cause(cuts[0])} dropped it"
        yield Finding(event.node, message, event, (cut_step(cuts[0]),), fix)
    elif not is_number and is_surely_constant(trace, event, sources(outputs)):
        message = f"{loss} has no graph: nothing that it is computed from requires grad"
        remedy = "set `requires_grad` on the tensors to train, before the loss is computed"
        yield Finding(event.node, message, event, remedy=remedy)


def _has_own_rule(trace: Trace, event: Event) -> bool:
    if event.op != BACKWARD:
        return False
    is_starved = any(starved(trace, each) for each in steps_using(trace, event))
    return is_starved or any(late_toggles(trace, event))
