from collections.abc import Iterator

from torchlint.domain.events import ASSIGN
from torchlint.facts.modules.definitions import attributes_read, is_self_contained
from torchlint.facts.modules.instances import as_module, constructions, has_weights
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax import ir


@file_rule(
    "TL908",
    "unused-layer",
    Severity.ADVICE,
    remedy="use it in `forward`, or remove it",
    opt_in=True,
)
def unused_layer(trace: Trace) -> Iterator[Finding]:
    """A module builds a layer with weights, and nothing in the file uses it.

    Often `forward` calls a neighbour twice in its place. At best it takes memory and room in each
    checkpoint, and `DistributedDataParallel` raises about parameters that get no gradient.

    ## Bad
    ```python
    from torch import nn

    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(4, 4)
            self.second = nn.Linear(4, 4)

        def forward(self, x):
            return self.first(self.first(x))
    ```

    ## Good
    ```python
    from torch import nn

    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(4, 4)
            self.second = nn.Linear(4, 4)

        def forward(self, x):
            return self.second(self.first(x))
    ```
    """
    built = [each for each in constructions(trace) if is_self_contained(trace, each.module.cls)]
    read = attributes_read(trace.module) if built else set()
    for each in built:
        for event in trace.inside(each.region):
            if event.op != ASSIGN or event["owner"] is not each.module:
                continue
            layer = as_module(event["value"])
            is_own = layer and each.definition.contains(layer.node) and has_weights(layer)
            if is_own and isinstance(event.node, ir.Attribute) and event.node.name not in read:
                yield Finding(event.node, f"`{event.node.text}` is never used", event)
