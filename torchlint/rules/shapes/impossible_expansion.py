from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.shapes.reductions import lost_dimension
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import keep_dimension
from torchlint.libraries.pytorch.ops.views import NO_EXPAND
from torchlint.rules.finding import Finding
from torchlint.rules.operands import origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR


@rule(
    "TL521",
    "impossible-expansion",
    Severity.ERROR,
    on=NO_EXPAND,
    remedy="`unsqueeze` the missing dimension first, or use `repeat` to tile a larger one",
    symptom=SIZE_ERROR,
)
def impossible_expansion(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor cannot be expanded or repeated to these sizes.

    `expand` only stretches dimensions of size 1, and adds new ones at the front. Both `expand` and
    `repeat` need a size for every dimension that the tensor has.

    ## Bad
    ```python
    import torch

    lengths = torch.ones(8)
    grid = lengths.expand(8, 5)
    ```

    ## Good
    ```python
    import torch

    lengths = torch.ones(8)
    grid = lengths.unsqueeze(1).expand(8, 5)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    verb = "repeated by" if event.name == "repeat" else "expanded to"
    subject = quoted(event, trace, event.receiver)
    message = f"{subject} has shape {facts['shape']}, which cannot be {verb} {facts['target']}"
    fix = keep_dimension(trace, lost_dimension(event))
    remedy = "give a count for each dimension" if event.name == "repeat" else None
    if fix:
        remedy = "pass `keepdim=True` to the reduction"
    yield Finding(event.node, message, event, origins(event, event.receiver), fix, remedy)
