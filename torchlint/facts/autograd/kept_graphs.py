"""Tensors that a loop sums or stores with their graphs, and never differentiates."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event, Region
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import data_in
from torchlint.domain.values import NONE, Api, Const, Container, Symbol, Value, number_kind
from torchlint.facts.autograd.terms import SCALINGS, SUMS, terms_of
from torchlint.facts.control import calls_around, drawn_from, passes_around, written_in
from torchlint.facts.graph import (
    carries_graph,
    graph_behind,
    graph_of,
    is_opaque,
    likely_carries_graph,
)
from torchlint.facts.order import during, earlier_in_run, forward_around, in_same_run
from torchlint.facts.passes import SHRINKING
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, is_module
from torchlint.syntax import ir

_ADDITIONS = ("torch.add", "operator.add")
_CAT, _EXTEND = "torch.cat", "list.extend"
_ARITHMETIC = SUMS | SCALINGS
_CUTS = ("item", "detach")
_SET_ITEM = "operator.setitem"
_STORES = ("list.append", _EXTEND, _SET_ITEM, "torch.Tensor.__setitem__")


class KeptGraph(NamedTuple):
    """`event` keeps what is `written` at `node`. Unless it `is_tensor`, a number may come too."""

    event: Event
    node: ir.Node
    written: ir.Node | None
    is_tensor: bool


def kept_graphs(trace: Trace) -> Iterator[KeptGraph]:
    seen: dict[tuple[object, ...], list[Event]] = defaultdict(list)
    for event in trace.find(*_ADDITIONS, _CAT, *_STORES):
        if event.grad_enabled is False or not passes_around(event):
            continue
        if all(carries_graph(each) is False for each in event.inputs):
            continue
        place = (event.op in _STORES, event.node, *(each.node for each in calls_around(event)))
        earlier = seen[place]
        search = _stored if event.op in _STORES else _joined if event.op == _CAT else _summed
        if earlier and (found := search(earlier, event)):
            before, parameter = found
            yield from _kept_by(trace, before, event, event[parameter], event.given.get(parameter))
        earlier.append(event)


def _stored(earlier: list[Event], event: Event) -> tuple[Event, str] | None:
    """The last time that this line put something into the same holder, in another place."""
    index = event.args.get("index")
    if index is not None and not (isinstance(index, Symbol) and index.kind == "int"):
        return None
    same = (e for e in reversed(earlier) if identity(e.receiver) is identity(event.receiver))
    return next(((each, _stored_parameter(event)) for each in same), None)


def _stored_parameter(event: Event) -> str:
    return list(event.args)[1] if event.op == _EXTEND else "value"


def _joined(earlier: list[Event], event: Event) -> tuple[Event, str] | None:
    """The run of this line whose result is made longer."""
    made = (origin(each) for given in event.inputs for each in members(given))
    return next(((each, "tensors") for each in made if each and each in earlier), None)


def _summed(earlier: list[Event], event: Event) -> tuple[Event, str] | None:
    """The run of this line that made the total, and the parameter that is added to it."""
    names = list(event.args)[:2]
    for total, added in (names, names[::-1]):
        for made in map(origin, upstream(event[total], _is_arithmetic)):
            if made and made in earlier:
                return made, added
    return None


def _iteration(event: Event, other: Event) -> Region | None:
    """The pass that sets an event apart from another. Short loops over names do not count."""
    apart = [each for each in passes_around(event) if not each.holds(other)]
    return next((e for e in apart if e.loop and not e.loop.unrolled), apart[-1] if apart else None)


def _is_arithmetic(value: Value) -> bool:
    made = origin(value)
    return made is None or (made.name in _ARITHMETIC and not is_opaque(made))


def _kept_by(
    trace: Trace, before: Event, event: Event, kept: Value, written: ir.Node | None
) -> Iterator[KeptGraph]:
    iteration = _iteration(event, before)
    passes = in_same_run(trace, event, BACKWARD, GRAD)
    if iteration is None or _is_backpropagated(before, event, passes, iteration):
        return
    if (forward := forward_around(event)) and forward in iteration.outward():
        return  # a loop over layers is part of one forward pass
    if event.name in ("append", "extend") and _is_emptied(trace, event, iteration):
        return
    if event.op == _SET_ITEM and _is_read_back(trace, event, iteration):
        return
    if any(map(_is_cut_where_needed, upstream(kept, _is_arithmetic))):
        return
    own = [each for each in passes if iteration.holds(each) and not each.speculative]
    if own and all(each.op == GRAD for each in own):
        return  # inner steps, as in meta-learning, whose losses are kept for an outer one
    # A total that is reset now and then makes the sum speculative, and it grows all the same.
    if not own and (event.speculative or event.op == _CAT):
        return
    if not own and event.op in _STORES and _continues(before, kept):
        return
    for value in data_in([kept]):
        if _has_graph(value, own) and (own or _is_evaluation(trace, value, event, iteration)):
            node = written_in(event, iteration) if _is_passed_in(event, value) else event.node
            if node is not event.node:
                written = _argument(trace, node, value)
            is_tensor = value is kept and not _may_be_number(trace, event, kept, node)
            yield KeptGraph(event, node, written, is_tensor)
            return


def _may_be_number(trace: Trace, event: Event, kept: Value, place: ir.Node) -> bool:
    """Whether a number, which has no `detach`, comes by on another path or in another pass."""
    runs = trace.find(*_ADDITIONS, *_STORES) if place is event.node else []
    slots = [name for name, value in event.args.items() if value is kept]
    others = (each.args.get(name, kept) for each in runs if each.node is place for name in slots)
    values = (each for value in (kept, *others) for each in members(value))
    return any(isinstance(each, Const) or number_kind(each) for each in values)


def _is_backpropagated(before: Event, event: Event, passes: list[Event], iteration: Region) -> bool:
    """Whether the total, or what the list held before, is part of some loss."""
    if event.op not in _STORES:
        return any(not graph_behind(each).events.isdisjoint((before, event)) for each in passes)
    stored = {
        origin(v) for each in (before, event) for v in data_in([each[_stored_parameter(each)]])
    }
    earlier = _iteration(before, event) or iteration
    return any(
        made and made in graph_behind(each).events and not (home.holds(made) and home.holds(each))
        for each in passes
        for made in stored
        for home in [earlier if made and made.index <= before.index else iteration]
    )


def _is_emptied(trace: Trace, append: Event, iteration: Region) -> bool:
    """Whether the list is bounded, or the loop clears or replaces it, or the dict around it."""
    made = getattr(append.receiver, "node", None)
    if isinstance(made, ir.Call) and any(each.keyword == "maxlen" for each in made.arguments):
        return True
    reads = during(trace.find("operator.getitem"), iteration.start, append.index)
    holders = [append.receiver, *(e.receiver for e in reads if e.result is append.receiver)]
    for each in trace.inside(iteration):
        if each.op == ASSIGN and any(held in holders for held in members(each["previous"])):
            if each["value"] not in holders:
                return True
        elif each.op == _SET_ITEM and each.receiver in holders[1:]:
            if isinstance(each["value"], Container):
                return True
        elif each.receiver in holders and (each.op in SHRINKING or each.name == "clear"):
            return True
    return False


def _continues(before: Event, kept: Value) -> bool:
    """Whether it is computed from what was stored last, so that there is only one graph."""
    stored = {origin(each) for each in data_in([before[_stored_parameter(before)]])}
    return not graph_of(*data_in([kept])).events.isdisjoint(stored)


def _is_cut_where_needed(value: Value) -> bool:
    """As in `loss.item() if has_loss else loss`, whose test is there to tell the two apart."""
    ways = members(value)
    return len(ways) > 1 and any(made and made.name in _CUTS for made in map(origin, ways))


def _is_read_back(trace: Trace, store: Event, iteration: Region) -> bool:
    """A place that the pass reads before it writes is one of a fixed few, such as a state."""
    reads = during(trace.find("operator.getitem"), iteration.start, store.index)
    return any(each.receiver is store.receiver for each in reads)


def _has_graph(value: Value, passes: list[Event]) -> bool:
    """A loss that is backpropagated has one, and so have the results of calls added up in it."""
    if carries_graph(value) is not None:
        return bool(carries_graph(value))
    losses = {identity(each.receiver) for each in passes}
    for each in passes:
        for term in terms_of(each.receiver):
            losses |= (
                {identity(term)} if origin(term) and carries_graph(term) is not False else set()
            )
        losses |= {identity(v) for v in roots(each.receiver, {"mean", "sum", *SCALINGS})}
    parts = (
        each for root in roots(value, {"mean", "sum", *KEEPS_VALUES}) for each in terms_of(root)
    )
    if any(identity(each) in losses for each in (value, *parts)):
        return True
    reached = (graph_behind(each).events for each in passes)
    return likely_carries_graph(value) and any(graph_of(value).events & each for each in reached)


def _is_evaluation(trace: Trace, value: Value, event: Event, iteration: Region) -> bool:
    """A script runs a model on each batch, and no unseen code can backpropagate the results."""
    loop, entry = iteration.loop, event.region.entry
    if loop is None or entry.node is not trace.module or not carries_graph(value):
        return False
    calls = [each for each in trace.find(MODULE_CALL) if each.index <= event.index < each.stop]
    if calls or forward_around(event):
        return False
    if not any(iteration.holds(each) for each in trace.find(MODULE_CALL)):
        return False
    drawn = drawn_from(loop.iterable or NONE)
    has_loader = any(isinstance(each, Instance) and not is_module(each) for each in drawn)
    switch = next(earlier_in_run(trace, event, f"{MODULE}.eval", f"{MODULE}.train"), None)
    if not has_loader and not (switch and switch.name == "eval" and not loop.unrolled):
        return False
    made = origin(value)
    for call in in_same_run(trace, event, UNKNOWN_CALL):
        callee = call["callee"]
        is_harmless = isinstance(callee, Api) and LIBRARY.is_harmless(callee.name)
        if call.index > event.index and not is_harmless and made in graph_of(*call.inputs).events:
            return False
    return True


def _is_passed_in(event: Event, value: Value) -> bool:
    """Whether a helper, such as a meter, keeps what its caller computed."""
    call = event.region
    given = {identity(each) for each in call.parameters.values()}
    return any(identity(each) in given for each in upstream(value, _is_arithmetic))


def _argument(trace: Trace, call: ir.Node, value: Value) -> ir.Node | None:
    """The argument of a call that names what `value` is computed from."""
    parts = upstream(value, _is_arithmetic)
    names = {trace.name_of(each) for each in parts if carries_graph(each) is not False}
    arguments = call.arguments if isinstance(call, ir.Call) else []
    return next((each.value for each in arguments if each.value.text in names), None)
