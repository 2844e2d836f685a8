from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import differ
from torchlint.facts.shapes.reductions import lost_dimension
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import keep_dimension
from torchlint.libraries.pytorch.operation import DOES_NOT_FIT
from torchlint.libraries.pytorch.shaping import NO_BROADCAST
from torchlint.rules.finding import Finding
from torchlint.rules.operands import amount, operation_in, origins
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR


@rule(
    "TL520",
    "broadcast-mismatch",
    Severity.ERROR,
    on=(NO_BROADCAST, DOES_NOT_FIT),
    remedy="make the sizes agree from the last dimension on, or add a dimension of size 1",
    symptom=SIZE_ERROR,
)
def broadcast_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """Two shapes do not broadcast.

    Shapes are lined up from their last dimension, and each pair of sizes must be equal or hold a 1.
    An operation that works in place, or an assignment to a subscript, cannot make its target grow
    either.

    ## Bad
    ```python
    import torch

    scores = torch.rand(8, 5)
    shares = scores / scores.sum(dim=1)
    ```

    ## Good
    ```python
    import torch

    scores = torch.rand(8, 5)
    shares = scores / scores.sum(dim=1, keepdim=True)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    name = operation_in(event)
    if event.fault.kind == DOES_NOT_FIT:
        message = f"{name} cannot write shape {facts['shape']} into shape {facts['target']}"
    else:
        message = f"{name} cannot broadcast shapes {facts['left']} and {facts['right']}"
    if (sizes := facts.get("sizes")) and not differ(*sizes):
        message += f", as {amount(sizes[0])} meets {amount(sizes[1])}"
    fix = keep_dimension(trace, lost_dimension(event))
    yield Finding(
        event.node,
        message,
        event,
        origins(event, *event.inputs[:3]),
        fix,
        "pass `keepdim=True` to the reduction" if fix else None,
    )
