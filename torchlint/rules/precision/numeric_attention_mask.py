from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import is_floating, presumed
from torchlint.domain.values import FALSE
from torchlint.facts.layers import written
from torchlint.facts.precision import zeros_and_ones
from torchlint.facts.trace import Trace
from torchlint.fixes.numerics import mask_as_bools
from torchlint.libraries.pytorch.nn.attention import ATTENDING
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule


@rule(
    "TL746",
    "numeric-attention-mask",
    Severity.WARNING,
    on=(*ATTENDING, "torch.nn.functional.scaled_dot_product_attention"),
    remedy="pass a mask of dtype bool, and check which way round this function reads it",
)
def numeric_attention_mask(event: Event, trace: Trace) -> Iterator[Finding]:
    """An attention mask of zeros and ones is a float tensor.

    A float mask is added to the scores, so it hides nothing: a causal model sees the future. Of a
    bool mask, `scaled_dot_product_attention` attends where it is `True`, and the layers of
    `torch.nn` where it is `False`.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    x, mask = torch.rand(1, 2, 5, 4), torch.ones(5, 5).tril()
    F.scaled_dot_product_attention(x, x, x, attn_mask=mask)
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    x, mask = torch.rand(1, 2, 5, 4), torch.ones(5, 5).tril()
    F.scaled_dot_product_attention(x, x, x, attn_mask=mask.bool())
    ```
    """
    for parameter, mask in event.args.items():
        is_float = parameter.endswith("mask") and is_floating(
            getattr(presumed(mask), "dtype", None)
        )
        if (
            is_float
            and event.args.get("is_causal", FALSE) == FALSE
            and (made := zeros_and_ones(mask))
        ):
            node = written(event, parameter)
            message = (
                f"`{parameter}` holds zeros and ones as floats, which are added to the scores and "
                "hide nothing"
            )
            fix = mask_as_bools(trace, node) if node and not event.layer else None
            story = (Step(made.node, "the mask is made here"),)
            yield Finding(node or event.node, message, event, story, fix)
