from collections.abc import Iterator

from torchlint.facts.frameworks.lightning import schedules_in_steps
from torchlint.facts.trace import Trace
from torchlint.fixes.frameworks import step_each_batch
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL804",
    "step-schedule-without-interval",
    Severity.WARNING,
    remedy="return it as `{'scheduler': scheduler, 'interval': 'step'}`",
    symptom=shows("schedule_lags"),
)
def schedule_without_interval(trace: Trace) -> Iterator[Finding]:
    """A schedule is sized in steps, and Lightning steps it once an epoch.

    That is the default, so the run never leaves the warm-up. The key `interval` counts only inside
    the scheduler's own dict.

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
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            steps = self.trainer.estimated_stepping_batches
            cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=steps)
            return [optimizer], [cycle]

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
            steps = self.trainer.estimated_stepping_batches
            cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=steps)
            return [optimizer], [{"scheduler": cycle, "interval": "step"}]

    loader = torch.utils.data.DataLoader(torch.randn(64, 4), batch_size=8)
    L.Trainer(max_epochs=2).fit(Task(), loader)
    ```
    """
    for event, scheduler, length in schedules_in_steps(trace):
        message = f"`{length}` counts steps, but Lightning steps this scheduler once an epoch"
        yield Finding(scheduler.node, message, event, fix=step_each_batch(trace, scheduler))
