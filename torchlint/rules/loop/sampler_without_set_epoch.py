from collections.abc import Iterator
from itertools import pairwise

from torchlint.domain import guards
from torchlint.domain.events import Event, Loop
from torchlint.domain.join import members
from torchlint.domain.values import TRUE, Instance
from torchlint.facts.absence import is_mentioned, may_be_touched
from torchlint.facts.batches import loaders_of
from torchlint.facts.order import rounds_around, span_of
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_before
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.data import DISTRIBUTED_SAMPLER
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@rule(
    "TL334",
    "sampler-without-set-epoch",
    Severity.WARNING,
    on=BACKWARD,
    remedy="call `sampler.set_epoch(epoch)` at the start of each epoch",
    symptom=shows("same_order"),
)
def sampler_without_set_epoch(backward: Event, trace: Trace) -> Iterator[Finding]:
    """A `DistributedSampler` is never told the epoch, so it shuffles the same way every time.

    Its seed is the number of the epoch, which only `set_epoch` changes. Each process then sees the
    same samples, in the same batches, for the whole of training.

    ## Bad
    ```python
    import torch
    from torch.utils.data import DataLoader, DistributedSampler

    model, rows = torch.nn.Linear(4, 1), torch.randn(64, 4)
    sampler = DistributedSampler(rows, num_replicas=2, rank=0)
    loader = DataLoader(rows, batch_size=8, sampler=sampler)
    for epoch in range(10):
        for batch in loader:
            model(batch).sum().backward()
    ```

    ## Good
    ```python
    import torch
    from torch.utils.data import DataLoader, DistributedSampler

    model, rows = torch.nn.Linear(4, 1), torch.randn(64, 4)
    sampler = DistributedSampler(rows, num_replicas=2, rank=0)
    loader = DataLoader(rows, batch_size=8, sampler=sampler)
    for epoch in range(10):
        sampler.set_epoch(epoch)
        for batch in loader:
            model(batch).sum().backward()
    ```
    """
    for (_, batches), (epoch, epochs) in pairwise(rounds_around(backward)):
        for sampler in _shuffling_samplers(batches):
            if len(epochs.passes) < 2 or is_mentioned(trace, epoch, "set_epoch"):
                continue
            is_fresh = epochs.node.contains(sampler.node) and "seed" in sampler.node.text
            if is_fresh or may_be_touched(trace, *span_of(epochs), sampler):
                continue
            header = batches.node.iterable if isinstance(batches.node, ir.For) else batches.node
            message = "every epoch has the same order, because `set_epoch` is never called"
            story = (Step(sampler.node, "this sampler shuffles by the number of the epoch"),)
            fix = _fix(trace, batches, epochs, sampler)
            yield Finding(header, message, backward, story, fix)


def _shuffling_samplers(loop: Loop) -> Iterator[Instance]:
    for loader in loaders_of(loop):
        batched = members(loader.slots.get("batch_sampler", TRUE))
        for holder in (loader, *(each for each in batched if isinstance(each, Instance))):
            for each in members(holder.slots.get("sampler", TRUE)):
                if isinstance(each, Instance) and each.is_a(DISTRIBUTED_SAMPLER):
                    shuffles = guards.condition(each.slots.get("shuffle", TRUE))
                    if guards.decide(shuffles, {}) is not False:
                        yield each


def _fix(trace: Trace, batches: Loop, epochs: Loop, sampler: Instance) -> Fix | None:
    outer, inner, loaders = epochs.node, batches.node, loaders_of(batches)
    if not (isinstance(outer, ir.For) and isinstance(inner, ir.For) and outer.contains(inner)):
        return None
    counts = isinstance(outer.target, ir.Name) and outer.iterable.text.startswith("range(")
    runs = {each.loop for each in trace.regions if each.loop and each.node is inner}
    if not counts or len(loaders) != 1 or loaders[0].slots.get("sampler") is not sampler:
        return None
    if not all(any(_shuffling_samplers(each)) for each in runs):
        return None  # another sampler has no `set_epoch`
    names = {each.node.text for each in trace.assignments(loaders[0])}
    loader = next((each.text for each in ir.walk(inner.iterable) if each.text in names), None)
    if loader is None or inner.source is not trace.module.source:
        return None
    code = f"{loader}.sampler.set_epoch({outer.target.text})"
    return make_fix(f"add `{code}`", add_before(trace.module, inner, code), safe=False)
