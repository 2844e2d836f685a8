from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import shape_given, title, written
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.windows import INPUT_TOO_SMALL
from torchlint.rules.finding import Finding
from torchlint.rules.operands import built, shaped
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL563",
    "input-smaller-than-kernel",
    Severity.ERROR,
    on=INPUT_TOO_SMALL,
    remedy="use larger inputs, add padding, or shrink them less on the way",
    symptom=raises("(?i)kernel size|too small|output size", "shape"),
)
def input_smaller_than_kernel(event: Event, trace: Trace) -> Iterator[Finding]:
    """A convolution or a pooling window does not fit into its input.

    Each stride and each unpadded kernel shrinks the feature map. A network that was designed for
    large images runs out of pixels on small ones.

    ## Bad
    ```python
    import torch
    from torch import nn

    net = nn.Sequential(nn.Conv2d(3, 8, 11, stride=4), nn.MaxPool2d(2), nn.Conv2d(8, 8, 5))
    net(torch.rand(4, 3, 32, 32))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(2), nn.Conv2d(8, 8, 5))
    net(torch.rand(4, 3, 32, 32))
    ```
    """
    assert event.fault
    span, size = event.fault.facts["span"], event.fault.facts["size"]
    yield Finding(
        written(event, "input") or event.node,
        f"the window of {title(event, trace)} spans {span}, but its input "
        f"{shape_given(event, 'input')} has only {size} along that dimension",
        event,
        (*built(event, trace), *shaped(event, "input")),
    )
