"""Tensors that autograd saves for the backward pass, and cannot then use."""

from collections import defaultdict
from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor, data_in
from torchlint.domain.values import FALSE, NONE, TRUE, Cell, Const, Symbol
from torchlint.facts.control import always_with, calls_around, drawn_from, passes_around
from torchlint.facts.graph import graph_behind, likely_carries_graph, sources
from torchlint.facts.order import forward_around, in_same_run
from torchlint.facts.provenance import KEEPS_VALUES, origin
from torchlint.facts.trace import MUTATION, Trace, identity
from torchlint.libraries.pytorch.autograd import BACKWARD, DATA, GRAD, INFERENCE_MODE
from torchlint.libraries.pytorch.nn.module import MODULE

_EVAL = f"{MODULE}.eval"


def spoilt_saves(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """Each operation whose saved tensor is changed before it is needed, with that change."""
    changes = [e for e in trace.find(MUTATION) if not e.fault and not e.speculative]
    keepers: dict[Cell, list[tuple[Event, Tensor]]] = defaultdict(list)
    for event in trace.events if changes else ():
        for saved in event.saves:
            keepers[saved.storage].append((event, saved))
    for change in changes:
        target = change.mutates
        if target is None or _bypasses_autograd(target) or change.args.get("training") == FALSE:
            continue
        if _may_be_list(change):
            continue
        for keeper, saved in keepers.get(target.storage, ()):
            if _is_spoilt(keeper, saved, change) and _is_needed(trace, keeper, change):
                yield keeper, change
                break


def _may_be_list(change: Event) -> bool:
    """`x[i] = ...` replaces an element, and changes no tensor, if the unknown `x` is a list."""
    whole, index = change.receiver, change.args.get("index", NONE)
    is_unknown = isinstance(whole, Tensor) and whole.is_inferred
    is_plain = isinstance(index, (Const, Symbol))
    return change.name == "__setitem__" and is_unknown and is_plain


def _bypasses_autograd(tensor: Tensor) -> bool:
    """Whether it is a view made by `.data`, whose changes torch does not count."""
    while tensor.base and (made := origin(tensor)) and isinstance(made.receiver, Tensor):
        if made.op == DATA:
            return True
        tensor = made.receiver
    return tensor.base is not None


def _is_spoilt(keeper: Event, saved: Tensor, change: Event) -> bool:
    return (
        keeper.index < change.index
        and keeper.region.entry is change.region.entry
        and not keeper.speculative
        and (always_with(change, keeper) or always_with(keeper, change))
        and not _bypasses_autograd(saved)
        and not _stands_for_many(keeper, saved, change)
        and likely_carries_graph(keeper.result)
    )


def _stands_for_many(keeper: Event, saved: Tensor, change: Event) -> bool:
    """One tensor of the model can stand for all the elements of a list."""
    if keeper.result is saved:
        return False
    around = [each for each in passes_around(change) if each.loop and not each.loop.unrolled]
    for region in around:
        iterable = region.loop.iterable if region.loop and not region.holds(keeper) else None
        if saved.storage in map(identity, data_in(drawn_from(iterable or NONE))):
            return True
    made, loops = origin(saved.base or saved), {each.loop for each in around}
    return made is not None and any(
        each.loop and not each.loop.unrolled and each.loop not in loops
        for each in passes_around(made)
    )


def _is_needed(trace: Trace, keeper: Event, change: Event) -> bool:
    tests = (test for test, held in change.guard.items() if not held)
    if any(getattr(each, "name", "") == "training" for each in tests):
        return False
    passes = in_same_run(trace, change, BACKWARD, GRAD)
    if not passes:
        return _is_in_training_forward(trace, keeper, change)
    return any(
        each.index > change.index
        and each.op == BACKWARD
        and each.args.get("inputs", NONE) == NONE
        and keeper in graph_behind(each).events
        for each in passes
    )


def _is_in_training_forward(trace: Trace, keeper: Event, change: Event) -> bool:
    """No `backward` is in sight, but a `forward` is there to be trained."""
    forward = forward_around(change)
    if not forward or not forward.holds(keeper) or not change.grad_enabled:
        return False
    if not guards.follows_defaults(change.guard):
        return False  # a cache that is passed in, say, is for inference
    caller = calls_around(change)[0].function
    if not caller or caller.node.name != "forward":
        return False  # a helper may be there only for sampling or inference
    if any(e.index < change.index for e in in_same_run(trace, change, _EVAL)):
        return False
    later = trace.events[change.index : forward.stop]
    return any(origin(each) is keeper for each in sources(v for e in later for v in e.inputs))


def made_in_inference(trace: Trace) -> set[Cell]:
    found, entered = set[Cell](), []
    for event in trace.find(f"{INFERENCE_MODE}.__enter__", f"{INFERENCE_MODE}.__exit__"):
        if event.name == "__enter__":
            entered.append(event)
        elif entered and (start := entered.pop()):
            is_on = isinstance(start.receiver, Cell) and start.receiver.slots.get("mode") == TRUE
            for each in trace.between(start, event) if is_on else ():
                result = each.result
                is_new = (
                    origin(result) is each and not each.mutates and each.name not in KEEPS_VALUES
                )
                if is_new and isinstance(result, Tensor) and not result.base:
                    found.add(result.storage)
    return found
