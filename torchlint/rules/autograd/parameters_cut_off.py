from collections.abc import Callable, Iterator
from dataclasses import replace

from torchlint.domain.events import Event
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import Cell, Value
from torchlint.facts.graph import (
    Graph,
    carries_graph,
    graph_behind,
    graph_of,
    is_opaque,
    outputs_of,
)
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD, READ_GRAD, SET_GRAD
from torchlint.rules.autograd.reattach import reattach
from torchlint.rules.autograd.terms import is_data, is_deliberate, is_scalar, real_cuts, terms_of
from torchlint.rules.autograd.updates import (
    backward_passes,
    cells_held,
    cells_of,
    forward_around,
    holds_only_known,
    in_same_run,
    steps_using,
)
from torchlint.rules.autograd.wording import cause, named, owner_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL212",
    "parameters-cut-off",
    Severity.WARNING,
    remedy="keep the graph whole from the parameters that are trained to the loss",
    symptom=shows("graph_cut"),
)
def parameters_cut_off(trace: Trace) -> Iterator[Finding]:
    """A loss has a graph, but that graph stops short of the parameters that are being trained.

    `backward` runs without complaint, and the gradients go elsewhere: into the discriminator when
    a generator's loss is computed on `fake.detach()`, or into a new leaf when a loss is wrapped in
    `torch.tensor(loss, requires_grad=True)`. A detour through NumPy inside `forward` cuts off all
    the layers before it.

    ## Bad
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(maker.parameters(), lr=0.1)
    loss = -critic(maker(torch.randn(8, 4)).detach()).mean()
    loss.backward()
    optimizer.step()
    ```

    ## Good
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(maker.parameters(), lr=0.1)
    loss = -critic(maker(torch.randn(8, 4))).mean()
    loss.backward()
    optimizer.step()
    ```
    """
    for backward in backward_passes(trace):
        steps = steps_using(trace, backward)
        terms = [term for each in outputs_of(backward) for term in terms_of(each)]
        for term in terms:
            if carries_graph(term) is not False:
                graph = graph_of(term) if len(terms) > 1 else graph_behind(backward)
                yield from _check(trace, backward, steps, graph)
        yield from _layers_left_behind(trace, backward, steps)


def _layers_left_behind(trace: Trace, backward: Event, steps: list[Event]) -> Iterator[Finding]:
    """A cut inside the model: some of the optimizer's parameters get a gradient, others never."""
    graph = graph_behind(backward)
    step = next((each for each in steps if _touches(graph, cells_held(each))), None)
    if step is None or _hands_gradients_on(trace, backward, _remade(graph)):
        return
    unreached = cells_held(step)
    for each in map(graph_behind, in_same_run(trace, backward, BACKWARD, GRAD)):
        unreached -= each.leaves.keys() | each.hidden
    for made in map(origin, graph.leaves.values()):
        is_rewrapped = made and made.op == "torch.nn.Parameter" and forward_around(made)
        if made and is_rewrapped and not unreached.isdisjoint(graph_of(*made.inputs).leaves):
            yield _finding(trace, backward, made, "the parameters that it is computed from")
            return
    for value in (*_remade(graph), *graph.constants) if unreached else ():
        for cut in real_cuts(value):
            left_torch = any(isinstance(each, Array) for each in upstream(value, _is_after(cut)))
            is_mistake = cut.grad_enabled and (left_torch or not is_deliberate(cut))
            behind = graph_of(*cut.inputs)
            if is_mistake and cut.op != GRAD and not unreached.isdisjoint(behind.leaves):
                uses = [e for e in (*behind.events, cut) if cells_of(e.inputs) & unreached]
                use = max(uses or [cut], key=lambda each: each.index)
                layer = owner_of(trace, use, unreached)
                found = _finding(trace, backward, cut, f"the parameters of {layer}")
                # A number may be a baseline, whose own loss is what is missing.
                yield replace(found, fix=None) if cut.name == "item" else found
                return


def _is_after(cut: Event) -> Callable[[Value], bool]:
    return lambda value: origin(value) is not cut


def _remade(graph: Graph) -> list[Tensor]:
    return [each for each in graph.leaves.values() if not each.is_parameter]


def _check(trace: Trace, backward: Event, steps: list[Event], graph: Graph) -> Iterator[Finding]:
    remade = _remade(graph)
    if not graph.leaves or _hands_gradients_on(trace, backward, remade):
        return
    if steps and all(map(holds_only_known, steps)):
        trained = {cell for each in steps for cell in cells_held(each)}
        if _touches(graph, trained) or not all(map(is_data, graph.unknowns)):
            return
        for cut in _cuts(graph, remade):
            step = next((e for e in steps if _touches(graph_of(*cut.inputs), cells_held(e))), None)
            if step:
                optimizer = named(trace, step.receiver, "the optimizer")
                yield _finding(trace, backward, cut, f"the parameters that {optimizer} trains")
                return
    elif len(remade) == len(graph.leaves) and not graph.unknowns:
        is_loss = all(is_scalar(each) or not graph.events for each in remade)
        if is_loss and not any(map(is_opaque, graph.events)):
            for cut in _cuts(graph, remade)[:1]:
                yield _finding(trace, backward, cut, "the parameters of the model")


def _hands_gradients_on(trace: Trace, backward: Event, remade: list[Tensor]) -> bool:
    """Whether the code reads the gradient at the cut, or sets gradients itself."""
    cells = {each.identity for each in remade}
    return any(
        each.op == SET_GRAD
        or (isinstance(each.receiver, Tensor) and each.receiver.identity in cells)
        for each in in_same_run(trace, backward, READ_GRAD, SET_GRAD)
    )


def _touches(graph: Graph, cells: set[Cell]) -> bool:
    return not cells.isdisjoint(graph.leaves.keys() | graph.hidden)


def _cuts(graph: Graph, remade: list[Tensor]) -> list[Event]:
    """Those behind the graph's constants, and behind leaves that were made of computed values."""
    found = [cut for each in (*remade, *graph.constants) for cut in real_cuts(each)]
    unique = {each for each in found if not each.speculative and each.op != GRAD}
    return sorted(unique, key=lambda each: -each.index)


def _finding(trace: Trace, backward: Event, cut: Event, parameters: str) -> Finding:
    message = f"{cause(cut)} cuts the loss off from {parameters}, so they get no gradient from it"
    steps = (Step(backward.node, "this pass stops at the cut"),)
    return Finding(cut.node, message, cut, steps, reattach(trace, cut))
