"""Where a loss, or a term of it, has lost the graph that leads to the parameters."""

from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.objects import Bound, Instance
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import Api, Value
from torchlint.facts.autograd.terms import SUMS, is_data, is_deliberate, real_cuts, terms_of
from torchlint.facts.graph import (
    arguments_of,
    carries_graph,
    cells_of,
    graph_behind,
    graph_of,
    is_opaque,
    is_parameter,
    outputs_of,
    sources,
)
from torchlint.facts.order import in_same_run
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import GRAD
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.libraries.pytorch.saved import CONVOLUTIONS, PRODUCTS

FLAT = tuple(f"torch.{name}" for name in ("round", "floor", "ceil", "trunc", "sign"))


def has_no_graph(trace: Trace, backward: Event, loss: Value) -> bool:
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


def differentiated(event: Event) -> tuple[Value, ...]:
    if event.op != UNKNOWN_CALL:
        return () if event.fault else outputs_of(event)
    callee = event["callee"]
    if isinstance(callee, Api) and callee.name.endswith(".backward"):
        is_data = callee.name.startswith(("float.", "numpy."))
        return event.inputs[:1] if is_data else ()
    return ()


def is_surely_constant(trace: Trace, event: Event, made_from: list[Value]) -> bool:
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


def cut_of_term(backward: Event, term: Value, live: list[Value]) -> Event | None:
    like = presumed(term)
    if carries_graph(term) is not False or (like and len(like.shape.dims) > 1):
        return None
    cuts = real_cuts(term, graph_behind(backward).events)
    if not cuts or any(each.speculative or each.op == GRAD for each in cuts):
        return None
    behind = sources(each for cut in cuts for each in cut.inputs)
    shifts_itself = any(each in behind for each in live)  # `loss - loss.detach()`
    return None if shifts_itself else cuts[0]


def constant_gradients(backward: Event) -> Iterator[Event]:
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


def _has_slope(value: Value) -> bool:
    made = origin(value)
    return carries_graph(value) is not False and not (made and made.op in FLAT)


def _may_learn(value: Value) -> bool:
    made = origin(value)
    if made is None:
        return not is_data(value) and not getattr(value, "merged", ())
    return bool(getattr(value, "is_leaf", False)) or is_opaque(made)


def flat_operations(backward: Event) -> Iterator[Event]:
    """Each operation with no slope through which alone a term of the loss reaches a model."""
    terms = [term for each in outputs_of(backward) for term in terms_of(each)]
    for term in terms:
        live = [v for v in upstream(term, _has_slope) if carries_graph(v) is not False]
        flat = [made for v in live if (made := origin(v)) and made.op in FLAT]
        if flat and not any(map(_may_learn, live)) and not flat[0].speculative:
            behind = graph_of(flat[0].receiver)
            is_trained = behind.leaves or any(map(is_opaque, behind.events))
            if is_trained and flat[0].receiver not in terms:
                yield flat[0]
