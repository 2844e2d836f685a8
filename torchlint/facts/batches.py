"""Which loops run over batches."""

from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event, Loop, Region
from torchlint.domain.join import members
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import TRUE, Container, Symbol, Value
from torchlint.facts.control import drawn_from
from torchlint.facts.order import changing_tests, held_by, repeats, rounds_around, span_of
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.data import DISTRIBUTED_SAMPLER
from torchlint.libraries.summaries import is_summary
from torchlint.syntax import ir

_LOADER = "torch.utils.data.DataLoader"
_USES_OF_A_BATCH = ("torch.nn.Module.__call__", "torch.Tensor.backward")


def sources_of(loop: Loop) -> list[Value]:
    """Each thing that a loop might draw from, with all that it wraps."""
    outer = members(loop.iterable) if loop.iterable else []
    return [each for one in outer for inner in drawn_from(one) for each in members(inner)]


def loaders_of(loop: Loop) -> list[Instance]:
    return [each for each in sources_of(loop) if isinstance(each, Instance) and each.is_a(_LOADER)]


def is_over_batches(trace: Trace, loop: Loop) -> bool:
    """It draws from a loader, or feeds a model its elements or the slices that they start."""
    node = loop.node
    if loaders_of(loop):
        return True
    if not isinstance(node, ir.For) or not loop.passes:
        return False
    region = loop.passes[0]
    if any(each.function and each.function.node.name == "forward" for each in region.outward()):
        return False
    uses = [
        each
        for each in held_by(trace.find(*_USES_OF_A_BATCH), region)
        if rounds_around(each)[0][0] is region
    ]
    elements = {
        id(identity(each["value"]))
        for each in held_by(trace.find(ASSIGN), region)
        if node.target.contains(each.node) and _may_be_data(each["value"])
    }
    if not elements:
        return bool(uses) and _slices_by_counter(node)

    def is_recent(value: Value) -> bool:
        made = origin(value)
        return made is None or made.index >= region.start

    return any(
        id(identity(each)) in elements
        for use in uses
        for given in use.inputs
        for each in upstream(given, is_recent)
    )


def _may_be_data(value: Value) -> bool:
    if isinstance(value, Symbol):
        return value.kind is None
    return isinstance(value, (Tensor, Array, Container))


def _slices_by_counter(node: ir.For) -> bool:
    """`x[i : i + size]`, where the bounds may have been given names."""
    counters = {node.target.text}

    def counts(expression: ir.Node) -> bool:
        return any(isinstance(n, ir.Name) and n.name in counters for n in ir.walk(expression))

    for each in ir.walk(*node.body):
        if isinstance(each, ir.Assign) and isinstance(each.value, ir.Binary) and counts(each.value):
            counters.update(target.text for target in each.targets)
        elif isinstance(each, ir.Slice) and each.lower and counts(each.lower):
            return True
    return False


def batch_round(trace: Trace, event: Event) -> tuple[Region, Loop] | None:
    """The innermost pass of a loop over batches that holds an event."""
    return next((each for each in rounds_around(event) if is_over_batches(trace, each[1])), None)


def shuffling_samplers(loop: Loop) -> Iterator[Instance]:
    for loader in loaders_of(loop):
        batched = members(loader.slots.get("batch_sampler", TRUE))
        for holder in (loader, *(each for each in batched if isinstance(each, Instance))):
            for each in members(holder.slots.get("sampler", TRUE)):
                if isinstance(each, Instance) and each.is_a(DISTRIBUTED_SAMPLER):
                    shuffles = guards.condition(each.slots.get("shuffle", TRUE))
                    if guards.decide(shuffles, {}) is not False:
                        yield each


def is_reordered_in(epochs: Loop, sampler: Instance) -> bool:
    """Whether a trainer tells it the epoch, or each epoch makes it with a seed or new data."""
    if not epochs.node.contains(sampler.node):
        return is_summary(epochs.node.source)
    start, stop = span_of(epochs)
    made = (origin(each) for each in members(sampler.slots.get("dataset", TRUE)))
    is_seeded = isinstance(sampler.node, ir.Call) and sampler.node.keyword("seed")
    return bool(is_seeded) or any(
        each and each.op == UNKNOWN_CALL and start <= each.index < stop for each in made
    )


def on_every_batch(trace: Trace, events: list[Event]) -> Iterator[tuple[Event, Loop]]:
    for event in events:
        found = None if event.speculative else batch_round(trace, event)
        if found and _is_in_each_pass(trace, event, found[1]):
            yield event, found[1]


def _is_in_each_pass(trace: Trace, event: Event, loop: Loop) -> bool:
    runs = [each for each in repeats(trace, event, loop) if not _is_in_handler(each, loop)]
    return all(
        any(not changing_tests(each, region) for each in held_by(runs, region))
        for region in loop.passes
    )


def _is_in_handler(event: Event, loop: Loop) -> bool:
    handlers = (each for each in ir.walk(loop.node) if isinstance(each, ir.Handler))
    return any(each.contains(event.node) for each in handlers)
