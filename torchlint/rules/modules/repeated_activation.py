from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import operation_name, written_at
from torchlint.facts.provenance import produced_by
from torchlint.facts.scores import LOG_SOFTMAX, SIGMOID, SOFTMAX
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows

_KEEPS_AXES = ("to", "cuda", "cpu", "float", "double", "contiguous", "clone", "detach", "data")


@rule(
    "TL408",
    "repeated-activation",
    Severity.WARNING,
    on=(SOFTMAX, LOG_SOFTMAX, SIGMOID),
    remedy="apply it once, to the logits",
    symptom=shows("squashed_twice"),
)
def repeated_activation(event: Event, trace: Trace) -> Iterator[Finding]:
    """A softmax is applied to the result of a softmax, or a sigmoid to that of a sigmoid.

    It happens when a model ends in the activation and its caller adds another. A second softmax
    makes the probabilities nearly uniform, and a second sigmoid puts all of them above 0.5.

    ## Bad
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())
    is_positive = torch.sigmoid(model(torch.randn(2, 4))) > 0.5
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())
    is_positive = model(torch.randn(2, 4)) > 0.5
    ```
    """
    first = produced_by(event["input"], [SIGMOID if event.op == SIGMOID else SOFTMAX], _KEEPS_AXES)
    if first is None or written_at(first) is written_at(event):
        return
    axes = {getattr(each.args.get("dim"), "value", None) for each in (first, event)} - {None}
    if len(axes) < 2 or axes == {1, -1}:
        yield Finding(
            event.node,
            f"{operation_name(event)} gets the probabilities that {operation_name(first)} made",
            event,
            (Step(written_at(first), "the logits become probabilities here"),),
        )
