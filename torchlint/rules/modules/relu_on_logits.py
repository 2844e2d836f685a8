from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import operation_name, written_at
from torchlint.facts.scores import BCE_WITH_LOGITS, CROSS_ENTROPY, NLL
from torchlint.facts.shapes.predictions import rectified_scores
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule


@rule(
    "TL412",
    "relu-on-logits",
    Severity.WARNING,
    on=(CROSS_ENTROPY, NLL, BCE_WITH_LOGITS),
    remedy="give the loss the output of the last layer, with no activation",
)
def relu_on_logits(event: Event, trace: Trace) -> Iterator[Finding]:
    """A ReLU stands between the last layer and the loss.

    A class whose score falls below zero gets no gradient, and may never be predicted again. In
    front of a sigmoid, no probability can be under one half.

    ## Bad
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 3), nn.ReLU())
    nn.functional.cross_entropy(model(torch.rand(8, 4)), torch.randint(3, (8,))).backward()
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 3))
    nn.functional.cross_entropy(model(torch.rand(8, 4)), torch.randint(3, (8,))).backward()
    ```
    """
    if relu := rectified_scores(event):
        message = (
            f"the scores pass a ReLU before {operation_name(event)}, so the negative ones get no "
            "gradient"
        )
        yield Finding(
            written_at(relu),
            message,
            relu,
            (Step(event.node, "they are taken for logits here"),),
            grounds=(event,),
        )
