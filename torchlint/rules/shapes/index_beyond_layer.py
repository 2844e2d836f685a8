import re
from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import NONE, Api, Const, Instance, Value, items_of
from torchlint.facts.layers import shape_given, title, written
from torchlint.facts.provenance import KEEPS_VALUES, produced_by
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import COLLATE
from torchlint.libraries.pytorch.nn.losses import CLASS_LOSSES
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.shapes.layer_story import built, shaped
from torchlint.rules.symptom import may_raise
from torchlint.syntax import ir

_EMBEDDING = "torch.nn.functional.embedding"
_SOURCES = ("torch.randint", "torch.arange", "torch.tensor")
_KEEPS_INDICES = (KEEPS_VALUES - {"__getitem__"}) | {"long"}
_CLASSES = {
    **dict.fromkeys(("MNIST", "FashionMNIST", "KMNIST", "USPS", "SVHN", "CIFAR10"), 10),
    "CIFAR100": 100,
    "Food101": 101,
    "Flowers102": 102,
}
_LABELS = re.compile(r"\.(targets|labels|train_labels)\b")  # by which people pick classes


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
    largest = (_classes(drawn, trace) if drawn.op == COLLATE else _bound(drawn)) - 1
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


def _bound(drawn: Event) -> int:
    if drawn.op == "torch.tensor":
        return _largest(drawn["data"]) + 1
    if drawn.op == "torch.arange":  # only the count from zero is followed
        given = [each.value for each in drawn.passed.positional] if drawn.passed else []
        counts_up = len(given) == 1 or (len(given) == 2 and given[0] == Const(0))
        return _largest(given[-1]) if counts_up else 0
    return _largest(drawn["high"])


def _largest(data: Value) -> int:
    if isinstance(data, Const) and type(data.value) is int:
        return data.value
    items = items_of(data)
    return max(map(_largest, items.values), default=-1) if items and items.exact else -1


def _classes(batch: Event, trace: Trace) -> int:
    """Of a stock dataset that is used whole, with its labels as they come."""
    loader, dataset = batch.receiver, batch["dataset"]
    if not isinstance(loader, Instance) or not isinstance(dataset, Instance):
        return 0
    settings = [loader.slots.get(each) for each in ("sampler", "batch_sampler")]
    settings.append(dataset.slots.get("target_transform"))
    is_whole = isinstance(dataset.cls, Api) and all(each == NONE for each in settings)
    if not is_whole or _LABELS.search(dataset.node.source.text + trace.module.source.text):
        return 0
    return _CLASSES.get(dataset.class_name, 0)
