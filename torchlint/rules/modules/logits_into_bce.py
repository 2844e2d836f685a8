from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import operation_name, written_at
from torchlint.facts.scores import BCE, Scale, scores_in
from torchlint.facts.trace import Trace
from torchlint.fixes.activations import swap_loss
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise


@rule(
    "TL405",
    "logits-into-bce",
    Severity.ERROR,
    on=BCE,
    remedy="use `BCEWithLogitsLoss`, or apply a sigmoid first",
    symptom=may_raise("between 0 and 1|device-side assert", "graph"),
)
def logits_into_bce(event: Event, trace: Trace) -> Iterator[Finding]:
    """`BCELoss` gets values that are no probabilities.

    It raises as soon as one lies outside 0 to 1, which on a GPU is a device-side assert.

    ## Bad
    ```python
    import torch
    from torch import nn

    loss = nn.BCELoss()(nn.Linear(4, 1)(torch.randn(32, 4)), torch.ones(32, 1))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    loss = nn.BCEWithLogitsLoss()(nn.Linear(4, 1)(torch.randn(32, 4)), torch.ones(32, 1))
    ```
    """
    found = scores_in(event["input"])
    if found and found.scale is not Scale.PROBABILITIES:
        source = found.source
        yield Finding(
            event.node,
            f"{operation_name(event)} expects probabilities but gets {found.scale.value} from "
            f"{operation_name(source)}",
            event,
            (Step(written_at(source), "no sigmoid follows this"),),
            swap_loss(trace, event, "binary_cross_entropy_with_logits", "BCEWithLogitsLoss"),
            None if found.scale is Scale.LOGITS else "give it the `exp()` of the log-probabilities",
        )
