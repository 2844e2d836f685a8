from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import operation_name, written_at
from torchlint.facts.scores import BCE_WITH_LOGITS, Scale, scores_in
from torchlint.facts.trace import Trace
from torchlint.fixes.activations import remove_activation
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows

_SOFT_MARGIN = "torch.nn.functional.multilabel_soft_margin_loss"


@rule(
    "TL404",
    "sigmoid-before-logit-loss",
    Severity.WARNING,
    on=(BCE_WITH_LOGITS, _SOFT_MARGIN),
    remedy="give the loss the logits, and apply the activation only where probabilities are shown",
    symptom=shows("squashed_twice"),
)
def sigmoid_before_logit_loss(event: Event, trace: Trace) -> Iterator[Finding]:
    """`BCEWithLogitsLoss` gets probabilities, and not logits.

    It applies a sigmoid itself, as `MultiLabelSoftMarginLoss` does. After a first one, each
    prediction that it sees lies between 0.5 and 0.73, so it can never be satisfied with a negative.

    ## Bad
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())
    loss = nn.BCEWithLogitsLoss()(model(torch.randn(2, 4)), torch.ones(2, 1))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 1))
    loss = nn.BCEWithLogitsLoss()(model(torch.randn(2, 4)), torch.ones(2, 1))
    ```
    """
    found = scores_in(event["input"])
    if found and found.scale is not Scale.LOGITS:
        source = found.source
        yield Finding(
            event.node,
            f"{operation_name(event)} expects logits but gets {found.scale.value} from "
            f"{operation_name(source)}",
            event,
            (Step(written_at(source), f"the logits become {found.scale.value} here"),),
            remove_activation(trace, source, event),
        )
