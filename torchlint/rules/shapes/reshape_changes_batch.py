from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import BATCH, Shape, product
from torchlint.domain.values import Symbol
from torchlint.facts.elements import later_uses
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.shaping import as_shape, shape_of
from torchlint.rules.finding import Finding
from torchlint.rules.operands import origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR, shows


@rule(
    "TL525",
    "reshape-changes-batch",
    Severity.WARNING,
    on=("torch.Tensor.view", "torch.reshape"),
    remedy="flatten with `x.flatten(1)`, and size the next layer to match",
    symptom=shows("batch_changed") | SIZE_ERROR,
)
def reshape_changes_batch(event: Event, trace: Trace) -> Iterator[Finding]:
    """A stale feature count in `view(-1, n)` changes the batch size.

    The -1 absorbs the error, so the rows that reach the next linear layer are no longer samples.
    The program then fails at the loss, or for the batch sizes that do not divide evenly.

    ## Bad
    ```python
    import torch

    head = torch.nn.Linear(400, 10)
    features = torch.rand(4, 16, 10, 10)
    logits = head(features.view(-1, 400))
    ```

    ## Good
    ```python
    import torch

    head = torch.nn.Linear(1600, 10)
    features = torch.rand(4, 16, 10, 10)
    logits = head(features.flatten(1))
    ```
    """
    shape, target = shape_of(event.receiver), as_shape(event.args.get("size") or event["shape"])
    if event.fault or len(shape.dims) < 3 or target.rank != 2 or target.dims[0] != -1:
        return
    width, each = target.dims[1], product(shape.dims[1:])
    if not isinstance(width, int) or not isinstance(each, int) or not _is_stale(shape, width, each):
        return
    if any(use.name == "linear" and not use.fault for use, _ in later_uses(trace, event)):
        message = (
            f"{quoted(event, trace, event.receiver)} has shape {shape}, or {each} values a sample,"
            f" so rows of {width} change the batch size"
        )
        yield Finding(event.node, message, event, origins(event, event.receiver))


def _is_stale(shape: Shape, width: int, each: int) -> bool:
    """It is deliberate to fold leading dimensions into the batch, or to unfold frames."""
    if shape.open or any(product(shape.dims[n:]) == width for n in range(len(shape.dims))):
        return False
    batch = shape.dims[0]
    is_folded = isinstance(batch, Symbol) and batch.name != BATCH
    return each > 0 and not (is_folded and width % each == 0)
