"""How large the labels or the token ids of a tensor can be."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import NONE, Api, Const, Value, items_of
from torchlint.facts.absence import attributes_in
from torchlint.facts.trace import Trace

_CLASSES = {
    **dict.fromkeys(("MNIST", "FashionMNIST", "KMNIST", "USPS", "SVHN", "CIFAR10"), 10),
    "CIFAR100": 100,
    "Food101": 101,
    "Flowers102": 102,
}
_LABELS = {"targets", "labels", "train_labels"}  # by which people pick classes


def bound_of(drawn: Event) -> int:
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


def classes_in(batch: Event, trace: Trace) -> int:
    """Of a stock dataset that is used whole, with its labels as they come."""
    loader, dataset = batch.receiver, batch["dataset"]
    if not isinstance(loader, Instance) or not isinstance(dataset, Instance):
        return 0
    settings = [loader.slots.get(each) for each in ("sampler", "batch_sampler")]
    settings.append(dataset.slots.get("target_transform"))
    files = {trace.module, *(each.function.scope.module for each in trace.regions if each.function)}
    is_whole = isinstance(dataset.cls, Api) and all(each == NONE for each in settings)
    if not is_whole or any(_LABELS & attributes_in(each) for each in files):
        return 0
    return _CLASSES.get(dataset.class_name, 0)
