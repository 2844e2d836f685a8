from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Const
from torchlint.facts.layers import operation_name
from torchlint.facts.modules.dropout import ATTENTION, asks_for_mode, is_built_in_forward, may_drop
from torchlint.facts.modules.instances import methods_around
from torchlint.facts.trace import Trace
from torchlint.fixes.modes import follow_mode
from torchlint.libraries.pytorch.nn.activations import DROPOUTS
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL440",
    "dropout-ignores-mode",
    Severity.WARNING,
    remedy="pass `training=self.training`",
    symptom=shows("drops_in_eval_mode"),
)
def dropout_ignores_mode(trace: Trace) -> Iterator[Finding]:
    """Dropout in a module takes no notice of `train()` and `eval()`.

    `F.dropout` drops unless it gets `training=False`, and `scaled_dot_product_attention` whenever
    `dropout_p` is above zero. An `nn.Dropout` that is built inside `forward` is always in training
    mode. Evaluation then gives noisy, worse results. To sample on purpose, say `training=True`.

    ## Bad
    ```python
    import torch.nn.functional as F
    from torch import nn

    class Noisy(nn.Module):
        def forward(self, x):
            return F.dropout(x, 0.2)
    ```

    ## Good
    ```python
    import torch.nn.functional as F
    from torch import nn

    class Noisy(nn.Module):
        def forward(self, x):
            return F.dropout(x, 0.2, training=self.training)
    ```
    """
    for event in trace.find(*DROPOUTS, ATTENTION):  # however it was reached, the call is the same
        yield from _check(event)


def _check(event: Event) -> Iterator[Finding]:
    method = next(iter(methods_around(event.region)), None)
    if method is None or not may_drop(event, method):
        return
    if event.layer:
        if is_built_in_forward(event, event.layer) and not asks_for_mode(event, method):
            message = f"this {operation_name(event)} is built in `forward`, so `eval()` misses it"
            yield Finding(event.layer.node, message, event, remedy="build it once, in `__init__`")
        return
    is_told = "training" in event.given or (event.passed and event.passed.open)
    if not is_told and not asks_for_mode(event, method):
        is_off = event.args.get("training") == Const(False)
        effect = "never drops" if is_off else "also drops after `eval()`"
        message = f"{operation_name(event)} is not told the module's mode, so it {effect}"
        remedy = "pass a `dropout_p` of 0 unless `self.training`" if event.op == ATTENTION else None
        yield Finding(event.node, message, event, fix=follow_mode(event, method), remedy=remedy)
