from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import operation_name, written_at
from torchlint.facts.scores import CROSS_ENTROPY, Scale, scores_in
from torchlint.facts.trace import Trace
from torchlint.fixes.activations import remove_activation
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL403",
    "softmax-before-cross-entropy",
    Severity.WARNING,
    on=CROSS_ENTROPY,
    remedy="give the loss the logits, and apply the activation only where probabilities are shown",
    symptom=shows("squashed_twice"),
)
def softmax_before_cross_entropy(event: Event, trace: Trace) -> Iterator[Finding]:
    """Cross-entropy gets probabilities, and not logits.

    It applies a log-softmax itself. After a softmax or a sigmoid its inputs lie between 0 and 1, so
    the loss has a floor well above zero, and confident mistakes get almost no gradient. A
    `log_softmax` before it changes nothing, and is not reported.

    ## Bad
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 3), nn.Softmax(dim=1))
    loss = nn.CrossEntropyLoss()(model(torch.randn(2, 4)), torch.tensor([0, 2]))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 3))
    loss = nn.CrossEntropyLoss()(model(torch.randn(2, 4)), torch.tensor([0, 2]))
    ```
    """
    found = scores_in(event["input"])
    if found and found.scale is Scale.PROBABILITIES:
        source = found.source
        yield Finding(
            event.node,
            f"{operation_name(event)} expects logits but gets probabilities from "
            f"{operation_name(source)}",
            event,
            (Step(written_at(source), "the logits become probabilities here"),),
            remove_activation(trace, source, event),
        )
