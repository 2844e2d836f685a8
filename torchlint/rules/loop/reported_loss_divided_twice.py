from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.facts.training.periods import divided_twice
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule


@rule(
    "TL340",
    "reported-loss-divided-twice",
    Severity.WARNING,
    on=STEP,
    remedy="add up the loss before it is divided",
)
def reported_loss_divided_twice(event: Event, trace: Trace) -> Iterator[Finding]:
    """The loss of an epoch is the mean of values that were divided for gradient accumulation.

    It is too small by the number of batches in a step, and cannot be compared with the validation
    loss or with another run.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader, total = torch.utils.data.DataLoader(torch.rand(64, 4), batch_size=4), 0.0
    for number, batch in enumerate(loader, 1):
        loss = model(batch).pow(2).mean() / 4
        loss.backward()
        total += loss.item()
        if number % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
    print(total / len(loader))
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader, total = torch.utils.data.DataLoader(torch.rand(64, 4), batch_size=4), 0.0
    for number, batch in enumerate(loader, 1):
        loss = model(batch).pow(2).mean() / 4
        loss.backward()
        total += loss.item() * 4
        if number % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
    print(total / len(loader))
    ```
    """
    for addition, mean in divided_twice(trace, event):
        message = (
            f"this adds up a loss that was divided for accumulation, and {where(mean.node)} "
            "divides it by all batches, so the mean is too small"
        )
        yield Finding(
            addition.node, message, addition, (Step(mean.node, "the mean is taken here"),)
        )
