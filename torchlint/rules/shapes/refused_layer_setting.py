from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.describe import describe
from torchlint.facts.layers import title, written
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.sizes import REFUSED_SETTING
from torchlint.rules.finding import Finding
from torchlint.rules.operands import built
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL575",
    "refused-layer-setting",
    Severity.ERROR,
    on=REFUSED_SETTING,
    remedy="pass a value that the layer accepts",
    symptom=raises("pad|probability|align_corners", "value"),
)
def refused_layer_setting(event: Event, trace: Trace) -> Iterator[Finding]:
    """A layer is given a setting that torch refuses.

    Unlike Keras, torch has `padding="same"` only for a stride of 1. A pooling layer pads by half
    its window at most, and a dropout rate is a fraction, not a percentage. Resizing to the
    nearest pixel takes no `align_corners`.

    ## Bad
    ```python
    from torch import nn

    down = nn.Conv2d(3, 16, 3, stride=2, padding="same")
    ```

    ## Good
    ```python
    from torch import nn

    down = nn.Conv2d(3, 16, 3, stride=2, padding=1)
    ```
    """
    assert event.fault and event.fault.parameter
    parameter = event.fault.parameter
    value = event[parameter]
    setting = f"{parameter}={describe(getattr(value, 'default', None) or value)}"
    yield Finding(
        written(event, parameter) or event.node,
        f"{title(event, trace)} refuses `{setting}`, which {event.fault.facts['reason']}",
        event,
        built(event, trace),
    )
