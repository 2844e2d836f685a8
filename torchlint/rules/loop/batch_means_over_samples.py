from collections.abc import Iterator

from torchlint.domain.events import Event, Loop
from torchlint.domain.shapes import BATCH
from torchlint.domain.tensors import Array, Tensor, presumed
from torchlint.domain.values import (
    NONE,
    Cell,
    Const,
    Instance,
    Value,
    as_int,
    as_number,
    as_text,
)
from torchlint.facts.batches import batch_round, loaders_of, sources_of
from torchlint.facts.control import passes_around
from torchlint.facts.graph import graph_behind, graph_of
from torchlint.facts.order import during, is_counting, rounds_around, span_of
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, replace
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.data import DATASET
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.metrics import operands_of, plain_values, terms_of
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@rule(
    "TL304",
    "batch-means-over-samples",
    Severity.WARNING,
    on=("operator.truediv", "torch.div"),
    remedy="divide by the number of batches, or weight each mean by the size of its batch",
    symptom=shows("divided_by_samples"),
)
def batch_means_over_samples(division: Event, trace: Trace) -> Iterator[Finding]:
    """The mean losses of batches are added up, and then divided by the number of samples.

    Each term is already an average, so the result is too small by a factor of the batch size, and
    cannot be compared between runs or between loaders.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    pairs = torch.utils.data.TensorDataset(torch.rand(64, 2), torch.rand(64, 2))
    loader = torch.utils.data.DataLoader(pairs, batch_size=16)
    total = 0.0
    for guess, truth in loader:
        total += F.mse_loss(guess, truth).item()
    print(total / len(loader.dataset))
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    pairs = torch.utils.data.TensorDataset(torch.rand(64, 2), torch.rand(64, 2))
    loader = torch.utils.data.DataLoader(pairs, batch_size=16)
    total = 0.0
    for guess, truth in loader:
        total += F.mse_loss(guess, truth).item() * len(truth)
    print(total / len(loader.dataset))
    ```
    """
    operands = operands_of(division)
    if len(operands) < 2:
        return
    terms = terms_of(operands[0], ("add", "neg"))
    losses = [origin(each) for each in terms if not isinstance(each, Const)]
    loss = losses[0] if losses else None
    means = (each and (_is_mean_loss(each) or _is_written_out(trace, each)) for each in losses)
    if loss is None or not all(means):
        return
    drawn = ((r, r.loop) for r in passes_around(loss) if r.loop and loaders_of(r.loop))
    found = batch_round(trace, loss) or next(drawn, None)  # the latter may be a comprehension
    if found is None or any(each.holds(division) for each in found[1].passes):
        return
    loop = found[1]
    if any(
        region.start > found[0].start and is_counting(each) for region, each in rounds_around(loss)
    ):
        return  # it may go through the batch sample by sample
    if any(as_int(each.slots.get("batch_size", NONE)) == 1 for each in loaders_of(loop)):
        return
    if _counts_samples(trace, division, operands[1], loop) and not _is_rescaled(trace, division):
        message = "a sum of batch means is divided by the number of samples, not of batches"
        mean = Step(loss.node, "this is already the mean over a batch")
        yield Finding(division.node, message, division, (mean,), _fix(division, loop))


def _is_written_out(trace: Trace, event: Event) -> bool:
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
    terms = [each for each in terms_of(count) if each != Const(0) and each != Const(0.0)]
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


def _fix(division: Event, loop: Loop) -> Fix | None:
    node = division.node
    divisor = node.right if isinstance(node, ir.Binary) else getattr(node, "value", None)
    for each in ir.walk(divisor) if divisor else ():
        if isinstance(each, ir.Attribute) and each.name == "dataset":
            is_counted = f"len({each.text})" in node.text and each.value.text in loop.node.text
            edits = replace(each, each.value.text) if is_counted else None
            return make_fix(f"divide by `len({each.value.text})`", edits, safe=False)
    return None
