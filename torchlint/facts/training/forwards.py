"""Each run of a whole model: what mode it is in, and whether it trains or evaluates."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.domain.events import UNKNOWN_CALL, Event, Region
from torchlint.domain.join import members
from torchlint.domain.tensors import data_in
from torchlint.domain.values import Cell, Const, Symbol, Value
from torchlint.facts.absence import called_name
from torchlint.facts.batches import batch_round
from torchlint.facts.graph import arguments_of, outputs_of, sources
from torchlint.facts.order import during, held_by, in_order, is_counting, rounds_around
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, once
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.libraries.pytorch.nn.mode import MODE_OPS, depends_on_mode
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, TRAINING, is_module
from torchlint.libraries.pytorch.wrappers import is_parallel
from torchlint.syntax import ir

TRAIN, EVAL = f"{MODULE}.train", f"{MODULE}.eval"
_SCORES = frozenset({"argmax", "argmin", "max", "topk", "eq", "ne", "gt", "ge", "round", "sub"})
_COLLECTING = ("list.append", "list.extend")
_LOOKAHEAD = 200  # events within which a prediction is scored


@dataclass(frozen=True)
class Forward:
    """`first` is its first event, and `moded` those inside it that depend on the mode."""

    node: ir.Node
    model: Value
    first: Event
    stop: int
    region: Region
    moded: tuple[Event, ...]
    feeds_backward: bool

    @property
    def trains(self) -> bool:
        return self.feeds_backward and self.first.grad_enabled is not False

    @property
    def name(self) -> str:
        callee = self.node.callee if isinstance(self.node, ir.Call) else self.node
        is_method = isinstance(callee, ir.Attribute) and callee.name == "forward"
        return callee.value.text if is_method and isinstance(callee, ir.Attribute) else callee.text


@once
def forwards_in(trace: Trace) -> list[Forward]:
    """The outermost calls of modules that may have a mode."""
    if not trace.find(TRAIN, EVAL, *MODE_OPS):
        return []
    calls = (each for each in trace.find(MODULE_CALL) if not _wraps_unknown(each.receiver))
    spans = [(e.index, e.stop, e.node, e.receiver, e.region) for e in calls]
    for each in trace.regions:
        model = each.receiver if each.function and each.function.node.name == "forward" else None
        is_call = isinstance(each.node, ir.Call) and each.start < each.stop
        if model and is_module(model) and is_call and each.parent:
            spans.append((each.start, each.stop, each.node, model, each.parent))
    losses = [loss for each in trace.find(BACKWARD, GRAD) for loss in outputs_of(each)]
    losses += (loss for each in _backwards_of_others(trace) for loss in each.inputs)
    fed = sorted({made.index for each in sources(losses) if (made := origin(each))})
    moded = [each for each in trace.find(*MODE_OPS) if depends_on_mode(each)]
    found: list[Forward] = []
    reached = 0
    for start, stop, node, model, region in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start < reached:
            continue
        reached, first = stop, trace.events[start]
        inside = (first,) if isinstance(model, Symbol) else tuple(during(moded, start, stop))
        if inside:
            feeds = bisect_right(fed, stop - 1) > bisect_right(fed, start - 1)
            found.append(Forward(node, model, first, stop, region, inside, feeds))
    return found


def _wraps_unknown(model: Value) -> bool:
    """The call of what it wraps then stands for its own."""
    inner = model.slots.get("module") if isinstance(model, Cell) and is_parallel(model) else None
    return isinstance(inner, Symbol)


def _backwards_of_others(trace: Trace) -> list[Event]:
    """Each `backward` of an unknown object, such as one that balances several losses."""
    calls = trace.find(UNKNOWN_CALL)
    return [each for each in calls if called_name(each) == "backward"]


def switch_behind(trace: Trace, mode: Value, user: Event) -> Event | None:
    """The `train()` or `eval()` that set a mode. A constructor's has none."""
    if not isinstance(mode, Const):
        return None
    earlier = reversed(during(trace.find(TRAIN, EVAL), 0, user.index))
    return next((each for each in earlier if each.node is mode.node), None)


def is_switched_by_layer(trace: Trace, op: str, switch: Event | None, forward: Forward) -> bool:
    """Whether `apply` has run a function that sets the mode of the layers that it picks."""
    start, entries = switch.index if switch else 0, (forward.region.entry.node, trace.module)
    return any(
        each.region.entry.node in entries and during(trace.find(op), each.index, each.stop)
        for each in during(trace.find(f"{MODULE}.apply"), start, forward.first.index)
    )


def mode_of(event: Event) -> Value:
    return event.args.get(TRAINING, Const(None))


def is_in_training_loop(trace: Trace, forward: Forward) -> bool:
    return training_round(trace, forward) is not None


def training_round(trace: Trace, forward: Forward) -> Region | None:
    """The innermost pass that holds both this run and a backward pass."""
    backwards = in_order(trace.find(BACKWARD), _backwards_of_others(trace))
    return next((r for r, _ in rounds_around(forward.first) if held_by(backwards, r)), None)


def _uses_of(trace: Trace, forward: Forward) -> Iterator[Event]:
    """The events that soon take its output, or something computed from it."""
    reached = set(range(forward.first.index, forward.stop))
    for event in trace.events[forward.stop : forward.stop + _LOOKAHEAD]:
        made = (origin(each) for given in event.inputs for each in (given, *members(given)))
        if any(each and each.index in reached for each in made):
            reached.add(event.index)
            yield event


def is_scored(trace: Trace, forward: Forward) -> bool:
    """Whether its output is compared with anything, or turned into a decision."""
    uses = list(_uses_of(trace, forward))
    if uses and any(map(_is_loss, trace.events[forward.first.index : forward.stop])):
        return True  # the model scores itself
    return _is_kept_beside_targets(trace, forward, uses) or any(
        _is_unknown_criterion(each) or each.name in _SCORES or _is_loss(each) for each in uses
    )


def _is_loss(event: Event) -> bool:
    return event.name.endswith(("loss", "cross_entropy"))


def _is_kept_beside_targets(trace: Trace, forward: Forward, uses: list[Event]) -> bool:
    """A loop collects predictions, and other data of each batch, to compare them after it."""
    found = batch_round(trace, forward.first) if forward.first.grad_enabled is False else None
    if found is None or held_by(trace.find(BACKWARD), found[0]):
        return False
    kept = (each for each in held_by(trace.find(*_COLLECTING), found[0]) if each.inputs)
    return len({each in uses for each in kept}) == 2


def _is_unknown_criterion(call: Event) -> bool:
    is_unknown = call.op == UNKNOWN_CALL or (
        call.op == MODULE_CALL and isinstance(call.receiver, Symbol)
    )
    return is_unknown and not call.dropped and len(data_in(arguments_of(call))) > 1


def is_only_measured(trace: Trace, forward: Forward) -> bool:
    """Whether it is run for its side effects, its output's shape, or the spread of many runs."""
    names = {each.name for each in _uses_of(trace, forward)}
    summaries = {"std", "var", "mean"} if _is_drawn_again(forward) else {"std", "var"}
    if names & summaries and names & {"stack", "cat", "array"}:
        return True
    if not names:  # a loop that ignores the outputs is there to renew the statistics
        return forward.first.dropped or isinstance(forward.region.node, ir.For)
    return names <= {"size", "shape", "dim"}


def _is_drawn_again(forward: Forward) -> bool:
    """Whether a loop over a `range` runs it on the same input each time."""
    loop, made = forward.region.loop, map(origin, forward.first.inputs)
    if loop is None or not is_counting(loop):
        return False
    return all(each is None or each.index < loop.passes[0].start for each in made)
