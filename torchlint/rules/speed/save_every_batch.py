from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Value
from torchlint.facts.absence import reachable
from torchlint.facts.batches import on_every_batch
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.checkpoints import SAVE
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.speed.wording import loop_step
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@file_rule(
    "TL902",
    "save-every-batch",
    Severity.ADVICE,
    remedy="save after each epoch, or every so many steps",
    opt_in=True,
    symptom=shows("every_batch"),
)
def save_every_batch(trace: Trace) -> Iterator[Finding]:
    """A checkpoint is written on every batch.

    Each one copies all the weights to the host and to the disk, which often takes longer than the
    step. Saving each batch's own results is not reported.

    ## Bad
    ```python
    import torch

    def fit(model, data, step):
        for batch in torch.utils.data.DataLoader(data):
            step(batch)
            torch.save(model.state_dict(), "model.pt")
    ```

    ## Good
    ```python
    import torch

    def fit(model, data, step):
        for batch in torch.utils.data.DataLoader(data):
            step(batch)
        torch.save(model.state_dict(), "model.pt")
    ```
    """
    saves = [each for each in trace.find(SAVE) if _is_checkpoint(each)]
    for event, loop in on_every_batch(trace, saves):
        yield Finding(event.node, "a checkpoint is saved on every batch", event, loop_step(loop))


def _is_checkpoint(save: Event) -> bool:
    return any(is_module(each) or _is_state(each) for each in reachable([save.receiver]))


def _is_state(value: Value) -> bool:
    made = origin(value)
    call = made.node if made else getattr(value, "node", None)
    return isinstance(call, ir.Call) and getattr(call.callee, "name", "") == "state_dict"
