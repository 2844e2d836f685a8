from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Place, presumed
from torchlint.facts.batches import on_every_batch
from torchlint.facts.order import held_by
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.speed.wording import loop_step

_READS = tuple(f"torch.Tensor.{each}" for each in ("item", "tolist", "cpu"))


@file_rule(
    "TL904",
    "host-sync-in-loop",
    Severity.ADVICE,
    remedy="sum `loss.detach()` on the device, and read the total every so many steps",
    opt_in=True,
)
def host_sync_in_loop(trace: Trace) -> Iterator[Finding]:
    """Every training step reads a value back from the GPU.

    `.item()`, `.tolist()` and `.cpu()` wait until the GPU has finished, so the host cannot queue
    the next step meanwhile. It matters most where steps are short.

    ## Bad
    ```python
    import torch

    def fit(model, data, total=0):
        for batch in torch.utils.data.DataLoader(data):
            loss = batch.cuda().mul(model.weight).sum()
            loss.backward()
            total += loss.item()
        return total
    ```

    ## Good
    ```python
    import torch

    def fit(model, data, total=0):
        for batch in torch.utils.data.DataLoader(data):
            loss = batch.cuda().mul(model.weight).sum()
            loss.backward()
            total += loss.detach()
        return total.item()
    ```
    """
    reads = [each for each in trace.find(*_READS) if _is_on_gpu(each)]
    for event, loop in on_every_batch(trace, reads):
        if held_by(trace.find(BACKWARD), loop.passes[0]):
            message = f"`.{event.name}()` waits for the GPU on every training step"
            yield Finding(event.node, message, event, loop_step(loop))


def _is_on_gpu(event: Event) -> bool:
    like = presumed(event.receiver)
    return like is not None and like.device is Place.GPU
