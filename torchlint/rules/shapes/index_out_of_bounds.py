from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.ops.indexing import MASK_MISMATCH
from torchlint.libraries.pytorch.ops.reductions import OUT_OF_BOUNDS
from torchlint.rules.finding import Finding
from torchlint.rules.operands import origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR


@rule(
    "TL531",
    "index-out-of-bounds",
    Severity.ERROR,
    on=(OUT_OF_BOUNDS, MASK_MISMATCH),
    remedy="check the size of the dimension, and which dimension is meant",
    symptom=SIZE_ERROR,
)
def index_out_of_bounds(event: Event, trace: Trace) -> Iterator[Finding]:
    """An index, a mask or a `topk` asks for elements that the tensor does not have.

    A top-5 accuracy on fewer than five classes and the second column of a single logit are the
    common forms. A mask must have the sizes of the dimensions that it selects from.

    ## Bad
    ```python
    import torch

    logits = torch.rand(8, 3)
    best = logits.topk(5, dim=1)
    ```

    ## Good
    ```python
    import torch

    logits = torch.rand(8, 3)
    best = logits.topk(3, dim=1)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    shape, subject = facts["shape"], quoted(event, trace, event.receiver)
    if event.fault.kind == MASK_MISMATCH:
        problem = f"which a mask of shape {facts['mask']} does not match"
    else:
        problem = f"so dimension {facts['dim']} is too small for {facts['asked']}"
    message = f"{subject} has shape {shape}, {problem}"
    yield Finding(event.node, message, event, origins(event, event.receiver))
