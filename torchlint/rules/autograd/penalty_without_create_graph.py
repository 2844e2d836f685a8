from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.values import Value
from torchlint.facts.graph import (
    arguments_of,
    carries_graph,
    graph_behind,
    graph_of,
    is_opaque,
    is_parameter,
    outputs_of,
)
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import GRAD
from torchlint.libraries.pytorch.saved import CONVOLUTIONS, PRODUCTS
from torchlint.rules.autograd.term_without_gradient import dead_term_finding
from torchlint.rules.autograd.terms import SUMS, is_deliberate, terms_of
from torchlint.rules.autograd.updates import backward_passes
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL213",
    "penalty-without-create-graph",
    Severity.WARNING,
    remedy="pass `create_graph=True`",
    symptom=shows("no_graph"),
)
def penalty_without_create_graph(trace: Trace) -> Iterator[Finding]:
    """A loss term is computed from gradients that were taken without `create_graph=True`.

    Such gradients are constants, so a gradient penalty or a physics residual built on them shows
    in the loss and has no effect on training. `retain_graph=True` is not enough.

    ## Bad
    ```python
    import torch

    critic, x = torch.nn.Linear(4, 1), torch.randn(8, 4, requires_grad=True)
    score = critic(x).sum()
    (slope,) = torch.autograd.grad(score, x, retain_graph=True)
    (score + slope.pow(2).sum()).backward()
    ```

    ## Good
    ```python
    import torch

    critic, x = torch.nn.Linear(4, 1), torch.randn(8, 4, requires_grad=True)
    score = critic(x).sum()
    (slope,) = torch.autograd.grad(score, x, create_graph=True)
    (score + slope.pow(2).sum()).backward()
    ```
    """
    for backward in backward_passes(trace) if trace.find(GRAD) else ():
        for cut in _constant_gradients(backward):
            message = "without `create_graph=True` these gradients are constants in the loss"
            yield dead_term_finding(trace, backward, cut, message)


def _constant_gradients(backward: Event) -> Iterator[Event]:
    """Those that the loss adds up or compares, and not those that update an input or a weight."""
    graph = graph_behind(backward)
    if any(each.op == GRAD for each in graph.events):
        return  # other gradients do have a graph, and these are what they are compared with
    models = {each for each in graph.events if _is_part_of_model(each)}
    fed = graph_of(*(value for each in models for value in each.inputs))
    operands = [each for term in outputs_of(backward) for each in terms_of(term)]
    for event in graph.events - fed.events - models:
        if event.name in SUMS or event.name.endswith("_loss") or _is_criterion(event):
            operands += event.inputs
    for operand in operands:
        if carries_graph(operand) is False:
            behind = map(origin, upstream(operand, _is_kept))
            made = (each for each in behind if each and each.op == GRAD)
            yield from (each for each in made if each.grad_enabled and not each.speculative)


def _is_part_of_model(event: Event) -> bool:
    if is_opaque(event):
        return not _is_criterion(event)
    has_weights = event.name in CONVOLUTIONS | PRODUCTS - {"mul"}
    return has_weights or any(map(is_parameter, event.inputs))


def _is_criterion(event: Event) -> bool:
    return event.op == UNKNOWN_CALL and len(arguments_of(event)) == 2


def _is_kept(value: Value) -> bool:
    """Whether to look behind it: gradients that are detached are meant to be constants."""
    made = origin(value)
    is_cut = made and (made.op == GRAD or made.name in ("sign", "item") or is_deliberate(made))
    return carries_graph(value) is False and not is_cut
