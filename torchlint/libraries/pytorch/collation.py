"""How a loader makes one batch of its samples."""

from dataclasses import replace

from torchlint.domain.join import inexact, join
from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape, unknown_dim
from torchlint.domain.slots import PRESUMED
from torchlint.domain.tensors import Array, Tensor, current, presumed
from torchlint.domain.values import (
    NONE,
    Choice,
    Container,
    Items,
    Reason,
    Symbol,
    Value,
    content,
    kind_of,
    number_kind,
    pairs,
)
from torchlint.libraries.pytorch.arrays.sources import IMAGE
from torchlint.libraries.pytorch.arrays.values import converted, prepended
from torchlint.libraries.pytorch.devices import default_place
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.libraries.pytorch.placement import may_be_on_a_device

UNCOLLATABLE = "cannot be collated"  # facts: `sample`
SAMPLE = "sample"  # the key of `Event.args` for what was collated
_ROW = "?row"
_WHOLE_BATCH = "<whole batch>"  # marks what is presumed of a batch whose structure is unknown


def _batch(call: Call, shape: Shape, dtype: str | None) -> Tensor:
    # A module that makes batches in one of its methods has mostly been given tensors of its own.
    is_own = any(each.receiver and is_module(each.receiver) for each in call.event.region.outward())
    place = None if is_own else default_place(call)
    return call.tensor(shape=shape, dtype=dtype, device=place, requires_grad=False, is_leaf=True)


def unknown_part(call: Call, like: Tensor | None = None) -> Symbol:
    """A part of a batch. If it is a tensor, it has a row for each sample."""
    part, rows = Symbol(Reason.ELEMENT, origin=call.event), prepended(0, UNKNOWN_SHAPE)
    part.slots[PRESUMED] = made = _batch(call, rows, None)
    if like and like.device:
        made.device = like.device
    return part


def is_whole_batch(value: Value) -> bool:
    """Whether it came from a loader, and may as well be a tuple or a dict as a tensor."""
    like = presumed(value)
    return like is not None and _WHOLE_BATCH in like.identity.slots


def collate(call: Call, sample: Value, size: Dim) -> Value:
    call.event.args[SAMPLE] = sample
    batch = _traced(call, sample, size, depth=0)
    if isinstance(batch, Symbol) and (like := presumed(batch)):
        like.identity.slots[_WHOLE_BATCH] = NONE
    return batch


def stacked_sample(batch: Value) -> Value | None:
    """What each row of a collated tensor was made from."""
    cell = batch.identity if isinstance(batch, (Tensor, Symbol)) else None
    return cell.slots.get(_ROW) if cell else None


def _traced(call: Call, sample: Value, size: Dim, depth: int) -> Value:
    batch = _collated(call, sample, size, depth)
    if isinstance(batch, (Tensor, Symbol)):
        batch.identity.slots[_ROW] = sample
    return batch


def _collated(call: Call, sample: Value, size: Dim, depth: int) -> Value:
    def part(value: Value) -> Value:
        return _traced(call, value, size, depth + 1) if depth < 4 else call.unknown()

    match sample := current(sample):
        case Tensor():
            batch = _batch(call, prepended(size, sample.shape), sample.dtype)
            is_lost = sample.merged or may_be_on_a_device(sample)
            batch.device = sample.device or (None if is_lost else batch.device)
            if sample.requires_grad:
                batch.requires_grad = batch.is_leaf = None
            return batch
        case Array() if sample.dtype:
            return _batch(call, prepended(size, sample.shape), sample.dtype)
        case Choice(alternatives):
            return join(
                (guard, call.unknown() if _is_refused(each) else part(each))
                for guard, each in alternatives
            )
        case Items():
            parts = replace(sample, values=tuple(map(part, sample.values)), node=None)
            return parts if sample.fields else call.container("list", parts)
        case Container(kind="list"):
            return call.container(
                "list", replace(content(sample), values=tuple(map(part, content(sample).values)))
            )
        case Container(kind="dict"):
            entries = tuple(Items((key, part(value))) for key, value in pairs(sample))
            return call.container("dict", Items(entries, content(sample).exact))
    if _is_refused(sample):
        call.fail(UNCOLLATABLE, sample=sample)
    if number_kind(sample):
        return _batch(call, Shape((size,)), converted(sample).dtype)
    if kind_of(sample) == "str":
        return inexact([call.unknown("str")])
    is_data = isinstance(sample, (Symbol, Array))  # an array of unknown dtype may hold text
    is_told = is_data and not may_be_on_a_device(sample)
    like = presumed(sample)
    return unknown_part(call, like) if is_told or (like and like.device) else call.unknown()


def _is_refused(sample: Value) -> bool:
    return sample == NONE or (isinstance(sample, Instance) and sample.is_a(IMAGE))


@LIBRARY.row("torch.utils.data.default_collate", "batch")
def _default_collate(call: Call) -> Value:
    samples = call.iterate(call["batch"])
    size = unknown_dim() if samples.count is None else samples.count
    return collate(call, samples.values[0], size) if len(samples.values) == 1 else call.unknown()


LIBRARY.aliases["torch.utils.data._utils.collate"] = "torch.utils.data"
