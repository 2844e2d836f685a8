from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.distributed.setting_up import before_set_device
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.devices import SET_DEVICE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule


@rule(
    "TL713",
    "cuda-before-set-device",
    Severity.WARNING,
    on=SET_DEVICE,
    remedy="call `torch.cuda.set_device` first",
)
def cuda_before_set_device(event: Event, trace: Trace) -> Iterator[Finding]:
    """A rank uses the GPU before it has picked its own.

    Until then `"cuda"` means GPU 0 in every process. Each opens a context of several hundred
    megabytes there, and what it has made stays there.

    ## Bad
    ```python
    import os

    import torch

    weights = torch.ones(4, device="cuda")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    ```

    ## Good
    ```python
    import os

    import torch

    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    weights = torch.ones(4, device="cuda")
    ```
    """
    if use := before_set_device(trace, event):
        message = (
            f"every rank uses GPU 0 here, because `set_device` comes later, at {where(event.node)}"
        )
        yield Finding(use.node, message, use, (Step(event.node, "the rank picks its GPU here"),))
