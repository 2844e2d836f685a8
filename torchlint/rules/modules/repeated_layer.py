from collections.abc import Iterator

from torchlint.facts.modules.sharing import repeated_layers
from torchlint.facts.trace import Trace
from torchlint.fixes.layers import build_each_layer
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL432",
    "repeated-layer",
    Severity.WARNING,
    remedy="build a layer for each place, in a comprehension or with `copy.deepcopy`",
    symptom=shows("shared_layers"),
)
def repeated_layer(trace: Trace) -> Iterator[Finding]:
    """A stack of layers holds one layer many times.

    `[layer] * n` repeats the reference, so all the places share one set of weights. Code that
    does so under a condition, or that copies other layers, is taken to mean it.

    ## Bad
    ```python
    from torch import nn

    blocks = nn.ModuleList([nn.Linear(4, 4)] * 3)
    ```

    ## Good
    ```python
    from torch import nn

    blocks = nn.ModuleList([nn.Linear(4, 4) for _ in range(3)])
    ```
    """
    for node, event, layer in repeated_layers(trace):
        message = f"this repeats one `{layer.class_name}`, so all its places share their weights"
        yield Finding(node, message, event, fix=build_each_layer(node))
