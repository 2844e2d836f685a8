"""How to write the device that a fix moves something to."""

from torchlint.domain.events import Event, Region
from torchlint.domain.tensors import Device, Place
from torchlint.domain.values import NONE, Symbol, as_text
from torchlint.facts.control import always_with, calls_around
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.devices import is_device
from torchlint.rules.devices.mismatches import MODULE_MOVES, TENSOR_MOVES
from torchlint.syntax import ir


def first_name(node: ir.Node | None) -> str | None:
    """`args` in `args.device`. Anything but a dotted name has none."""
    while isinstance(node, ir.Attribute):
        node = node.value
    return node.name if isinstance(node, ir.Name) else None


def _function_of(event: Event) -> Region | None:
    return next(iter(calls_around(event)), None)


def _is_local(name: str, region: Region | None) -> bool:
    if region is None or region.function is None:
        return False
    body = region.function.node.body
    targets = (
        target
        for each in ir.walk(*body)
        for target in getattr(each, "targets", [getattr(each, "target", None)])
        if target
    )
    return name in region.parameters or any(
        isinstance(each, ir.Name) and each.name == name for each in ir.walk(*targets)
    )


def _is_visible(trace: Trace, name: str, move: Event, site: Event) -> bool:
    """Whether a name that `move` used means the same at `site`, and is bound by then."""
    theirs, ours = _function_of(move), _function_of(site)
    is_shared = theirs is ours or not (_is_local(name, theirs) or _is_local(name, ours))
    if move.node.source is not site.node.source or not is_shared:
        return False
    is_nested = theirs and theirs.function and theirs.function.scope.parent
    if is_nested and theirs is not ours:
        return False
    if move.index < site.index or (ours and name in ours.parameters):
        return True
    bindings = trace.assignments_to(name)
    return bool(bindings) and all(each.index < site.index for each in bindings)


def _names_a_gpu(move: Event) -> bool:
    device = move.args.get("device" if "device" in move.given else "target")
    if isinstance(device, Symbol):
        return is_device(device)
    return (
        device.place is Place.GPU
        if isinstance(device, Device)
        else as_text(device or NONE) == "cuda"
    )


def chosen_device(trace: Trace, site: Event) -> str | None:
    """The one device that the code moves things to, if it can be named at `site`."""
    spellings = set()
    for move in filter(_names_a_gpu, trace.find(*TENSOR_MOVES, *MODULE_MOVES)):
        node = move.given.get("device") or move.given.get("target")
        name = first_name(node)
        if node and name and always_with(site, move) and _is_visible(trace, name, move, site):
            spellings.add(node.text)
    return spellings.pop() if len(spellings) == 1 else None


def device_of(node: ir.Node | None) -> str | None:
    """The device of a tensor that has a name."""
    return f"{node.text}.device" if node and first_name(node) else None
