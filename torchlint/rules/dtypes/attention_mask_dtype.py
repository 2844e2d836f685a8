from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import title, written
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.attention import MASK_DTYPE
from torchlint.libraries.pytorch.nn.checks import dtype_of
from torchlint.rules.finding import Finding
from torchlint.rules.operands import typed
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL583",
    "attention-mask-dtype",
    Severity.ERROR,
    on=MASK_DTYPE,
    remedy="pass a bool mask, and check whether `True` hides a position or keeps it",
    symptom=raises("mask", "dtype"),
)
def attention_mask_dtype(event: Event, trace: Trace) -> Iterator[Finding]:
    """An attention mask holds integers.

    Masks are bool, or floats that are added to the scores. A tokenizer's mask of ones and zeros
    also has the opposite meaning of a layer's padding mask, so pass `mask == 0`.

    ## Bad
    ```python
    import torch

    encoder = torch.nn.TransformerEncoderLayer(16, 4, batch_first=True)
    mask = torch.ones(8, 20, dtype=torch.long)
    encoder(torch.rand(8, 20, 16), src_key_padding_mask=mask)
    ```

    ## Good
    ```python
    import torch

    encoder = torch.nn.TransformerEncoderLayer(16, 4, batch_first=True)
    mask = torch.ones(8, 20, dtype=torch.long)
    encoder(torch.rand(8, 20, 16), src_key_padding_mask=mask == 0)
    ```
    """
    assert event.fault and event.fault.parameter
    parameter = event.fault.parameter
    yield Finding(
        written(event, parameter) or event.node,
        f"{title(event, trace)} takes a bool or float `{parameter}` "
        f"but gets {dtype_of(event[parameter])}",
        event,
        typed(event, parameter),
    )
