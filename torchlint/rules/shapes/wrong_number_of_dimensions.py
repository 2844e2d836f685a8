from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Items, as_int, number_kind
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.ops.facts import SIZES, UNPACK
from torchlint.libraries.pytorch.shaping import NO_SUCH_DIM, WRONG_RANK, shape_of
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR, raises


@rule(
    "TL526",
    "wrong-number-of-dimensions",
    Severity.ERROR,
    on=(NO_SUCH_DIM, WRONG_RANK, UNPACK),
    remedy="check the shape: a dimension may have been squeezed away, or never added",
    symptom=SIZE_ERROR | raises("must be a (matrix|vector)|0-d tensor|values to unpack", "shape"),
)
def wrong_number_of_dimensions(event: Event, trace: Trace) -> Iterator[Finding]:
    """An operation needs a dimension that the tensor does not have, or gets too many.

    The usual causes are a single sample without its batch dimension, and a reduction or an index
    that dropped one.

    ## Bad
    ```python
    import torch

    logits = torch.rand(10)
    label = logits.argmax(dim=1)
    ```

    ## Good
    ```python
    import torch

    logits = torch.rand(10)
    label = logits.argmax(dim=-1)
    ```
    """
    if event.fault is None:
        yield from _unpacked(event, trace)
        return
    facts, name = event.fault.facts, operation_in(event)
    shape, value = facts["shape"], event.args.get(event.fault.parameter or "", event.receiver)
    if event.fault.kind == NO_SUCH_DIM:
        message = (
            f"{name} is given dimension {facts['dim']}, which is out of range for shape {shape}"
        )
    elif shape.rank == 0 and event.name == "__getitem__" and number_kind(event["index"]):
        return  # `loss[0]` has a rule of its own
    else:
        message = f"{name} needs {facts['needs']} but gets shape {shape}"
    yield Finding(event.node, message, event, origins(event, value))


def _unpacked(event: Event, trace: Trace) -> Iterator[Finding]:
    """`b, c, h, w = x.shape`, where `x` has another number of dimensions."""
    sizes = event.receiver
    read = next((each for each in trace.find(*SIZES) if each.result is sizes), None)
    if read and isinstance(sizes, Items) and sizes.exact:
        source = read.receiver
        message = (
            f"{quoted(read, trace, source)} has shape {shape_of(source)},"
            f" which does not unpack into {as_int(event['count'])} sizes"
        )
        yield Finding(
            event.node,
            message,
            event,
            origins(event, source),
            remedy="unpack one name for each dimension",
        )
