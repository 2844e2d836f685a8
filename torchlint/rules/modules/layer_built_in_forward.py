from collections.abc import Iterator

from torchlint.facts.modules.instances import (
    as_module,
    has_weights,
    layer_constructors,
)
from torchlint.facts.modules.rebuilt import is_rebuilt, wraps_older_layers
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows

_RANDOM = ("randn", "rand", "normal", "empty")


@file_rule(
    "TL431",
    "layer-built-in-forward",
    Severity.WARNING,
    remedy="build it once, in `__init__`; a lazy layer such as `nn.LazyLinear` finds its own size",
    symptom=shows("unregistered"),
)
def layer_built_in_forward(trace: Trace) -> Iterator[Finding]:
    """A layer with weights is built inside `forward`.

    Each call makes a new one, with fresh weights that no optimizer holds and no checkpoint saves.

    ## Bad
    ```python
    from torch import nn

    class Head(nn.Module):
        def forward(self, x):
            return nn.Linear(4, 2)(x)
    ```

    ## Good
    ```python
    from torch import nn

    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.out = nn.Linear(4, 2)

        def forward(self, x):
            return self.out(x)
    ```
    """
    starts = {each.receiver: each for each in trace.find(MODULE)}
    starts |= {each.receiver: each for each in layer_constructors(trace)}
    called = {
        each.layer or each.receiver for each in trace.events if each.layer or each.op == MODULE_CALL
    }
    for value, event in starts.items():
        module = as_module(value)
        if (
            module
            and module in called
            and is_rebuilt(trace, event, module)
            and has_weights(module)
            and not wraps_older_layers(module, event)
        ):
            message = (
                f"this `{module.class_name}` is built anew in each `forward`, so it never learns"
            )
            yield Finding(module.node, message, event)
    for event in trace.find("torch.nn.Parameter"):
        data = origin(event["data"])
        if data and data.name in _RANDOM and is_rebuilt(trace, event, event.result):
            message = "this `Parameter` is drawn anew in each `forward`, so it never learns"
            yield Finding(event.node, message, event)
