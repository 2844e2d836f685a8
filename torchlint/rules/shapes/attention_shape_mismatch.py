from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import FALSE
from torchlint.facts.layers import shape_given, title, written
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.attention import BATCHES_DIFFER, MASK_SHAPE
from torchlint.rules.finding import Finding
from torchlint.rules.operands import built, shaped
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL568",
    "attention-shape-mismatch",
    Severity.ERROR,
    on=(MASK_SHAPE, BATCHES_DIFFER),
    remedy="check `batch_first`, and the order of the mask's dimensions",
    symptom=raises("shape|size|batch", "shape"),
)
def attention_shape_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """A mask, or the memory, does not fit the sequences that an attention layer gets.

    A padding mask is always (batch, keys), and an attention mask (queries, keys). Most often the
    data has the batch first and the layer was built without `batch_first=True`.

    ## Bad
    ```python
    import torch

    encoder = torch.nn.TransformerEncoderLayer(16, 4)
    padding = torch.zeros(8, 20, dtype=torch.bool)
    encoder(torch.rand(8, 20, 16), src_key_padding_mask=padding)
    ```

    ## Good
    ```python
    import torch

    encoder = torch.nn.TransformerEncoderLayer(16, 4, batch_first=True)
    padding = torch.zeros(8, 20, dtype=torch.bool)
    encoder(torch.rand(8, 20, 16), src_key_padding_mask=padding)
    ```
    """
    assert event.fault and event.fault.parameter
    parameter, facts = event.fault.parameter, event.fault.facts
    name, shape = title(event, trace), shape_given(event, parameter)
    if event.fault.kind == MASK_SHAPE:
        message = f"{name} expects `{parameter}` of shape {facts['expected']} but gets {shape}"
    else:
        other = f"`{facts['other']}` {shape_given(event, facts['other'])}"
        message = f"{name} gets different batch sizes in {other} and `{parameter}` {shape}"
    remedy = (
        None
        if event.fault.kind == MASK_SHAPE
        else "check `batch_first`, and give both one batch size"
    )
    if event["batch_first"] == FALSE:
        message += "; it reads sequences as (sequence, batch, features)"
    steps = (*built(event, trace), *shaped(event, parameter))
    yield Finding(written(event, parameter) or event.node, message, event, steps, remedy=remedy)
