from collections.abc import Iterator

from torchlint.facts.frameworks.lightning import steps_without_loss
from torchlint.facts.trace import Trace
from torchlint.fixes.frameworks import return_loss
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import name_of
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL801",
    "step-returns-no-loss",
    Severity.WARNING,
    remedy="return the loss from `training_step`",
    symptom=shows("no_gradients"),
)
def step_without_loss(trace: Trace) -> Iterator[Finding]:
    """A `training_step` returns nothing, so Lightning skips every update.

    The run goes on, and logs a loss that never falls. Under manual optimization no loss is needed.

    ## Bad
    ```python
    import lightning as L
    import torch
    from torch import nn

    class Task(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Linear(4, 1)

        def training_step(self, batch, number):
            loss = self.net(batch).pow(2).mean()
            self.log("loss", loss)

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            return optimizer

    loader = torch.utils.data.DataLoader(torch.randn(64, 4), batch_size=8)
    L.Trainer(max_epochs=2).fit(Task(), loader)
    ```

    ## Good
    ```python
    import lightning as L
    import torch
    from torch import nn

    class Task(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = nn.Linear(4, 1)

        def training_step(self, batch, number):
            loss = self.net(batch).pow(2).mean()
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            return optimizer

    loader = torch.utils.data.DataLoader(torch.randn(64, 4), batch_size=8)
    L.Trainer(max_epochs=2).fit(Task(), loader)
    ```
    """
    for event, function, region in steps_without_loss(trace):
        message = "`training_step` returns no loss, so every step is skipped"
        yield Finding(name_of(function), message, event, fix=return_loss(trace, function, region))
