from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import written_at
from torchlint.facts.shapes.predictions import masked_after_reduction
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule


@rule(
    "TL413",
    "mask-on-reduced-loss",
    Severity.WARNING,
    on="torch.mul",
    remedy='pass `reduction="none"` to the loss',
)
def mask_on_reduced_loss(event: Event, trace: Trace) -> Iterator[Finding]:
    """A mask is applied to a loss that is one number already.

    The padding has gone into the mean by then. The product only scales the loss.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    scores, labels, mask = torch.rand(8, 3), torch.randint(3, (8,)), torch.rand(8) > 0.5
    loss = F.cross_entropy(scores, labels)
    print((loss * mask).sum() / mask.sum())
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    scores, labels, mask = torch.rand(8, 3), torch.randint(3, (8,)), torch.rand(8) > 0.5
    loss = F.cross_entropy(scores, labels, reduction="none")
    print((loss * mask).sum() / mask.sum())
    ```
    """
    if loss := masked_after_reduction(trace, event):
        message = (
            f"the loss from {where(written_at(loss))} is one number already, so this product "
            "leaves out no element"
        )
        yield Finding(event.node, message, event, (Step(written_at(loss), "it is reduced here"),))
