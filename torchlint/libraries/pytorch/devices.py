"""Devices, and whether the machine has one."""

from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Row, Transfer
from torchlint.domain.tensors import Device, Place
from torchlint.domain.values import NONE, Const, Reason, Symbol, Value, as_text, kind_of
from torchlint.libraries.pytorch.dtypes import DEFAULT_DTYPE, as_dtype
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import tensor_row

_DEFAULT_DEVICE = "<default device>"  # a slot of `Store.ambient`, once the program sets it


def may_be_dtype(value: Value) -> bool:
    """A name may keep an unknown from counting as a device. It never makes one count."""
    if not isinstance(value, Symbol) or value.kind in ("device", "str", "int"):
        return False
    return value.kind == "dtype" or "type" in value.name.lower() or value.reason is Reason.MERGE


def place_of(call: Call, device: Value) -> Place | None:
    """A device that the user or the caller picks is taken to be a GPU."""
    if isinstance(device, Device):
        return device.place
    if text := as_text(device):
        return {"cpu": Place.CPU, "meta": None}.get(text.partition(":")[0], Place.GPU)
    if isinstance(device, Symbol):
        if device.merged:
            places = {place_of(call, each) for each in members(device)}
            return places.pop() if len(places) == 1 else None
        may_be_omitted = device.reason is Reason.PARAMETER and not device.name  # in `**kwargs`
        is_unsure = may_be_omitted or device.reason is Reason.FAULT or "cpu" in device.name.lower()
        return None if is_unsure else Place.GPU
    return Place.GPU if kind_of(device) == "int" else None


def default_place(call: Call) -> Place | None:
    chosen = call.store.ambient.slots.get(_DEFAULT_DEVICE)
    return Place.CPU if chosen is None else place_of(call, chosen)


@LIBRARY.row("torch.device", "type, index=None")
def _device(call: Call) -> Value:
    text = call.text("type")
    return Device(place_of(call, call["type"]), text.partition(":")[0] if text else None)


@LIBRARY.row("torch.device.__enter__", "self")
def _enter_device(call: Call) -> Value:
    call.store.write(call.store.ambient, _DEFAULT_DEVICE, Device(None))
    return call.receiver


def _compared(op: str) -> Row:
    def transfer(call: Call) -> Value:
        is_pair = isinstance(call["left"], Device) and not isinstance(call["right"], Const)
        return call.unknown("device") if is_pair else LIBRARY.rows[op].transfer(call)

    return Row(op, "left, right", transfer)


@LIBRARY.row("torch.device.type", "self", is_property=True)
def _device_type(call: Call) -> Value:
    device = call.receiver
    if isinstance(device, Device) and device.type and device.place is Place.CPU:
        return Const(device.type)
    return call.unknown("device")


@tensor_row("Tensor.device", "input:tensor", is_property=True)
def _tensor_device(call: Call) -> Value:
    return Device(tensor(call).device)


@LIBRARY.row("torch.set_default_device", "device")
def _set_default_device(call: Call) -> Value:
    call.store.write(call.store.ambient, _DEFAULT_DEVICE, Device(None))
    return NONE


@LIBRARY.row("torch.set_default_tensor_type", "t")
def _set_default_type(call: Call) -> Value:
    call.store.write(call.store.ambient, DEFAULT_DTYPE, NONE)
    return _set_default_device(call)


@LIBRARY.row("torch.set_default_dtype", "d")
def _set_default_dtype(call: Call) -> Value:
    call.store.write(call.store.ambient, DEFAULT_DTYPE, Const(as_dtype(call["d"])))
    return NONE


def _machine_fact(kind: str) -> Transfer:
    """It depends on the user's machine, and every call gives the same answer."""

    def transfer(call: Call) -> Value:
        fact = Symbol(Reason.OPTION, kind, name=call.event.op)
        return call.store.has_gpu.slots.setdefault(call.event.op, fact)

    return transfer


for _name in ("eq", "ne"):
    LIBRARY.rows[f"torch.device.__{_name}__"] = _compared(f"operator.{_name}")
LIBRARY.add("torch.device.__exit__", "self", lambda _: NONE)
for _name in ("backends.mps", "mps", "xpu"):
    LIBRARY.add(f"torch.{_name}.is_available", "", _machine_fact("bool"))
LIBRARY.add("torch.cuda.device_count", "", _machine_fact("int"))
LIBRARY.add("torch.cuda.current_device", "", lambda call: call.unknown("int"))
LIBRARY.add(
    "torch.cuda.is_available torch.accelerator.is_available", "", lambda call: call.store.has_gpu
)
for _name in ("is_cuda", "is_cpu", "is_mps"):
    tensor_row(f"Tensor.{_name}", "input:tensor", is_property=True)(lambda c: c.unknown("device"))
tensor_row("Tensor.get_device", "input:tensor")(lambda call: call.unknown("device"))
LIBRARY.add("?.is_cuda", "self", lambda call: call.unknown("device"), is_property=True)
