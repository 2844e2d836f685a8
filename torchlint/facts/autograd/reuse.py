"""Parts of a graph that a backward pass needs after they were freed or overwritten."""

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.values import ALWAYS, NONE, Cell, Guard, Value
from torchlint.facts.control import always_with, may_coincide
from torchlint.facts.graph import (
    carries_graph,
    cells_of,
    graph_behind,
    is_model_call,
    likely_carries_graph,
)
from torchlint.facts.order import NEAREST, during, in_order, in_same_run
from torchlint.facts.passes import is_pasted, surely_run
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import cells_held, passes_feeding
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.libraries.pytorch.nn.module import MODULE, parameters
from torchlint.libraries.pytorch.optim import STEP

# These keep something that no table of saved tensors names: indices, or their inner states.
_KEEP_MORE = frozenset({"embedding", "cross_entropy", "nll_loss", "log_prob", "rsample"})


def keeps_tensors(trace: Trace, event: Event) -> bool:
    if is_model_call(event):
        return bool(event.grad_enabled) and is_trained(trace, event)
    has_weights = event.layer is not None and any(map(carries_graph, parameters(event.layer)))
    if has_weights and event.grad_enabled:
        return True
    return bool(event.saves or event.name in _KEEP_MORE) and likely_carries_graph(event.result)


def is_trained(trace: Trace, call: Event) -> bool:
    """Whether the code shows that a module whose inside is not seen has trainable parameters."""
    module = call.receiver
    if is_pasted(module) or not isinstance(module, Cell):
        return is_pasted(module)
    cells = cells_of(parameters(module))
    return any(
        each.receiver is module or cells_held(each) & cells
        for each in in_same_run(trace, call, STEP, f"{MODULE}.zero_grad", f"{MODULE}.train")
    )


def freed_before(trace: Trace, backward: Event) -> tuple[Event, list[Event]] | None:
    """An earlier pass that freed part of this one's graph, and the operations that they share."""
    events = graph_behind(backward).events
    keeping = (each for each in in_order(events) if keeps_tensors(trace, each))
    first = max(next(keeping, backward).index + 1, backward.region.entry.start)
    for earlier in reversed(during(trace.find(BACKWARD, GRAD), first, backward.index)[-NEAREST:]):
        if not (may_coincide(earlier, backward) and _frees(earlier)):
            continue
        is_linked = always_with(backward, earlier) or always_with(earlier, backward)
        common = events & graph_behind(earlier).events if is_linked else ()
        if any(keeps_tensors(trace, each) for each in common):
            shared = _shared(trace, earlier, backward, ALWAYS)
            if shared := shared or _shared_by_each_model(trace, earlier, backward):
                return earlier, shared
    return None


def _shared(trace: Trace, earlier: Event, later: Event, assuming: Guard) -> list[Event]:
    """What both passes surely go through, if any of it keeps tensors."""
    freed = set(surely_run(trace, earlier, assuming))
    shared = [each for each in surely_run(trace, later, assuming) if each in freed]
    return shared if any(keeps_tensors(trace, each) for each in shared) else []


def _shared_by_each_model(trace: Trace, earlier: Event, later: Event) -> list[Event]:
    """Where a setting picks the model, each choice has a graph of its own."""
    freed = graph_behind(earlier).events
    joined = (getattr(each, "merged", ()) for each in graph_behind(later).values)
    carried = (each for each in joined if each and all(origin(v) in freed for _, v in each))
    settings = [guard for guard, _ in next(carried, ())]
    found = [_shared(trace, earlier, later, each) for each in settings]
    return found[0] if found and all(found) else []


def _frees(backward: Event) -> bool:
    retained = backward["retain_graph"]
    if retained == NONE:
        retained = backward.args.get("retain_variables", backward["create_graph"])
    is_retained = guards.decide(guards.condition(retained), backward.guard)
    return is_retained is False and not backward.speculative and not backward.fault


def reused_value(trace: Trace, backward: Event, shared: list[Event]) -> Value:
    """The latest value that both passes go through, preferring one that has a name."""
    old = set(shared)
    values = [each for each in graph_behind(backward).values if origin(each) in old]
    values.sort(key=lambda each: -made.index if (made := origin(each)) else 0)
    return next((each for each in values if trace.name_of(each)), values[0])


def _stale_use(trace: Trace, backward: Event, step: Event) -> Event | None:
    """A step changes only the parameters that have a gradient."""
    graded = {cell for e in passes_feeding(trace, step) for cell in graph_behind(e).leaves}
    changed = cells_held(step) & graded
    uses = surely_run(trace, backward) if changed else []
    return next((e for e in uses if e.index < step.index and _kept_by(e) & changed), None)


def _is_whole_layer(event: Event) -> bool:
    return is_model_call(event) or (event.layer is not None and event.name == "forward")


def _kept_by(event: Event) -> set[Cell]:
    if _is_whole_layer(event):
        return cells_of(event.inputs)
    return {each.storage for each in event.saves}


def overwritten_before(trace: Trace, backward: Event) -> tuple[Event, Event] | None:
    """A step that changes weights which this pass needs, and the operation that kept them."""
    steps = during(trace.find(STEP), backward.region.entry.start, backward.index)
    events = graph_behind(backward).events if steps else ()
    start = min((e.index for e in events if e.saves or _is_whole_layer(e)), default=backward.index)
    for step in during(steps, start + 1, backward.index):
        is_between = step.stop <= backward.index and may_coincide(step, backward)
        if is_between and (always_with(backward, step) or always_with(step, backward)):
            use = _stale_use(trace, backward, step)
            if use and not freed_before(trace, backward):
                return step, use
    return None
