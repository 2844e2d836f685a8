from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.devices.moves import is_on_gpu_path
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.losses import UNSAFE_UNDER_AUTOCAST
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL510",
    "bce-under-autocast",
    Severity.ERROR,
    on=UNSAFE_UNDER_AUTOCAST,
    remedy="drop the sigmoid, and give the logits to `binary_cross_entropy_with_logits`",
    symptom=raises("unsafe to autocast", "device"),
)
def bce_under_autocast(event: Event, trace: Trace) -> Iterator[Finding]:
    """Binary cross-entropy on probabilities runs under CUDA's autocast.

    Its gradients do not fit into float16, so `BCELoss` and `binary_cross_entropy` raise there,
    whatever the dtype of their input. The forms that take logits are safe.

    ## Bad
    ```python
    import torch

    logits, labels = torch.randn(8).cuda(), torch.ones(8).cuda()
    with torch.autocast("cuda"):
        loss = torch.nn.functional.binary_cross_entropy(logits.sigmoid(), labels)
    ```

    ## Good
    ```python
    import torch

    logits, labels = torch.randn(8).cuda(), torch.ones(8).cuda()
    with torch.autocast("cuda"):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
    ```
    """
    if is_on_gpu_path(trace, event):
        yield Finding(event.node, "binary cross-entropy refuses to run under autocast", event)
