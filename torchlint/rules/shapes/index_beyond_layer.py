from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import NONE, Const
from torchlint.facts.layers import shape_given, title, written
from torchlint.facts.provenance import KEEPS_VALUES, produced_by
from torchlint.facts.shapes.indices import bound_of, classes_in
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import COLLATE
from torchlint.libraries.pytorch.nn.losses import CLASS_LOSSES
from torchlint.rules.finding import Finding, Step
from torchlint.rules.operands import built, shaped
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise
from torchlint.syntax import ir

_EMBEDDING = "torch.nn.functional.embedding"
_SOURCES = ("torch.randint", "torch.arange", "torch.tensor")
_KEEPS_INDICES = (KEEPS_VALUES - {"__getitem__"}) | {"long"}


@rule(
    "TL573",
    "index-beyond-layer",
    Severity.ERROR,
    on=(*CLASS_LOSSES, _EMBEDDING),
    remedy="size the layer for the largest index plus one; indices count from 0",
    symptom=may_raise("out of (bounds|range)|device-side assert", "value"),
)
def index_beyond_layer(event: Event, trace: Trace) -> Iterator[Finding]:
    """Class labels or token ids are drawn from a larger range than the model has room for.

    It knows the range of `torch.randint` and `torch.arange`, labels that are written out, and the
    classes of torchvision's usual datasets.

    On the CPU this raises an `IndexError`. On a GPU it is a device-side assert, which is reported
    at some later line.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    logits = torch.nn.Linear(16, 5)(torch.rand(64, 16))
    F.cross_entropy(logits, torch.randint(1, 6, (64,)))
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    logits = torch.nn.Linear(16, 5)(torch.rand(64, 16))
    F.cross_entropy(logits, torch.randint(0, 5, (64,)))
    ```
    """
    is_lookup = event.op == _EMBEDDING
    indices, holder, axis = ("input", "weight", 0) if is_lookup else ("target", "input", 1)
    room = shape_given(event, holder).size(axis)
    if event.fault or not isinstance(room, int):
        return
    drawn = produced_by(event[indices], [*_SOURCES, COLLATE], _KEEPS_INDICES)
    if drawn is None:
        return
    if drawn.op == "torch.tensor" and not isinstance(written(drawn, "data"), ir.Display):
        return  # a list with a name may have changed since
    largest = (classes_in(drawn, trace) if drawn.op == COLLATE else bound_of(drawn)) - 1
    ignored = event.args.get("ignore_index", NONE)
    may_be_ignored = ignored == Const(largest) or not isinstance(ignored, Const)
    if largest >= room and not (may_be_ignored and (largest == room or drawn.name == "tensor")):
        has = f"has {room} rows" if is_lookup else f"gets scores for {room} classes"
        steps = built(event, trace) if is_lookup else shaped(event, "input")
        yield Finding(
            event.node,
            f"{title(event, trace)} {has}, but the indices go up to {largest}",
            event,
            (*steps, Step(drawn.node, "the indices are made here")),
        )
