"""Devices, and whether the machine has one."""

from torchlint.domain.assumptions import Assumption
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Host, Row, Transfer
from torchlint.domain.objects import Function
from torchlint.domain.tensors import Device, Place, presumed
from torchlint.domain.values import NONE, Const, Items, Reason, Symbol, Value, as_text, kind_of
from torchlint.libraries.pytorch.dtypes import DEFAULT_DTYPE, as_dtype, is_set_by_importers
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.placement import GENERATOR

SET_DEVICE = "torch.cuda.set_device"
_SETTER = "set_default_device"
_DEFAULT_DEVICE = "<default device>"  # a slot of `Store.ambient`, once the program sets it
_OUTER_DEVICES = "<outer devices>"  # another, for those that `with` blocks will restore
_USED_AS_DEVICE, _PICKED = "<used as a device>", "<picked>"  # slots of an unknown value
_DEVICE_KINDS = ("device", "str", "int")
_CPU = Device(Place.CPU, "cpu")


def _note_device(value: Symbol) -> Symbol:
    """Its use or its annotation has shown an unknown value to be a device."""
    value.slots[_USED_AS_DEVICE] = NONE
    return value


def is_device(value: Value) -> bool:
    """Whether it names a device, where a dtype or a tensor could stand as well."""
    if not isinstance(value, Symbol):
        return isinstance(value, Device) or kind_of(value) in _DEVICE_KINDS
    if value.kind or presumed(value):
        return value.kind in _DEVICE_KINDS
    if value.merged:
        return any(map(is_device, members(value)))
    is_option = value.reason is Reason.OPTION and not as_dtype(value.default or NONE)
    return is_option or _USED_AS_DEVICE in value.slots or is_device(value.default or NONE)


def _chosen_place(call: Call, device: Symbol) -> Place | None:
    """The one place where a device that is not known is taken for a GPU: somebody picks it."""
    is_argument = device.reason is Reason.PARAMETER and device.name  # else `**kwargs` may omit it
    if is_argument and device.default == Const("cpu"):
        return None
    is_option = device.reason in (Reason.OPTION, Reason.UNBOUND) or _PICKED in device.slots
    is_picked = is_argument or is_option or device.kind in ("str", "int")
    if not is_picked or not call.store.trusts(Assumption.CHOSEN_DEVICE):
        return None
    event = call.event
    written = (node for name, node in event.given.items() if event.args.get(name) is device)
    call.assume(Assumption.CHOSEN_DEVICE, getattr(next(written, None), "text", device.name))
    return Place.GPU


def place_of(call: Call, device: Value) -> Place | None:
    """Where an argument points that can only be a device."""
    if isinstance(device, Device):
        return device.place
    if text := as_text(device):
        return {"cpu": Place.CPU, "meta": None}.get(text.partition(":")[0], Place.GPU)
    if isinstance(device, Symbol):
        _note_device(device)
        if device.merged:
            places = {place_of(call, each) for each in members(device)}
            return places.pop() if len(places) == 1 else None
        return _chosen_place(call, device)
    return Place.GPU if kind_of(device) == "int" else None


def factory_place(call: Call) -> Place | None:
    """Where `torch.zeros` and its kin put a tensor unless they are told."""
    usual = Device(None) if is_set_by_importers(call, _SETTER) else _CPU
    return place_of(call, call.store.ambient.slots.get(_DEFAULT_DEVICE, usual))


def default_place(call: Call) -> Place | None:
    """Where a tensor is that may or may not follow the default device."""
    return Place.CPU if factory_place(call) is Place.CPU else None


@LIBRARY.row("torch.device", "type, index=None")
def _device(call: Call) -> Value:
    text, name = call.text("type"), call["type"]
    if isinstance(name, Symbol) and name.reason in (Reason.ATTRIBUTE, Reason.ELEMENT):
        name.slots[_PICKED] = NONE  # a setting: a tensor's own device needs no such call
    kind, is_current = text.partition(":")[0] if text else None, text == "cuda"
    return Device(place_of(call, name), kind, is_current=is_current and call.is_none("index"))


@LIBRARY.row("torch.device.__enter__", "self")
def _enter_device(call: Call) -> Value:
    ambient = call.store.ambient
    outer = ambient.slots.get(_DEFAULT_DEVICE, _CPU), ambient.slots.get(_OUTER_DEVICES, NONE)
    call.store.write(ambient, _OUTER_DEVICES, Items(outer))
    call.store.write(ambient, _DEFAULT_DEVICE, call.receiver)
    return call.receiver


@LIBRARY.row("torch.device.__exit__", "self")
def _leave_device(call: Call) -> Value:
    outer = call.store.ambient.slots.get(_OUTER_DEVICES)
    device, rest = outer.values if isinstance(outer, Items) else (Device(None), NONE)
    call.store.write(call.store.ambient, _DEFAULT_DEVICE, device)
    call.store.write(call.store.ambient, _OUTER_DEVICES, rest)
    return NONE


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
    device = _CPU if call.is_none("device") else Device(place_of(call, call["device"]))
    call.store.write(call.store.ambient, _DEFAULT_DEVICE, device)
    return NONE


@LIBRARY.row("torch.get_default_device", "")
def _get_default_device(call: Call) -> Value:
    return Device(factory_place(call))


def _make_generator(call: Call) -> Value:
    call.store.write(call.owner, "device", Device(place_of(call, call["device"])))
    return NONE


@LIBRARY.row("torch.set_default_tensor_type", "t")
def _set_default_type(call: Call) -> Value:
    call.store.write(call.store.ambient, DEFAULT_DTYPE, NONE)
    call.store.write(call.store.ambient, _DEFAULT_DEVICE, Device(None))
    return NONE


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
LIBRARY.add_class(GENERATOR, "device='cpu'", _make_generator)
LIBRARY.add(f"{GENERATOR}.manual_seed", "self, seed", lambda call: call.receiver)
LIBRARY.annotations["torch.device"] = lambda _, symbol: _note_device(symbol)
LIBRARY.fragment_names["device"] = lambda _, node: Symbol(Reason.UNBOUND, "device", name=node.text)
for _name in ("backends.mps", "mps", "xpu"):
    LIBRARY.add(f"torch.{_name}.is_available", "", _machine_fact("bool"))
LIBRARY.add("torch.cuda.device_count", "", _machine_fact("int"))
LIBRARY.add(SET_DEVICE + " torch.accelerator.set_device_index", "device", lambda _: NONE)
LIBRARY.add("torch.cuda.current_device", "", lambda call: call.unknown("int"))
LIBRARY.add(
    "torch.cuda.is_available torch.accelerator.is_available", "", lambda call: call.store.has_gpu
)
for _name in ("is_cuda", "is_cpu", "is_mps"):
    tensor_row(f"Tensor.{_name}", "input:tensor", is_property=True)(lambda c: c.unknown("device"))
tensor_row("Tensor.get_device", "input:tensor")(lambda call: call.unknown("device"))
LIBRARY.add("?.is_cuda", "self", lambda call: call.unknown("device"), is_property=True)
LIBRARY.add("torch.accelerator.current_accelerator", "", lambda _: Device(Place.GPU))


def _forget_default_device(host: Host, function: Function, _: list[Value]) -> None:
    """Whoever calls a function may first have run the part of its file that sets one."""
    ambient = host.store.ambient
    if _SETTER in function.scope.module.mentions and _SETTER not in function.node.mentions:
        host.store.write(ambient, _DEFAULT_DEVICE, ambient.slots.get(_DEFAULT_DEVICE, Device(None)))


LIBRARY.on_entry.append(_forget_default_device)
LIBRARY.in_unknown_context.update({_DEFAULT_DEVICE: Device(None), DEFAULT_DTYPE: NONE})
