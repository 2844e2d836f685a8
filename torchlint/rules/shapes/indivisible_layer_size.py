from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import as_int
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.sizes import INDIVISIBLE
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL564",
    "indivisible-layer-size",
    Severity.ERROR,
    on=INDIVISIBLE,
    remedy="choose a number of heads or groups that divides the width",
    symptom=raises("divisible", "value"),
)
def indivisible_layer_size(event: Event, trace: Trace) -> Iterator[Finding]:
    """The heads of an attention layer, or the groups of a layer, do not divide its width.

    Each head or group gets an equal share of the features, so the constructor raises.

    ## Bad
    ```python
    from torch import nn

    attention = nn.MultiheadAttention(embed_dim=300, num_heads=8)
    ```

    ## Good
    ```python
    from torch import nn

    attention = nn.MultiheadAttention(embed_dim=300, num_heads=6)
    ```
    """
    assert event.fault and event.fault.parameter
    whole, part = event.fault.parameter, event.fault.facts["divisor"]
    yield Finding(
        event.node,
        f"`{whole}` of `{event.name}` is {as_int(event[whole])}, "
        f"which is not divisible by `{part}`, {as_int(event[part])}",
        event,
    )
