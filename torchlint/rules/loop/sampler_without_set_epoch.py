from collections.abc import Iterator
from itertools import pairwise

from torchlint.domain.events import Event
from torchlint.facts.absence import is_mentioned, may_be_touched
from torchlint.facts.batches import is_reordered_in, shuffling_samplers
from torchlint.facts.order import rounds_around, span_of
from torchlint.facts.trace import Trace
from torchlint.fixes.training import add_set_epoch
from torchlint.libraries.pytorch.autograd import BACKWARD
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
    rounds = rounds_around(backward)
    for (_, batches), (_, epochs) in pairwise(rounds):
        outermost = rounds[-1][0]
        for sampler in shuffling_samplers(batches):
            if len(epochs.passes) < 2 or is_mentioned(trace, outermost, "set_epoch"):
                continue
            if is_reordered_in(epochs, sampler) or may_be_touched(trace, *span_of(epochs), sampler):
                continue
            header = batches.node.iterable if isinstance(batches.node, ir.For) else batches.node
            message = "every epoch has the same order, because `set_epoch` is never called"
            story = (Step(sampler.node, "this sampler shuffles by the number of the epoch"),)
            fix = add_set_epoch(trace, batches, epochs, sampler)
            yield Finding(header, message, backward, story, fix)
