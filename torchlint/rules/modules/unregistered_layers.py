from collections.abc import Iterator

from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Container
from torchlint.facts.modules.unregistered import elements_of, unregistered_holders
from torchlint.facts.trace import Trace
from torchlint.fixes.registering import has_refused_key, register
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows

_RENAME = (
    "keep them in `nn.ModuleDict` or `nn.ParameterDict`, under keys that are text, have no dot "
    "and name no method of a module"
)


@file_rule(
    "TL430",
    "unregistered-layers",
    Severity.WARNING,
    remedy="keep them in `nn.ModuleList`, `nn.ModuleDict` or `nn.ParameterList`",
    symptom=shows("unregistered"),
)
def unregistered_layers(trace: Trace) -> Iterator[Finding]:
    """A module keeps layers or parameters in a plain list, tuple or dict.

    It does not know of them: `parameters()`, `state_dict()`, `to()` and `eval()` pass them by, so
    they are never trained, saved or moved. A list of exactly one is the usual way to hide a module
    on purpose, and is not reported. Nor are layers that are loaded or frozen as they are built.

    ## Bad
    ```python
    from torch import nn

    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = [nn.Linear(4, 4) for _ in range(3)]
    ```

    ## Good
    ```python
    from torch import nn

    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList([nn.Linear(4, 4) for _ in range(3)])
    ```
    """
    for event, holder, parts in unregistered_holders(trace):
        kind = holder.kind if isinstance(holder, Container) else "tuple"
        what = "parameters" if isinstance(parts[0], Tensor) else "layers"
        yield Finding(
            event.node,
            f"the {what} in `{event.node.text}`, a plain {kind}, are not registered, "
            "so they are not trained or saved",
            event,
            fix=register(trace, event, holder, elements_of(holder)),
            remedy=_RENAME if has_refused_key(holder) else None,
        )
