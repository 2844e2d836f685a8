"""The device and the precision that a trainer gives to models and batches."""

from torchlint.domain.assumptions import Assumption
from torchlint.domain.join import inexact, members
from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Instance, Passed
from torchlint.domain.shapes import unknown_dim
from torchlint.domain.tensors import Device, Place, presumed
from torchlint.domain.values import (
    FALSE,
    NONE,
    Api,
    Cell,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    by_default,
)
from torchlint.libraries.pytorch.collation import collate
from torchlint.libraries.pytorch.data import LOADER
from torchlint.libraries.pytorch.distributed.ranks import may_start_group
from torchlint.libraries.pytorch.nn.module import convert, is_module
from torchlint.libraries.pytorch.wrappers import scattered
from torchlint.libraries.summaries import PRIMITIVES

DEVICE, PRECISION = "<device>", "<precision>"  # slots of a trainer
MOVING_LOADER = "<moving_loader>"
_CASTS = {"16-true": "float16", "bf16-true": "bfloat16", "64-true": "float64", "64": "float64"}
_MIXED = {"16": "float16", "16-mixed": "float16", "bf16": "bfloat16", "bf16-mixed": "bfloat16"}
_FULL = ("32", "32-true")


def configure(call: Call, accelerator: Value, precision: Value) -> None:
    """Any accelerator but the CPU is taken for a GPU, as `auto` picks one if it can."""
    known, place = by_default(accelerator), None
    if known and known.value in ("auto", "gpu", "cuda", None):
        place = Place.GPU if call.store.trusts(Assumption.GPU_MACHINE) else None
    elif accelerator == Const("cpu"):
        place = Place.CPU
    may_start_group(call)
    chosen = by_default(precision) if isinstance(precision, Const) else None
    call.store.write(call.owner, DEVICE, Device(place))
    call.store.write(call.owner, PRECISION, Const(str(chosen.value or 32)) if chosen else NONE)


def place_of_trainer(trainer: Value) -> Place | None:
    device = trainer.slots.get(DEVICE) if isinstance(trainer, Cell) else None
    return device.place if isinstance(device, Device) else None


def _precision(trainer: Value) -> str | None:
    found = trainer.slots.get(PRECISION, NONE) if isinstance(trainer, Cell) else NONE
    return found.value if isinstance(found, Const) and isinstance(found.value, str) else None


def place_model(call: Call, trainer: Value, model: Value) -> None:
    is_plain = _precision(trainer) in (*_FULL, *_MIXED)
    changes: dict[str, Place | str | None] = {"device": place_of_trainer(trainer)}
    for each in members(model):
        if isinstance(each, Cell) and is_module(each):
            convert(call.host, each, changes if is_plain else changes | {"dtype": None})


def moved(call: Call, trainer: Value, batch: Value) -> Value:
    """Under a precision that casts, the floats of a batch are cast too."""
    forgets_dtype = _precision(trainer) not in (*_FULL, *_MIXED)
    return scattered(call, batch, place_of_trainer(trainer), forgets_dtype=forgets_dtype)


def unknown_batch(call: Call, trainer: Value) -> Value:
    batch = collate(call, Symbol(Reason.ELEMENT), unknown_dim())
    if like := presumed(batch):
        like.device = place_of_trainer(trainer)
    return batch


def moving_loader(call: Call, trainer: Value, loader: Value) -> Value:
    """A loader whose batches arrive on the trainer's device."""
    if not (isinstance(loader, Instance) and loader.is_a(LOADER)):
        return Symbol(Reason.CALL)
    return call.instance(MOVING_LOADER, **{"<trainer>": trainer, "<loader>": loader})


@LIBRARY.row(f"{MOVING_LOADER}.__iter__", "self")
def _moving_batches(call: Call) -> Value:
    trainer, loader = call.owner.slots["<trainer>"], call.owner.slots["<loader>"]
    call.event.args["loader"] = loader
    batch = next(iter(call.iterate(loader).values), NONE)
    return inexact([scattered(call, batch, place_of_trainer(trainer), forgets_dtype=True)])


@LIBRARY.row(f"{PRIMITIVES}.batches", "trainer, loader")
def _batches(call: Call) -> Value:
    trainer, loader = call["trainer"], call["loader"]
    if isinstance(loader, Items):  # the batches themselves
        return loader
    is_known = isinstance(loader, Instance) and loader.is_a(LOADER)
    drawn = call.iterate(loader).values if is_known else ()
    batches = [moved(call, trainer, each) for each in drawn] or [unknown_batch(call, trainer)]
    return call.container("iterator", inexact(batches), loader)


@LIBRARY.row(f"{PRIMITIVES}.place", "trainer, model", keeps_choices=True)
def _place(call: Call) -> Value:
    place_model(call, call["trainer"], call["model"])
    return NONE


@LIBRARY.row(f"{PRIMITIVES}.precision", "trainer")
def _in_precision(call: Call) -> Value:
    if _precision(call["trainer"]) in (*_FULL, *_CASTS):
        return call.invoke("contextlib.nullcontext")
    uncached = Arguments([Passed(call.unknown("str"))], {"cache_enabled": Passed(FALSE)})
    return call.host.call(Api("torch.autocast"), uncached, call.node)


LIBRARY.add(
    f"{PRIMITIVES}.epochs", "trainer", lambda call: call.invoke("range", call.unknown("int"))
)
LIBRARY.bases[MOVING_LOADER] = None
LIBRARY.add(
    f"{MOVING_LOADER}.__len__", "self", lambda c: c.invoke("len", c.owner.slots["<loader>"])
)
