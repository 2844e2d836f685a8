from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import shape_given, title, written
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.checks import INPUT_RANK
from torchlint.rules.finding import Finding
from torchlint.rules.operands import built, shaped
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL562",
    "layer-input-rank",
    Severity.ERROR,
    on=INPUT_RANK,
    remedy="add or remove the dimension, or use the layer for that many dimensions",
    symptom=raises(r"\dD|\d-D|[Dd]im", "shape"),
)
def layer_input_rank(event: Event, trace: Trace) -> Iterator[Finding]:
    """A layer gets a tensor with too few or too many dimensions.

    `Conv2d` takes (batch, channels, height, width), `BatchNorm2d` likewise, and recurrent layers
    take three dimensions. Typical slips are flattened images, one image without its batch
    dimension, and `BatchNorm2d` after a `Linear`.

    ## Bad
    ```python
    import torch
    from torch import nn

    net = nn.Sequential(nn.Linear(20, 64), nn.BatchNorm2d(64))
    net(torch.rand(8, 20))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    net = nn.Sequential(nn.Linear(20, 64), nn.BatchNorm1d(64))
    net(torch.rand(8, 20))
    ```
    """
    assert event.fault and event.fault.parameter
    parameter = event.fault.parameter
    ranks = " or ".join(map(str, event.fault.facts["ranks"]))
    shape = shape_given(event, parameter)
    yield Finding(
        written(event, parameter) or event.node,
        f"{title(event, trace)} takes {ranks} dimensions but gets {len(shape.dims)}: {shape}",
        event,
        (*built(event, trace), *shaped(event, parameter)),
    )
