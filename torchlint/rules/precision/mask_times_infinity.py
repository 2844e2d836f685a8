from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.precision import infinite_mask
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule


@rule(
    "TL747",
    "mask-times-infinity",
    Severity.WARNING,
    on=("torch.mul", "operator.mul"),
    remedy="use `masked_fill`, or multiply by a finite number",
)
def mask_times_infinity(event: Event, trace: Trace) -> Iterator[Finding]:
    """A mask is multiplied by infinity.

    Zero times infinity is NaN, so the places that should stay open become NaN, and after a softmax
    so does every row.

    ## Bad
    ```python
    import torch

    keep = torch.ones(4, 4).tril()
    bias = (1 - keep) * float("-inf")
    ```

    ## Good
    ```python
    import torch

    keep = torch.ones(4, 4).tril()
    bias = torch.zeros(4, 4).masked_fill(keep == 0, float("-inf"))
    ```
    """
    if made := infinite_mask(trace, event):
        story = (Step(made.node, "it has zeros from here on"),) * (
            not event.node.contains(made.node)
        )
        yield Finding(event.node, "the zeros of this mask times infinity are NaN", event, story)
