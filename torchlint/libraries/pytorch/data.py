"""Datasets, samplers and loaders."""

from collections.abc import Callable

from torchlint.domain.assumptions import Assumption
from torchlint.domain.join import any_of, inexact
from torchlint.domain.library import LIBRARY, Call, Row, Transfer
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import BATCH, Dim, unknown_dim
from torchlint.domain.values import (
    FALSE,
    NONE,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    as_int,
    items_of,
)
from torchlint.libraries.pytorch.collation import collate

_DATA = "torch.utils.data"
DATASET, LOADER, SAMPLER = f"{_DATA}.Dataset", f"{_DATA}.DataLoader", f"{_DATA}.Sampler"
ITERABLE_DATASET, DISTRIBUTED_SAMPLER = f"{_DATA}.IterableDataset", f"{_DATA}.DistributedSampler"
SUBSET, _CONCAT, _TENSORS = f"{_DATA}.Subset", f"{_DATA}.ConcatDataset", f"{_DATA}.TensorDataset"
BATCHES = f"{LOADER}.__iter__"  # its arguments include the loader's `dataset` and `sampler`
COLLATE = f"{LOADER}.<collate>"  # makes one batch, inside an event of `BATCHES`
RANDOM_SPLIT = f"{_DATA}.random_split"
UNEVEN_SPLIT = "sizes do not add up"  # facts: the `sizes`, and the dataset's `total`
LAST_BATCH = "last batch"  # the key of `Event.args` in `COLLATE` for its size, if it is smaller
LAST_BATCHES = "<last batches>"  # a switch of the run, under which each batch has that size
_COUNT = "<count>"
_LOADER_SIGNATURE = (
    "dataset, batch_size=1, shuffle=None, sampler=None, batch_sampler=None, num_workers=0, "
    "collate_fn=None, pin_memory=False, drop_last=False, timeout=0, worker_init_fn=None"
)
_SAMPLERS = {
    "SequentialSampler": "data_source",
    "RandomSampler": "data_source, replacement=False, num_samples=None",
    "SubsetRandomSampler": "indices",
    "WeightedRandomSampler": "weights, num_samples, replacement=True",
    "BatchSampler": "sampler, batch_size, drop_last",
    "DistributedSampler": "dataset, num_replicas=None, rank=None, shuffle=True, seed=0",
}


def held(call: Call, name: str) -> Value:
    """An attribute of the receiver, which a subclass may never have set."""
    return call.store.view(call.owner.slots.get(name) or Symbol(Reason.ATTRIBUTE))


def _counted(call: Call, count: int | None) -> Value:
    """A length stays a symbol, so that rules can tell what it is the length of."""
    length = call.unknown("int")
    length.default = None if count is None else Const(count)
    return length


def add_dataset(
    name: str,
    signature: str,
    sample: Transfer,
    count: Callable[[Call], int | None] = lambda _: None,
    construct: Transfer = Call.keep,
) -> None:
    """`sample` gives the item at `index`."""
    LIBRARY.add_class(name, signature, construct, DATASET)
    LIBRARY.add(f"{name}.__getitem__", "self, index", sample)
    length = Row(f"{DATASET}.__len__", "self", lambda call: _counted(call, count(call)))
    LIBRARY.rows[f"{name}.__len__"] = length


def _length(call: Call, sized: Value) -> int | None:
    return as_int(call.invoke("len", sized))


def _any_sample(call: Call, dataset: Value) -> Value:
    return call.store.view(any_of(call.iterate(dataset).values))


def _tensor_rows(call: Call) -> Value:
    tensors = call.iterate(held(call, "tensors"))
    rows = (call.host.operate("[]", each, call["index"], call.node) for each in tensors.values)
    return Items(tuple(rows), tensors.exact)


def _tensor_count(call: Call) -> int | None:
    tensors = call.iterate(held(call, "tensors")).values
    return _length(call, tensors[0]) if tensors else None


def _concatenated_sample(call: Call) -> Value:
    return any_of(_any_sample(call, each) for each in call.iterate(held(call, "datasets")).values)


def _split_sizes(call: Call, lengths: Items) -> list[int | None]:
    """Nothing for fractions, or where a number is not known."""
    sizes, total = [as_int(each) for each in lengths.values], _length(call, call["dataset"])
    asked = sum(filter(None, sizes))
    if total is None or None in sizes or not lengths.exact or asked == 1:
        return []
    if asked != total:
        call.fail_on_sizes(UNEVEN_SPLIT, "lengths", sizes=sizes, total=total)
    return sizes


def _subset_count(call: Call) -> int | None:
    if _COUNT in call.owner.slots:
        return as_int(held(call, _COUNT))
    return _length(call, held(call, "indices"))


def _last_batch(call: Call) -> int | None:
    """How many samples are left for the last batch, where that is fewer than for the others."""
    size, sampler = as_int(held(call, "batch_size")), held(call, "sampler")
    is_plain = sampler == held(call, "batch_sampler") == NONE and held(call, "drop_last") == FALSE
    count = _length(call, held(call, "dataset")) if size and is_plain else None
    return count % size or None if count and size and count > size else None


@LIBRARY.row(RANDOM_SPLIT, "dataset, lengths")
def _random_split(call: Call) -> Value:
    lengths = items_of(call["lengths"]) or inexact([call.unknown()])
    sizes = _split_sizes(call, lengths) or [None] * len(lengths.values)
    fields = ({"dataset": call["dataset"], _COUNT: Const(each)} for each in sizes)
    parts = (call.instance(SUBSET, **each) for each in fields)
    return call.container("list", Items(tuple(parts), lengths.exact))


def _construct_loader(call: Call) -> Value:
    if "collate_fn" not in call.event.given:  # `**kwargs` is for workers and pinned memory
        call.event.args["collate_fn"] = NONE
    return call.keep()


def _batch_size(call: Call) -> Dim:
    size = held(call, "batch_size")
    if as_int(size) == 1 and held(call, "batch_sampler") == NONE:
        return 1 if isinstance(size, Const) else unknown_dim()
    if call.store.is_exact and (count := as_int(size)):
        return count
    if last := _last_batch(call):
        call.event.args[LAST_BATCH] = Const(last)
        if LAST_BATCHES in call.store.lasting.slots:
            return last
    if not call.store.trusts(Assumption.BATCH_ABOVE_ONE):
        return unknown_dim()
    call.assume(Assumption.BATCH_ABOVE_ONE)
    return Symbol(Reason.COMPUTED, "int", name=BATCH)


def _draws_own_indices(sampler: Value) -> bool:
    """Whether it may hand the dataset something other than one number at a time."""
    return isinstance(sampler, Instance) and sampler.is_a(f"{_DATA}.BatchSampler")


@LIBRARY.row(BATCHES, "self")
def _batches(call: Call) -> Value:
    event = call.event
    for name in ("dataset", "sampler", "batch_sampler", "num_workers", "worker_init_fn"):
        event.args[name] = held(call, name)
    if held(call, "batch_size") == NONE or _draws_own_indices(event["sampler"]):
        return inexact([Symbol(Reason.ELEMENT, origin=event)])
    dataset = event["dataset"]
    return inexact([call.invoke(COLLATE, call.receiver, dataset, held(call, "collate_fn"))])


@LIBRARY.row(COLLATE, "self, dataset, collate_fn")
def _make_batch(call: Call) -> Value:
    sample = _any_sample(call, call["dataset"])
    if call.is_none("collate_fn"):
        return collate(call, sample, _batch_size(call))
    dataset, samples = call["dataset"], call.container("list", inexact([sample]))
    batch = call.invoke(call["collate_fn"], samples)
    # A dataset with `__getitems__` gives a whole batch, of any type, which is then passed through.
    fetches = not isinstance(dataset, Instance) or call.host.method(dataset, "__getitems__")
    return call.unknown() if batch is samples and fetches else batch


@LIBRARY.row(f"{LOADER}.__len__", "self")
def _batch_count(call: Call) -> Value:
    return _counted(call, None)


@LIBRARY.row(f"{DISTRIBUTED_SAMPLER}.set_epoch", "self, epoch")
def _set_epoch(call: Call) -> Value:
    call.store.write(call.owner, "epoch", call["epoch"])
    return NONE


LIBRARY.add_class(DATASET)
LIBRARY.add_class(ITERABLE_DATASET, base=DATASET)
LIBRARY.add_class(LOADER, _LOADER_SIGNATURE, _construct_loader)
LIBRARY.rows[f"{LOADER}.__init__"].keeps_choices = True
LIBRARY.add_class(SAMPLER)
for _name, _signature in _SAMPLERS.items():
    LIBRARY.add_class(f"{_DATA}.{_name}", _signature, base=SAMPLER)
add_dataset(_TENSORS, "*tensors", _tensor_rows, _tensor_count)
add_dataset(SUBSET, "dataset, indices", lambda c: _any_sample(c, held(c, "dataset")), _subset_count)
add_dataset(_CONCAT, "datasets", _concatenated_sample)
LIBRARY.add(f"{_DATA}.get_worker_info", "", Call.unknown)
