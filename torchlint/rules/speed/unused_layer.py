from collections.abc import Iterator

from torchlint.domain.events import ASSIGN
from torchlint.domain.values import Class
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.rules.finding import Finding
from torchlint.rules.modules.instances import as_module, constructions, has_weights
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

# Ways to reach a layer without naming it.
_INDIRECT = frozenset({"getattr", "children", "named_children", "_modules", "get_submodule"})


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
    built = [each for each in constructions(trace) if _is_self_contained(trace, each.module.cls)]
    read = _attributes_read(trace.module) if built else set()
    for each in built:
        for event in trace.inside(each.region):
            if event.op != ASSIGN or event["owner"] is not each.module:
                continue
            layer = as_module(event["value"])
            is_own = layer and each.definition.contains(layer.node) and has_weights(layer)
            if is_own and isinstance(event.node, ir.Attribute) and event.node.name not in read:
                yield Finding(event.node, f"`{event.node.text}` is never used", event)


def _is_self_contained(trace: Trace, cls: object) -> bool:
    """Whether the class has its own `forward`, and no base class that might use its layers."""
    if not isinstance(cls, Class) or cls.node.source is not trace.module.source:
        return False
    methods = [each for each in cls.node.body if isinstance(each, ir.Function)]
    bases = [names_in(trace.module).dotted(each.value) for each in cls.node.bases]
    is_indirect = any(each.mentions & _INDIRECT for each in methods)
    return bases == [MODULE] and "forward" in cls.slots and not is_indirect


def _attributes_read(module: ir.Module) -> set[str]:
    nodes = list(ir.walk(module))
    stored = {target for each in nodes if isinstance(each, ir.Assign) for target in each.targets}
    return {each.name for each in nodes if isinstance(each, ir.Attribute) and each not in stored}
