from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.values import NONE, Const, as_int
from torchlint.facts.layers import operation_name
from torchlint.facts.objects import setting_of
from torchlint.facts.provenance import produced_by
from torchlint.facts.scores import CROSS_ENTROPY, LOG_SOFTMAX, SOFTMAX
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows

_LINEAR, _CONVOLUTION = "torch.nn.functional.linear", "torch.nn.functional.conv2d"
_KEEPS_AXES = ("relu", "dropout", "sigmoid", "tanh", "float", "to")


@rule(
    "TL410",
    "single-class-softmax",
    Severity.WARNING,
    on=(SOFTMAX, LOG_SOFTMAX, CROSS_ENTROPY),
    remedy="use `BCEWithLogitsLoss` with one output, or give the layer one for each class",
    symptom=shows("single_class"),
)
def single_class_softmax(event: Event, trace: Trace) -> Iterator[Finding]:
    """A softmax or a cross-entropy runs over a layer's single output.

    The softmax of one number is always 1, so the loss is constant and nothing is learnt.

    ## Bad
    ```python
    import torch
    from torch import nn

    chance = nn.Linear(4, 1)(torch.randn(8, 4)).softmax(dim=1)
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    chance = nn.Linear(4, 1)(torch.randn(8, 4)).sigmoid()
    ```
    """
    made = produced_by(event["input"], (_LINEAR, _CONVOLUTION), _KEEPS_AXES)
    if event.fault or not (made and made.layer and guards.is_free(event.guard)):
        return
    is_linear, rank = made.op == _LINEAR, shape_of(event["input"]).rank
    if setting_of(made.layer, "out_features" if is_linear else "out_channels") != Const(1):
        return
    dim = event.args.get("dim", NONE)
    axis = 1 if dim == NONE else as_int(dim)
    if axis in ((-1, rank - 1 if rank else -1) if is_linear else (1, -3)):
        yield Finding(
            event.node,
            f"{operation_name(event)} runs over a single class, so its result is constant",
            event,
            (Step(made.layer.node, "this layer has one output"),),
        )
