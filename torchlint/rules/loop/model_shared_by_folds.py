from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.data.splits import folds_around
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.syntax import ir


@rule(
    "TL335",
    "model-shared-by-folds",
    Severity.WARNING,
    on=STEP,
    remedy="make the model anew in each fold",
)
def model_shared_by_folds(event: Event, trace: Trace) -> Iterator[Finding]:
    """One model is trained through all the folds of a cross-validation.

    From the second fold on, it is scored on samples that it has been trained on, and the scores are
    too good.

    ## Bad
    ```python
    import torch

    x, parts = torch.rand(20, 4), torch.arange(20).chunk(4)
    model = torch.nn.Linear(4, 1)
    for fold in range(4):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        rows = x[torch.cat([each for n, each in enumerate(parts) if n != fold])]
        for epoch in range(10):
            optimizer.zero_grad()
            model(rows).pow(2).mean().backward()
            optimizer.step()
    ```

    ## Good
    ```python
    import torch

    x, parts = torch.rand(20, 4), torch.arange(20).chunk(4)
    for fold in range(4):
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        rows = x[torch.cat([each for n, each in enumerate(parts) if n != fold])]
        for epoch in range(10):
            optimizer.zero_grad()
            model(rows).pow(2).mean().backward()
            optimizer.step()
    ```
    """
    if loop := folds_around(trace, event):
        header = loop.node.iterable if isinstance(loop.node, ir.For) else loop.node
        message = (
            "each fold goes on training the model of the last, which has seen its validation "
            "samples"
        )
        yield Finding(header, message, event, (Step(event.node, "it is trained here"),))
