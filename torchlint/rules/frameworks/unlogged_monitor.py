from collections.abc import Iterator

from torchlint.facts.frameworks.lightning import plateaus_without_monitor, unlogged_monitors
from torchlint.facts.trace import Trace
from torchlint.fixes.frameworks import monitor_closest
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later

_MOST_LISTED = 5


@file_rule(
    "TL802",
    "monitored-metric-never-logged",
    Severity.WARNING,
    remedy="log the metric with `self.log`, or monitor a key that is logged",
    symptom=raises_later("metric `|conditioned on metric|could not find the monitored"),
)
def unlogged_monitor(trace: Trace) -> Iterator[Finding]:
    """A callback or a scheduler monitors a key that the module never logs.

    `EarlyStopping` and a plateau scheduler then raise at the end of the first epoch, and
    `ModelCheckpoint` may only warn and save nothing. Returning a dict from a step logs nothing.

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
            return optimizer

    loader = torch.utils.data.DataLoader(torch.randn(64, 4), batch_size=8)
    stop = L.pytorch.callbacks.EarlyStopping("val_loss")
    L.Trainer(max_epochs=2, callbacks=[stop]).fit(Task(), loader)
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
    stop = L.pytorch.callbacks.EarlyStopping("loss")
    L.Trainer(max_epochs=2, callbacks=[stop]).fit(Task(), loader)
    ```
    """
    for fit, (key, watcher), logged in unlogged_monitors(trace):
        others = ", ".join(f"`{each}`" for each in sorted(logged)[:_MOST_LISTED])
        message = f"`{watcher.class_name}` monitors `{key.value}`, which is never logged"
        message += f"; the module logs {others}" if others else ""
        yield Finding(key.node or watcher.node, message, fit, fix=monitor_closest(trace, fit, key))
    for setup, scheduler in plateaus_without_monitor(trace):
        yield Finding(
            scheduler.node,
            "`ReduceLROnPlateau` is given to Lightning with no metric to monitor",
            setup,
            remedy='return it as `{"scheduler": scheduler, "monitor": "val_loss"}`',
            symptom=raises_later("must include a monitor"),
        )
