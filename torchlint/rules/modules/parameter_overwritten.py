from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.modules.instances import as_module
from torchlint.facts.modules.parameters import is_copy, may_remove_parameters
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.registering import wrap_in_parameter
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL435",
    "parameter-overwritten",
    Severity.ERROR,
    on=ASSIGN,
    remedy="assign an `nn.Parameter`, or copy the values in with `copy_` under `torch.no_grad()`",
    symptom=raises("cannot assign .* as parameter", "type"),
)
def parameter_overwritten(event: Event, trace: Trace) -> Iterator[Finding]:
    """A plain tensor is assigned to a module's parameter.

    The attribute takes only a `Parameter` or `None`, and raises a `TypeError` for anything else.

    ## Bad
    ```python
    import torch
    from torch import nn

    layer = nn.Linear(3, 3)
    layer.weight = torch.eye(3)
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    layer = nn.Linear(3, 3)
    layer.weight = nn.Parameter(torch.eye(3))
    ```
    """
    old, new = event["previous"], event["value"]
    if not (isinstance(old, Tensor) and old.is_parameter and as_module(event["owner"])):
        return
    if not isinstance(new, Tensor) or new.is_parameter or new.is_inferred:
        return
    made = origin(new)
    if made and is_copy(made) and not may_remove_parameters(trace, event.node):
        is_computed = any(getattr(each, "is_parameter", False) for each in made.inputs)
        yield Finding(
            event.node,
            f"`{event.node.text}` is a `Parameter`, and cannot be assigned a plain tensor",
            event,
            fix=None if is_computed else wrap_in_parameter(trace, event),
        )
