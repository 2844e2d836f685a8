"""Sums of the losses of batches, and what they are divided by."""

from torchlint.domain.events import Event, Loop
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import BATCH
from torchlint.domain.tensors import Array, Tensor, presumed
from torchlint.domain.values import NONE, Cell, Const, Value, as_int, as_number, as_text
from torchlint.facts.batches import batch_round, loaders_of, sources_of
from torchlint.facts.control import passes_around
from torchlint.facts.graph import graph_behind, graph_of
from torchlint.facts.order import during, is_counting, rounds_around, span_of
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import Trace
from torchlint.facts.training.metrics import plain_values, summands
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.data import DATASET


def _is_written_mean(trace: Trace, event: Event) -> bool:
    """A loss that ends in `mean()`, with no sum over the batch before that."""
    if event.op != "torch.mean" or event.args.get("dim") != NONE:
        return False
    if not any(event in graph_behind(each).events for each in trace.find(BACKWARD)):
        return False
    return not any(
        as_text(each.args.get("reduction", NONE)) == "sum"
        or (each.name == "sum" and not as_int(each.args.get("dim", NONE)))
        for each in graph_of(event.receiver).events
    )


def _is_mean_loss(event: Event) -> bool:
    legacy = (event.args.get(name, NONE) for name in ("size_average", "reduce"))
    is_default = all(each in (NONE, Const(True)) for each in legacy)
    return is_default and as_text(event.args.get("reduction", NONE)) in ("mean", "batchmean")


def _counts_samples(trace: Trace, division: Event, count: Value, loop: Loop) -> bool:
    terms = [each for each in summands(count) if each != Const(0) and each != Const(0.0)]
    sizes = {
        id(each.result)
        for each in during(trace.find("torch.Tensor.size", "len"), *span_of(loop))
        if presumed(each.receiver) and as_int(each.args.get("dim", Const(0))) == 0
    }
    shapes = [each.result for each in during(trace.find("torch.Tensor.shape"), *span_of(loop))]
    sizes |= {
        id(each.result)
        for each in during(trace.find("operator.getitem"), *span_of(loop))
        if each.receiver in shapes and operands_of(each)[1:] == [Const(0)]
    }
    if terms and all(id(each) in sizes or getattr(each, "name", "") == BATCH for each in terms):
        return True
    datasets = [
        each.slots.get(name)
        for each in sources_of(loop)
        if isinstance(each, Cell)
        for name in ("dataset", "sampler")
    ]
    lengths = during(trace.find("len"), division.region.entry.start, division.index)
    wanted = plain_values(count)
    return any(
        any(_is_result(value, each) for value in (count, *wanted))
        and (each.receiver in datasets or _is_dataset(each.receiver, loop))
        for each in lengths
    )


def _is_result(value: Value, length: Event) -> bool:
    """Itself, or the constant that `float` makes of it."""
    if isinstance(value, Const) and value.node and value.node.contains(length.node):
        return as_number(value) == as_number(length.result)
    return value is length.result


def _is_dataset(value: Value, loop: Loop) -> bool:
    """The samples themselves, where the loop cuts batches by a loader or by slices."""
    is_data = isinstance(value, (Tensor, Array)) or (
        isinstance(value, Instance) and value.is_a(DATASET)
    )
    return is_data and (bool(loaders_of(loop)) or is_counting(loop))


def _is_rescaled(trace: Trace, division: Event) -> bool:
    """`total / len(dataset) * batch_size` is right."""
    products = during(trace.find("operator.mul", "torch.mul"), division.index, division.index + 8)
    return any(each is division.result for made in products for each in operands_of(made))


def means_over_samples(trace: Trace, division: Event) -> tuple[Event, Loop] | None:
    """A mean loss and its loop over batches, whose sum is divided by the number of samples."""
    operands = operands_of(division)
    if len(operands) < 2:
        return None
    terms = summands(operands[0], ("add", "neg"))
    losses = [origin(each) for each in terms if not isinstance(each, Const)]
    loss = losses[0] if losses else None
    means = (each and (_is_mean_loss(each) or _is_written_mean(trace, each)) for each in losses)
    if loss is None or not all(means):
        return None
    drawn = ((r, r.loop) for r in passes_around(loss) if r.loop and loaders_of(r.loop))
    found = batch_round(trace, loss) or next(drawn, None)  # the latter may be a comprehension
    if found is None or any(each.holds(division) for each in found[1].passes):
        return None
    loop = found[1]
    if any(
        region.start > found[0].start and is_counting(each) for region, each in rounds_around(loss)
    ):
        return None  # it may go through the batch sample by sample
    if any(as_int(each.slots.get("batch_size", NONE)) == 1 for each in loaders_of(loop)):
        return None
    if _counts_samples(trace, division, operands[1], loop) and not _is_rescaled(trace, division):
        return loss, loop
    return None
