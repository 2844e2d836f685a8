from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import as_int
from torchlint.facts.provenance import operands_of
from torchlint.facts.trace import Trace
from torchlint.facts.training.periods import accumulated_by, period_of
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule


@rule(
    "TL336",
    "inverted-accumulation",
    Severity.WARNING,
    on=STEP,
    remedy="step where the remainder is zero",
)
def inverted_accumulation(event: Event, trace: Trace) -> Iterator[Finding]:
    """The test for gradient accumulation is the wrong way round.

    The optimizer steps on every batch but the last of each group, so almost nothing is accumulated.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(torch.rand(64, 4), batch_size=4)
    for number, batch in enumerate(loader, 1):
        (model(batch).pow(2).mean() / 4).backward()
        if number % 4:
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
        and not period[1]
        and as_int(operands_of(period[0])[1]) != 2
        and accumulated_by(trace, event)
    ):
        message = (
            f"the optimizer steps whenever {quoted(period[0].node, 'the remainder')} is not zero, "
            "which is on nearly every batch"
        )
        yield Finding(period[0].node, message, event, (Step(event.node, "the step is here"),))
