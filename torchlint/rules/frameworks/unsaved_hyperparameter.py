from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.frameworks.lightning import unsaved_argument
from torchlint.facts.trace import Trace
from torchlint.libraries.frameworks.lightning import LOAD_CHECKPOINT
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import name_of
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL806",
    "hyperparameter-not-saved",
    Severity.ERROR,
    on=LOAD_CHECKPOINT,
    remedy="pass it to `load_from_checkpoint`, or keep it with `self.save_hyperparameters()`",
    symptom=raises("missing \\d+ required"),
)
def unsaved_hyperparameter(event: Event, trace: Trace) -> Iterator[Finding]:
    """`load_from_checkpoint` has no value for an argument that the constructor needs.

    A checkpoint holds only the arguments that `save_hyperparameters` was told to keep.

    ## Bad
    ```python
    import lightning as L
    import torch
    from torch import nn

    class Task(L.LightningModule):
        def __init__(self, rate):
            super().__init__()
            self.net = nn.Linear(4, 1)

        def training_step(self, batch, number):
            loss = self.net(batch).pow(2).mean()
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            return optimizer

    trainer = L.Trainer(max_steps=0)
    trainer.strategy.connect(Task(0.1))
    trainer.save_checkpoint("task.ckpt")
    task = Task.load_from_checkpoint("task.ckpt")
    ```

    ## Good
    ```python
    import lightning as L
    import torch
    from torch import nn

    class Task(L.LightningModule):
        def __init__(self, rate):
            super().__init__()
            self.net = nn.Linear(4, 1)

        def training_step(self, batch, number):
            loss = self.net(batch).pow(2).mean()
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            return optimizer

    trainer = L.Trainer(max_steps=0)
    trainer.strategy.connect(Task(0.1))
    trainer.save_checkpoint("task.ckpt")
    task = Task.load_from_checkpoint("task.ckpt", rate=0.1)
    ```
    """
    if found := unsaved_argument(event):
        name, constructor = found
        message = f"the constructor needs `{name}`, which is not saved in the checkpoint"
        yield Finding(
            event.node, message, event, (Step(name_of(constructor), "it is declared here"),)
        )
