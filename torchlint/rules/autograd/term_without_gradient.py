from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.domain.values import Value
from torchlint.facts.control import written_in
from torchlint.facts.graph import carries_graph, graph_behind, outputs_of, sources
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import GRAD
from torchlint.rules.autograd.reattach import reattach
from torchlint.rules.autograd.terms import real_cuts, terms_of
from torchlint.rules.autograd.updates import backward_passes, region_around
from torchlint.rules.autograd.wording import cause
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL211",
    "loss-term-without-gradient",
    Severity.WARNING,
    remedy="keep the term a tensor on the graph, or leave it out of the loss",
    symptom=shows("graph_cut"),
)
def term_without_gradient(trace: Trace) -> Iterator[Finding]:
    """A whole term of the loss is cut off from the model, so it trains nothing.

    The other terms still have a graph, so `backward` runs and the printed loss includes the term.
    Only its gradient is missing.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    penalty = model.weight.abs().sum().item()
    loss = model(torch.randn(8, 4)).pow(2).mean() + 0.1 * penalty
    loss.backward()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    penalty = model.weight.abs().sum()
    loss = model(torch.randn(8, 4)).pow(2).mean() + 0.1 * penalty
    loss.backward()
    ```
    """
    for backward in backward_passes(trace):
        terms = [term for each in outputs_of(backward) for term in terms_of(each)]
        live = [each for each in terms if carries_graph(each) is not False]
        for term in terms if live else ():
            if cut := _blamed(backward, term, live):
                name = trace.name_of(term)
                what = f"the loss term `{name}`" if name else "a term of the loss"
                message = f"{what} gives no gradient: {cause(cut)} drops its graph"
                yield dead_term_finding(trace, backward, cut, message)


def _blamed(backward: Event, term: Value, live: list[Value]) -> Event | None:
    like = presumed(term)
    if carries_graph(term) is not False or (like and len(like.shape.dims) > 1):
        return None
    cuts = real_cuts(term, graph_behind(backward).events)
    if not cuts or any(each.speculative or each.op == GRAD for each in cuts):
        return None
    behind = sources(each for cut in cuts for each in cut.inputs)
    shifts_itself = any(each in behind for each in live)  # `loss - loss.detach()`
    return None if shifts_itself else cuts[0]


def dead_term_finding(trace: Trace, backward: Event, cut: Event, message: str) -> Finding:
    node = cut.node
    if cut.grad_enabled is False:
        node = written_in(cut, region_around(cut, backward))
    steps = (Step(backward.node, "this pass gets nothing from it"),)
    return Finding(node, message, cut, steps, reattach(trace, cut))
