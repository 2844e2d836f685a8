"""Moving a tensor to another device or dtype."""

from functools import lru_cache

from torchlint.domain.library import Call, Transfer
from torchlint.domain.tensors import Array, Device, Place, Tensor, presumed
from torchlint.domain.values import NONE, Api, Reason, Symbol, Value, as_text, kind_of
from torchlint.libraries.pytorch import devices, dtypes, layout
from torchlint.libraries.pytorch.legacy import LEGACY_TYPES
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.placement import DESTINATION, require_cpu
from torchlint.libraries.pytorch.results import derive
from torchlint.syntax import ir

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
Changes = dict[str, Place | str | None]  # the new `device` and `dtype`, if they are set


@lru_cache(maxsize=64)
def _keywords_given(function: ir.Function, name: str) -> set[str | None]:
    """The keywords under which a function passes one of its variables on."""
    arguments = (each for each in ir.walk(*function.body) if isinstance(each, ir.Argument))
    return {e.keyword for e in arguments if isinstance(e.value, ir.Name) and e.value.name == name}


def _names_device(call: Call, target: Value) -> bool:
    """An unknown argument of `to` may be a dtype or a tensor, unless its use shows otherwise."""
    event, written = call.event, call.event.given.get("target")
    if devices.is_device(target) or not call.is_none("dtype"):
        return True
    if not isinstance(target, Symbol) or target.kind:
        return False
    if isinstance(written, ir.Attribute) and written.name in ("device", "dtype"):
        return written.name == "device"
    function = next((each.function for each in event.region.outward() if each.function), None)
    if function and isinstance(written, ir.Name):
        keywords = _keywords_given(function.node, written.name)
        if keywords & {"device", "map_location", "dtype"}:
            return "dtype" not in keywords
    # Modules and the parts of a batch are moved far more often than they are cast.
    source = getattr(call.receiver, "identity", None)
    is_batch = isinstance(source, Symbol) and source.reason is Reason.ELEMENT
    is_moved = is_batch or event.op != "torch.Tensor.to" or "non_blocking" in event.given
    return is_moved and target.reason in (Reason.PARAMETER, Reason.UNBOUND)


def requested_changes(call: Call) -> Changes:
    """What the arguments of `to` ask for."""
    changes: Changes = {}
    target = call.event.args.get("tensor", call["target"])
    if like := presumed(target):
        changes = {"device": like.device, "dtype": like.dtype}
    elif dtypes.as_dtype(target) or kind_of(target) == "dtype":
        changes["dtype"] = dtypes.as_dtype(target)
    elif target != NONE and _names_device(call, target):
        changes["device"] = devices.place_of(call, target)
    elif target != NONE:
        changes = {"device": None, "dtype": None}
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
    if not differs:
        call.store.may_be_one(source, result)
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


@tensor_row("Tensor.pin_memory", "input:tensor")
def _pin_memory(call: Call) -> Value:
    require_cpu(call, "input")
    return converted(call, {"device": Place.CPU})


tensor_row("Tensor.to", f"input:tensor, {TO}")(
    lambda call: converted(call, requested_changes(call))
)
tensor_row("Tensor.cuda", "input:tensor")(_setting(device=Place.GPU))
tensor_row("Tensor.cpu", "input:tensor")(_setting(device=Place.CPU))
for _name, _dtype in CASTS.items():
    tensor_row(f"Tensor.{_name}", "input:tensor")(_setting(dtype=_dtype))
