"""Losses whose graph stops short of the parameters that are trained."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from torchlint.domain.events import Event
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import FALSE, Cell, Value
from torchlint.facts.autograd.terms import is_data, is_deliberate, is_scalar, real_cuts, terms_of
from torchlint.facts.graph import (
    Graph,
    carries_graph,
    cells_of,
    graph_behind,
    graph_of,
    is_opaque,
    outputs_of,
)
from torchlint.facts.order import forward_around, in_same_run, nearest_in_run
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import (
    cells_held,
    holds_only_known,
    steps_using,
)
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD, READ_GRAD, SET_GRAD

_MANY_TERMS = 6  # then one look at the whole graph is cheaper than one at each term's


class CutOff(NamedTuple):
    """`step` is left without gradients: for all its parameters, or for those that `use` reads."""

    cut: Event
    step: Event | None = None
    use: Event | None = None


def cuts_before_parameters(trace: Trace, backward: Event) -> Iterator[CutOff]:
    steps = steps_using(trace, backward)
    terms = [term for each in outputs_of(backward) for term in terms_of(each)]
    whole = graph_behind(backward)
    is_uncut = len(terms) > _MANY_TERMS and not _cuts(whole, _remade(whole))
    for term in () if is_uncut else terms:
        if carries_graph(term) is not False:
            graph = graph_of(term) if len(terms) > 1 else whole
            yield from _whole_term_cut(trace, backward, steps, graph)
    yield from _layers_left_behind(trace, backward, steps)


def unreached_by(trace: Trace, step: Event) -> set[Cell]:
    """The parameters of a step that no backward pass of its run may reach."""
    left = cells_held(step)
    for each in nearest_in_run(trace, step, BACKWARD, GRAD):
        if not left:
            break
        left = left.difference(graph_behind(each).leaves)
        left = left and left - graph_behind(each).hidden
    return left


def _layers_left_behind(trace: Trace, backward: Event, steps: list[Event]) -> Iterator[CutOff]:
    """A cut inside the model: some of the optimizer's parameters get a gradient, others never."""
    graph = graph_behind(backward)
    step = next((each for each in steps if _touches(graph, cells_held(each))), None)
    if step is None or _hands_gradients_on(trace, backward, _remade(graph)):
        return
    unreached = unreached_by(trace, step)
    for made in map(origin, graph.leaves.values()):
        is_rewrapped = made and made.op == "torch.nn.Parameter" and forward_around(made)
        if made and is_rewrapped and not unreached.isdisjoint(graph_of(*made.inputs).leaves):
            yield CutOff(made)
            return
    for value in (*_remade(graph), *graph.constants) if unreached else ():
        for cut in real_cuts(value):
            left_torch = any(isinstance(each, Array) for each in upstream(value, _is_after(cut)))
            is_mistake = cut.grad_enabled and (left_torch or not is_deliberate(cut))
            behind = graph_of(*cut.inputs)
            trained = (cell for cell, each in behind.leaves.items() if not _may_be_fixed(each))
            if is_mistake and cut.op != GRAD and not unreached.isdisjoint(trained):
                uses = [e for e in (*behind.events, cut) if cells_of(e.inputs) & unreached]
                yield CutOff(cut, step, max(uses or [cut], key=lambda each: each.index))
                return


def _may_be_fixed(leaf: Tensor) -> bool:
    """It was made frozen, and only unseen code may have changed that."""
    made = origin(leaf)
    return not leaf.requires_grad and made is not None and made.args.get("requires_grad") == FALSE


def _is_after(cut: Event) -> Callable[[Value], bool]:
    return lambda value: origin(value) is not cut


def _remade(graph: Graph) -> list[Tensor]:
    return [each for each in graph.leaves.values() if not each.is_parameter]


def _whole_term_cut(
    trace: Trace, backward: Event, steps: list[Event], graph: Graph
) -> Iterator[CutOff]:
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
                yield CutOff(cut, step)
                return
    elif len(remade) == len(graph.leaves) and not graph.unknowns:
        is_loss = all(is_scalar(each) or not graph.events for each in remade)
        if is_loss and not any(map(is_opaque, graph.events)):
            for cut in _cuts(graph, remade)[:1]:
                yield CutOff(cut)


def _hands_gradients_on(trace: Trace, backward: Event, remade: list[Tensor]) -> bool:
    """Whether the code reads the gradient at the cut, or sets gradients itself."""
    cells = {each.identity for each in remade}
    return any(
        each.op == SET_GRAD
        or (isinstance(each.receiver, Tensor) and each.receiver.identity in cells)
        for each in in_same_run(trace, backward, READ_GRAD, SET_GRAD)
    )


def _touches(graph: Graph, cells: set[Cell]) -> bool:
    return not (cells.isdisjoint(graph.leaves) and cells.isdisjoint(graph.hidden))


def _cuts(graph: Graph, remade: list[Tensor]) -> list[Event]:
    """Those behind the graph's constants, and behind leaves that were made of computed values."""
    found = [cut for each in (*remade, *graph.constants) for cut in real_cuts(each)]
    unique = {each for each in found if not each.speculative and each.op != GRAD}
    return sorted(unique, key=lambda each: -each.index)
