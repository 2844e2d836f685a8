from collections.abc import Iterator

from torchlint.facts.frameworks.versions import is_refused, removed_hooks
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import name_of
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL808",
    "hook-never-called",
    Severity.WARNING,
    remedy="move its code to a hook that exists, such as `on_train_epoch_end`",
)
def hook_never_called(trace: Trace) -> Iterator[Finding]:
    """A module has a hook that the project's release of Lightning no longer calls.

    Nothing warns, and the code in it never runs.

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

        def training_step_end(self, loss):
            print(loss)

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            return optimizer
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

        def on_train_batch_end(self, outputs, batch, number):
            print(outputs["loss"])

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            return optimizer
    ```
    """
    for method, change in removed_hooks(trace):
        if not is_refused(change):
            yield Finding(name_of(method), f"`{change.name}` is never called, since {change.label}")
