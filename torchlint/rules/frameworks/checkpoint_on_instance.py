from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.trace import Trace
from torchlint.fixes.frameworks import load_on_class
from torchlint.libraries.frameworks.lightning import LOAD_CHECKPOINT
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir

_REFUSED_SINCE = (2, 1)


@rule(
    "TL805",
    "checkpoint-loaded-on-instance",
    Severity.ERROR,
    on=LOAD_CHECKPOINT,
    remedy="call it on the class, and use the module that it returns",
    symptom=raises("cannot be called on an instance"),
)
def checkpoint_on_instance(event: Event, trace: Trace) -> Iterator[Finding]:
    """`load_from_checkpoint` is called on a module, and not on its class.

    It builds a new module. Lightning raises since 2.1; before that, the weights of the old one
    stayed as they were.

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

    trainer = L.Trainer(max_steps=0)
    trainer.strategy.connect(Task())
    trainer.save_checkpoint("task.ckpt")
    task = Task()
    task.load_from_checkpoint("task.ckpt")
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

    trainer = L.Trainer(max_steps=0)
    trainer.strategy.connect(Task())
    trainer.save_checkpoint("task.ckpt")
    task = Task.load_from_checkpoint("task.ckpt")
    ```
    """
    module, call = event.receiver, event.node
    if not isinstance(module, Instance) or not isinstance(call, ir.Call):
        return
    if trace.release_of("lightning") < _REFUSED_SINCE and not event.dropped:
        return
    message = f"`load_from_checkpoint` is called on an instance of `{module.class_name}`"
    yield Finding(call, message, event, fix=load_on_class(trace, event, call))
