from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.facts.training.periods import restarted_scheduler
from torchlint.libraries.pytorch.schedulers import CONSTRUCTORS
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule


@rule(
    "TL339",
    "scheduler-not-resumed",
    Severity.WARNING,
    on=CONSTRUCTORS,
    remedy="save and load the scheduler's `state_dict` too",
)
def scheduler_not_resumed(event: Event, trace: Trace) -> Iterator[Finding]:
    """Training resumes from a checkpoint, but the scheduler starts from the beginning.

    The optimizer and the epoch are restored. The schedule counts from zero again, so it repeats its
    warm-up or puts off its decay.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(torch.rand(64, 4), batch_size=4)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
    saved = torch.load("last.pt")
    optimizer.load_state_dict(saved["optimizer"])
    for epoch in range(saved["epoch"], 10):
        optimizer.step()
        cosine.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(torch.rand(64, 4), batch_size=4)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
    saved = torch.load("last.pt")
    optimizer.load_state_dict(saved["optimizer"])
    cosine.load_state_dict(saved["scheduler"])
    for epoch in range(saved["epoch"], 10):
        optimizer.step()
        cosine.step()
    ```
    """
    if load := restarted_scheduler(trace, event):
        message = (
            f"the optimizer is resumed, but its `{event.name}` from {where(event.node)} starts "
            "again at step 0"
        )
        yield Finding(
            load.node, message, load, (Step(event.node, "nothing restores this scheduler"),)
        )
