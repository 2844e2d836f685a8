from collections.abc import Iterator

from torchlint.facts.autograd.cuts import cut_of_term
from torchlint.facts.autograd.terms import terms_of
from torchlint.facts.graph import carries_graph, outputs_of
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import backward_passes
from torchlint.rules.autograd.wording import cause, dead_term_finding
from torchlint.rules.finding import Finding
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
            if cut := cut_of_term(backward, term, live):
                name = trace.name_of(term)
                what = f"the loss term `{name}`" if name else "a term of the loss"
                message = f"{what} gives no gradient: {cause(cut)} drops its graph"
                yield dead_term_finding(trace, backward, cut, message)
