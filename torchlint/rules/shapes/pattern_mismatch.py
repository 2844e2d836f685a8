from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.ops.einsum import PATTERN_MISMATCH
from torchlint.rules.finding import Finding
from torchlint.rules.operands import origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR


@rule(
    "TL532",
    "pattern-mismatch",
    Severity.ERROR,
    on=PATTERN_MISMATCH,
    remedy="correct the pattern, or the shape of its operand",
    symptom=SIZE_ERROR,
)
def pattern_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """An `einsum` equation or an einops pattern does not match its operand.

    Each name stands for one dimension and has one size, and the sizes in a group must divide the
    dimension that it splits.

    ## Bad
    ```python
    import torch

    queries, keys = torch.rand(2, 5, 8), torch.rand(2, 7, 8)
    scores = torch.einsum("bid,bdj->bij", queries, keys)
    ```

    ## Good
    ```python
    import torch

    queries, keys = torch.rand(2, 5, 8), torch.rand(2, 7, 8)
    scores = torch.einsum("bid,bjd->bij", queries, keys)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    value = facts["operand"]
    subject = quoted(event, trace, value, "the operand")
    message = f"{subject} has shape {value.shape}, but the pattern {facts['problem']}"
    yield Finding(event.node, message, event, origins(event, value))
