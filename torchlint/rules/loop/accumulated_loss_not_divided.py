from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.facts.training.periods import accumulated_by, is_divided, period_of
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule


@rule(
    "TL337",
    "accumulated-loss-not-divided",
    Severity.WARNING,
    on=STEP,
    remedy="divide the loss by the number of batches in a step",
    opt_in=True,
)
def accumulated_loss_not_divided(event: Event, trace: Trace) -> Iterator[Finding]:
    """Gradients are added up over several batches, and the loss is not divided by their number.

    The step is that many times larger than with one large batch. Adam hardly minds, and the
    learning rate may have been tuned so, which is why this rule is off by default.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(torch.rand(64, 4), batch_size=4)
    for number, batch in enumerate(loader, 1):
        model(batch).pow(2).mean().backward()
        if number % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(torch.rand(64, 4), batch_size=4)
    for number, batch in enumerate(loader, 1):
        (model(batch).pow(2).mean() / 4).backward()
        if number % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
    ```
    """
    period = period_of(event)
    if (
        period
        and period[1]
        and (backward := accumulated_by(trace, event))
        and not is_divided(backward)
    ):
        message = "this loss is added up over several batches, and is not divided by their number"
        yield Finding(
            backward.node, message, backward, (Step(event.node, "the sum is applied here"),)
        )
