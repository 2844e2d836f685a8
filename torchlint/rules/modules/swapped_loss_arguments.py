from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts import scores
from torchlint.facts.layers import operation_name
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL409",
    "swapped-loss-arguments",
    Severity.WARNING,
    on=(scores.CROSS_ENTROPY, scores.NLL, scores.BCE, scores.BCE_WITH_LOGITS),
    remedy="pass the prediction first and the target second",
    symptom=shows("prediction_as_target"),
)
def swapped_loss_arguments(event: Event, trace: Trace) -> Iterator[Finding]:
    """A loss gets the labels first and the prediction second.

    That is the order of Keras and scikit-learn, and torch has the other. With class indices it
    raises. With float labels it runs, and trains toward something else.

    ## Bad
    ```python
    import torch
    from torch import nn

    logits = nn.Linear(4, 1)(torch.randn(2, 4))
    loss = nn.BCEWithLogitsLoss()(torch.ones(2, 1), logits)
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    logits = nn.Linear(4, 1)(torch.randn(2, 4))
    loss = nn.BCEWithLogitsLoss()(logits, torch.ones(2, 1))
    ```
    """
    if not scores.are_swapped(event):
        return
    first, second, fix = event.given.get("input"), event.given.get("target"), None
    runs = (each for each in trace.find(event.op) if each.node is event.node)
    if first and second and all(map(scores.are_swapped, runs)):
        edits = build.replace(first, second.text), build.replace(second, first.text)
        fix = build.make_fix("swap the arguments", *edits, safe=False)
    yield Finding(
        event.node,
        f"{operation_name(event)} takes the prediction first, but gets "
        f"{quoted(second, 'it')} as its target",
        event,
        fix=fix,
    )
