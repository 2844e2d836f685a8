from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.facts.trace import Trace
from torchlint.facts.training.snapshots import shared_snapshot
from torchlint.fixes.records import keep_deep_copy
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL333",
    "best-weights-not-copied",
    Severity.WARNING,
    on=ASSIGN,
    remedy="keep `copy.deepcopy(model.state_dict())`, or save it to a file at once",
    symptom=shows("snapshot_changes"),
)
def best_weights_not_copied(keeping: Event, trace: Trace) -> Iterator[Finding]:
    """The best model so far is kept by reference, so it goes on changing.

    A `state_dict()` shares its tensors with the model, and so does its `.copy()`. What is restored
    at the end is the last model, and not the best.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    best_loss = float("inf")
    for epoch in range(100):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 4)).pow(2).mean()
        loss.backward()
        optimizer.step()
        if loss.item() < best_loss:
            best_loss, best_weights = loss.item(), model.state_dict()
    model.load_state_dict(best_weights)
    ```

    ## Good
    ```python
    import copy

    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    best_loss = float("inf")
    for epoch in range(100):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 4)).pow(2).mean()
        loss.backward()
        optimizer.step()
        if loss.item() < best_loss:
            best_loss, best_weights = loss.item(), copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)
    ```
    """
    if (found := shared_snapshot(trace, keeping)) is None:
        return
    written, taken = found
    shares = "shares its tensors with the model" if taken else f"is `{written.text}` itself"
    message = f"`{keeping.node.text}` {shares}, so it changes as training goes on"
    remedy = None if taken else f"keep `copy.deepcopy({written.text})`"
    fix = keep_deep_copy(trace, keeping["value"], written, taken)
    yield Finding(written, message, keeping, fix=fix, remedy=remedy)
