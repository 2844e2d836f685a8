"""Moving a tensor to another device or dtype."""

import re

from torchlint.domain.library import Call, Transfer
from torchlint.domain.tensors import Array, Device, Place, Tensor, presumed
from torchlint.domain.values import Api, Reason, Symbol, Value, as_text, kind_of
from torchlint.libraries.pytorch import devices, dtypes, layout
from torchlint.libraries.pytorch.legacy import LEGACY_TYPES
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.placement import DESTINATION
from torchlint.libraries.pytorch.results import derive

CASTS = {
    **{
        name: dtypes.SHORT_NAMES[name]
        for name in ("float", "double", "half", "long", "int", "short")
    },
    "bool": "bool",
    "byte": "uint8",
    "bfloat16": "bfloat16",
}
TO = "target=None, dtype=None, *, device=None"
_DEVICE_WORDS = re.compile("dev|gpu|cuda|rank", re.IGNORECASE)
Changes = dict[str, Place | str | None]  # the new `device` and `dtype`, if they are set


def requested_changes(call: Call) -> Changes:
    """What the arguments of `to` ask for."""
    changes: Changes = {}
    target = call["target"]
    if like := presumed(target):
        changes = {"device": like.device, "dtype": like.dtype}
    elif dtypes.as_dtype(target) or devices.may_be_dtype(target):
        changes["dtype"] = dtypes.as_dtype(target)
        if isinstance(target, Symbol) and target.kind != "dtype":
            changes["device"] = None
    elif not call.is_none("target"):
        changes["device"] = devices.place_of(call, target)
        written = call.event.given.get("target")
        if (
            isinstance(target, Symbol)
            and target.kind is None
            and not _DEVICE_WORDS.search(f"{target.name} {written.text if written else ''}")
        ):
            changes["dtype"] = None  # it may be a tensor or a dtype
            if target.reason is not Reason.OPTION:
                changes["device"] = None
    if not call.is_none("device"):
        changes["device"] = devices.place_of(call, call["device"])
    if not call.is_none("dtype"):
        changes["dtype"] = dtypes.as_dtype(call["dtype"])
    if call.event.passed and call.event.passed.open:
        changes = {"device": None, "dtype": None}
    return changes


def converted(call: Call, changes: Changes) -> Tensor:
    """The result of a move or cast. Where nothing changes, torch returns the tensor itself."""
    source = tensor(call)
    call.event.inputs = (source,)
    dtype = changes.get("dtype", source.dtype)
    result = derive(call, source.shape, dtype if isinstance(dtype, str) else None)
    place = changes.get("device", source.device)
    result.device, result.order = place if isinstance(place, Place) else None, layout.copied(source)
    if "device" in changes:
        call.event.args[DESTINATION] = Device(result.device)
    differs = any(
        None not in (new, old := getattr(source, fact)) and new != old
        for fact, new in changes.items()
    )
    if not differs and result.requires_grad != source.requires_grad:
        result.requires_grad = result.is_leaf = None
    elif not differs and source.is_leaf is not False and source.requires_grad is not False:
        result.is_leaf = None
    return result


def _setting(**changes: Place | str | None) -> Transfer:
    return lambda call: converted(call, changes)


@tensor_row("Tensor.type_as", "input:tensor, other")
def _type_as(call: Call) -> Value:
    like = presumed(call["other"]) or call.tensor()
    return converted(call, {"device": like.device, "dtype": like.dtype})


def changes_of_type(call: Call) -> Changes:
    """What the argument of `type` asks for. `torch.FloatTensor` and its kin name a device too."""
    wanted = call["dtype"]
    name = wanted.name if isinstance(wanted, Api) else as_text(wanted)
    if name in LEGACY_TYPES:
        dtype, place = LEGACY_TYPES[name]
        return {"device": place, "dtype": dtype}
    named = dtypes.as_dtype(wanted)
    return (
        {"dtype": named} if named or kind_of(wanted) == "dtype" else {"device": None, "dtype": None}
    )


@tensor_row("Tensor.type", "input:tensor, dtype=None")
def _type(call: Call) -> Value:
    return call.unknown("str") if call.is_none("dtype") else converted(call, changes_of_type(call))


@tensor_row("Tensor.numpy", "input:tensor, *, force=False")
def _numpy(call: Call) -> Value:
    source = tensor(call)
    return Array(source.shape, source.dtype, negative_strides=False, origin=call.event)


tensor_row("Tensor.to", f"input:tensor, {TO}")(
    lambda call: converted(call, requested_changes(call))
)
tensor_row("Tensor.cuda", "input:tensor")(_setting(device=Place.GPU))
tensor_row("Tensor.cpu", "input:tensor")(_setting(device=Place.CPU))
tensor_row("Tensor.pin_memory", "input:tensor")(_setting(device=Place.CPU))
for _name, _dtype in CASTS.items():
    tensor_row(f"Tensor.{_name}", "input:tensor")(_setting(dtype=_dtype))
