from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import shape_given, title
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.normalization import SINGLE_VALUE
from torchlint.rules.finding import Finding
from torchlint.rules.operands import built, shaped
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL569",
    "batch-norm-on-one-sample",
    Severity.ERROR,
    on=SINGLE_VALUE,
    remedy="to predict, call `eval()` on the model first; to train, pass more than one sample",
    symptom=raises("more than 1 value per channel", "shape"),
)
def batch_norm_on_one_sample(event: Event, trace: Trace) -> Iterator[Finding]:
    """Batch normalisation in training mode gets one value for each channel.

    One value has no variance, so torch raises. It happens when a model predicts for a single
    sample without `eval()`.

    ## Bad
    ```python
    import torch
    from torch import nn

    policy = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16))
    policy(torch.rand(1, 4))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    policy = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16)).eval()
    policy(torch.rand(1, 4))
    ```
    """
    yield Finding(
        event.node,
        f"{title(event, trace)} is in training mode and gets {shape_given(event, 'input')}, "
        "which is one value for each channel",
        event,
        (*built(event, trace), *shaped(event, "input")),
    )
