from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import NONE, TRUE, Value
from torchlint.facts.data.restarts import restarted_loader
from torchlint.facts.objects import setting_of
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL603",
    "iterator-rebuilt-each-step",
    Severity.WARNING,
    on=("iter", "enumerate"),
    remedy="make the iterator once, before the loop, and make another when it runs out",
    symptom=shows("fresh_iterator"),
)
def iterator_rebuilt_each_step(event: Event, trace: Trace) -> Iterator[Finding]:
    """Each training step starts the loader again, and takes only its first batch.

    Without shuffling, the model sees one batch for ever. With it, samples repeat while others are
    never seen, and the loader's workers start anew for every step. Peeking at a batch that is not
    trained on is fine.

    ## Bad
    ```python
    import torch

    loader = torch.utils.data.DataLoader(torch.randn(64, 4), batch_size=8)
    model = torch.nn.Linear(4, 1)
    for step in range(8):
        model(next(iter(loader))).sum().backward()
    ```

    ## Good
    ```python
    import torch

    loader = torch.utils.data.DataLoader(torch.randn(64, 4), batch_size=8)
    model = torch.nn.Linear(4, 1)
    batches = iter(loader)
    for step in range(8):
        model(next(batches)).sum().backward()
    ```
    """
    if found := restarted_loader(trace, event):
        source, backward = found
        result = "so only its first batch is ever drawn"
        if _draws_at_random(source):
            result = "which is slow, and repeats some samples while it misses others"
        yield Finding(
            event.node,
            f"`{event.node.text}` starts the loader again at every step, {result}",
            event,
            (Step(backward.node, "the model is trained on that batch"),) if backward else (),
        )


def _draws_at_random(loader: Value) -> bool:
    return setting_of(loader, "shuffle") == TRUE or setting_of(loader, "sampler") != NONE
