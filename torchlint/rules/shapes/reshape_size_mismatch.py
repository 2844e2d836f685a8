from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import product
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.ops.views import WRONG_COUNT
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR


@rule(
    "TL524",
    "reshape-size-mismatch",
    Severity.ERROR,
    on=WRONG_COUNT,
    remedy="work the sizes out from the tensor's own; `x.flatten(1)` makes a row of each sample",
    symptom=SIZE_ERROR,
)
def reshape_size_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `view` or `reshape` asks for another number of elements than the tensor has.

    A size that was written down for one architecture or image size goes stale when either changes.

    ## Bad
    ```python
    import torch

    features = torch.rand(4, 16, 6, 6)
    flat = features.view(4, 16 * 5 * 5)
    ```

    ## Good
    ```python
    import torch

    features = torch.rand(4, 16, 6, 6)
    flat = features.view(4, 16 * 6 * 6)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    shape, target = facts["shape"], facts["target"]
    subject = quoted(event, trace, event.receiver)
    message = f"{subject} has shape {shape}, which {operation_in(event)} cannot turn into {target}"
    remedy = None
    if target.dims.count(-1) > 1:
        remedy = "spell out all sizes but one"
        message = f"{operation_in(event)} can infer only one size, but {target} leaves out more"
    elif (
        target.rank == 2
        and len(shape.dims) > 2
        and isinstance(each := product(shape.dims[1:]), int)
    ):
        message += f": each sample has {each} values"
    yield Finding(event.node, message, event, origins(event, event.receiver), remedy=remedy)
