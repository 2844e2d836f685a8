"""Repairs that put a tensor or a module on a device, and how they spell that device."""

from bisect import bisect_left
from collections import defaultdict
from functools import lru_cache
from itertools import chain

from torchlint.domain.events import ASSIGN, Event, Region
from torchlint.domain.join import members
from torchlint.domain.objects import Class, Instance
from torchlint.domain.tensors import Device, Place, Tensor, presumed
from torchlint.domain.values import Cell, Const, Symbol, Value
from torchlint.facts.bindings import binds
from torchlint.facts.caller_inputs import is_like_tensor, may_be_tensor, values_at
from torchlint.facts.callers import is_in_script, is_same_for_all
from torchlint.facts.control import always_with, calls_around
from torchlint.facts.devices.mismatches import Mismatch, written_as
from torchlint.facts.devices.moves import MODULE_MOVES, TENSOR_MOVES
from torchlint.facts.devices.unmoved_modules import first_named
from torchlint.facts.exports import TO_NUMPY, Export
from torchlint.facts.order import during
from torchlint.facts.shapes.layouts import is_written_through
from torchlint.facts.trace import Trace, identity, once
from torchlint.facts.variables import is_builtin
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.readers import is_deleted, needs_tensor, places_of
from torchlint.libraries.pytorch.devices import is_device
from torchlint.libraries.pytorch.doubts import is_confirmed
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR
from torchlint.libraries.pytorch.nn.module import MODULE, STAND_IN, is_module, parameters
from torchlint.libraries.pytorch.placement import DEVICE_MISMATCH, ON_DEVICE
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import Scope, names_in, root_name

# With one of these, a function does not make its tensor on just any device.
_TIED_TO_CPU = frozenset({"generator", "out", "pin_memory"})


def is_always_tensor(trace: Trace, site: Event, node: ir.Node) -> bool:
    return is_same_for_all(trace, site, node) and all(map(is_confirmed, values_at(trace, node)))


def _device_of(trace: Trace, node: ir.Node | None) -> str | None:
    """The device of a tensor that has a name."""
    return (
        f"{node.text}.device" if node and root_name(node) and may_be_tensor(trace, node) else None
    )


def _function_of(event: Event) -> Region | None:
    return next(iter(calls_around(event)), None)


def _means_the_same(trace: Trace, name: ir.Name, move: Event, site: Event) -> bool:
    """Whether a variable that `move` used is the same at `site`, and is bound by then."""
    if not name.source is site.node.source is trace.module.source:
        return False
    names = names_in(trace.module)
    owner = names.scope_at(name).owner(name.name)
    if owner is not names.scope_at(site.node).owner(name.name):
        return False
    if (
        owner
        and len(owner.bindings[name.name]) > 1
        and _is_rebound(trace, owner, name.name, move, site)
    ):
        return False
    first, last = sorted((move.index, site.index))
    return not during(trace.assignments_to(name.name), first, last)


def _is_rebound(trace: Trace, owner: Scope, name: str, move: Event, site: Event) -> bool:
    """By what leaves no assignment between the two: a later pass, a definition, import or `del`."""
    loops = (e for e in ancestors(trace.module, site.node) if isinstance(e, (ir.For, ir.While)))
    if any(binds(each, name) and not each.contains(move.node) for each in loops):
        return True
    return any(move.node.end <= at < site.node.start for at in _namings(owner.node).get(name, ()))


@lru_cache(maxsize=2)
def _namings(code: ir.Node) -> dict[str, list[int]]:
    found = defaultdict(list)
    for each in ir.walk(code):
        for name in _named_by(each):
            found[name].append(each.start)
    return found


def _named_by(node: ir.Node) -> list[str]:
    match node:
        case ir.Function() | ir.Class():
            return [node.name]
        case ir.Alias():
            return [node.rename or node.name]
        case ir.Delete():
            return [each.text for each in ir.walk(node)]
    return []


def _chosen_device(trace: Trace, site: Event) -> str | None:
    """The one device that the code moves things to, if it can be named at `site`."""
    chosen = None
    for text, moves in _moves_to_gpus(trace).items():
        at = bisect_left(moves, site.index, key=lambda each: each[0].index)
        nearest_first = chain(reversed(moves[:at]), moves[at:])
        if any(_can_be_named(trace, written, move, site) for move, written in nearest_first):
            if chosen:
                return None
            chosen = text
    return chosen


@once
def _moves_to_gpus(trace: Trace) -> dict[str, list[tuple[Event, ir.Node]]]:
    """By the text of the device, each with the place where that is written."""
    found = defaultdict(list)
    for move in trace.find(*TENSOR_MOVES, *MODULE_MOVES):
        parameter = "device" if "device" in move.given else "target"
        node, device = move.given.get(parameter), move.args.get(parameter)
        if node and root_name(node) and device and _names_gpu(device):
            found[node.text].append((move, node))
    return found


def _can_be_named(trace: Trace, device: ir.Node, move: Event, site: Event) -> bool:
    """Whether the device of a move can be written in the same way at `site`."""
    if not (name := root_name(device)) or not always_with(site, move):
        return False
    is_set_later = isinstance(device, ir.Attribute) and during(
        trace.assignments_to(device.name), *sorted((move.index, site.index))
    )
    return not is_set_later and _means_the_same(trace, name, move, site)


def _names_gpu(device: Value) -> bool:
    if isinstance(device, Device):
        return device.place is Place.GPU
    return is_device(device) if isinstance(device, Symbol) else device == Const("cuda")


def _moved(trace: Trace, node: ir.Node | None, device: str | None, *, safe: bool) -> Fix | None:
    if node is None or device is None or not may_be_tensor(trace, node):
        return None
    if node.text.endswith(f".to({device})"):  # it has not helped
        return None
    title = f"move `{node.text}`" if root_name(node) else "move it"
    return build.make_fix(f"{title} to `{device}`", build.append(node, f".to({device})"), safe=safe)


def move_beside(trace: Trace, node: ir.Node | None, partner: ir.Node | None) -> Fix | None:
    """Bring an operand to a partner that must stay where it is."""
    return _moved(trace, node, _device_of(trace, partner), safe=False)


def _also_runs_on_cpu(trace: Trace, site: Event) -> bool:
    """Whether the same code works elsewhere with all its tensors there, as for a second model."""
    failed = trace.find(DEVICE_MISMATCH)
    runs = (each for each in trace.at(site.node) if each.op == site.op)
    return any(
        getattr(each.result, "device", None) is Place.CPU
        and not during(failed, each.index, each.stop)
        and always_with(each, site)
        for each in runs
    )


def _is_also_left_behind(trace: Trace, site: Event, partner: ir.Node) -> bool:
    faults = ((each, each.fault) for each in trace.at(site.node) if each.fault)
    return any(
        written_as(each, fault.facts["left_behind"]) is partner
        for each, fault in faults
        if fault.kind == DEVICE_MISMATCH
    )


def move_to_gpu(
    trace: Trace, site: Event, node: ir.Node, partner: ir.Node | None, module: ir.Node | None = None
) -> Fix | None:
    """Move an operand of `site`, which meets a `partner` or the parameters of a `module`."""
    is_alone = is_in_script(trace, site) and not _function_of(site)  # no other file runs it
    if "out" in site.given:
        return None
    if not _also_runs_on_cpu(trace, site) and (device := _chosen_device(trace, site)):
        earlier = during(trace.find(*TENSOR_MOVES, *MODULE_MOVES), 0, site.index)
        is_sure = is_alone and all(always_with(site, each) for each in earlier)
    elif partner and _is_also_left_behind(trace, site, partner):
        return None  # each would be moved to where the other was
    elif partner and (device := _device_of(trace, partner)):
        is_sure = is_always_tensor(trace, site, partner)
    else:
        can_ask = module and root_name(module) and is_builtin(trace.module, node, "next")
        device = f"next({module.text}.parameters()).device" if module and can_ask else None
        is_sure = is_alone and is_same_for_all(trace, site, module)
    return _moved(trace, node, device, safe=is_sure and is_always_tensor(trace, site, node))


def move_when_made(trace: Trace, module: Instance) -> Fix | None:
    named = first_named(trace, module)
    device = _chosen_device(trace, named) if named else None
    if not device or not named or not isinstance(module.node, ir.Call):
        return None
    moves = trace.find(f"{MODULE}.to", f"{MODULE}.cpu")
    is_placed = any(each.receiver is module for each in moves)  # a later move would undo ours
    has_own = any(isinstance(each, Class) and "to" in each.slots for each in module.lineage)
    is_from_factory = named.node.line != module.node.line  # which may have other callers
    if is_placed or has_own or is_from_factory:
        return None
    edits = build.append(module.node, f".to({device})")
    return build.make_fix(f"move it to `{device}`", edits, safe=False)


def _is_used_as_tensor(trace: Trace, region: Region, value: Value) -> bool:
    """Subscripts and loops do not count, since a list has them too."""
    return isinstance(value, Tensor) or any(
        isinstance(each.receiver, Tensor) and each.receiver.identity is value
        for each in trace.inside(region)
        if not each.name.startswith("__") and not isinstance(each.node, ir.Subscript)
        if each.op.startswith("torch.") and not _takes_numbers(each)
    )


def _takes_numbers(event: Event) -> bool:
    return isinstance(event.node, (ir.Binary, ir.AugmentedAssign))


def _tensor_parameter(trace: Trace, region: Region, made: Event) -> str | None:
    """A parameter that is a tensor on the device, in each call in sight."""
    runs = [each for each in trace.regions if each.function is region.function]
    earlier = during(trace.find(ASSIGN), region.start, made.index)
    for name, value in region.parameters.items():
        later = [each["value"] for each in earlier if each["name"] == Const(name)]
        likes = map(presumed, (value, *later))
        is_on_device = all(like and like.device in ON_DEVICE for like in likes)
        given = (each for run in runs for each in members(run.parameters.get(name, value)))
        if (
            is_on_device
            and not (region.function and is_deleted(region.function.node, name))
            and all(map(is_like_tensor, given))
            and _is_used_as_tensor(trace, region, value)
        ):
            return name
    return None


def _own_device(region: Region) -> str | None:
    owner = region.receiver
    is_built = region.function and region.function.node.name != "__init__"
    if not (is_built and isinstance(owner, Cell) and is_module(owner)):
        return None
    has_own = STAND_IN not in owner.slots and any(each.origin for each in parameters(owner))
    return f"next({next(iter(region.parameters))}.parameters()).device" if has_own else None


def make_on_device(trace: Trace, found: Mismatch, made: Event) -> Fix | None:
    """Make a tensor where its partner is, or an input, or else the module's parameters."""
    node, region, use = made.node, _function_of(made), found.event
    if region is None or not isinstance(node, ir.Call) or "device" in made.given:
        return None
    partner = written_as(use, found.moved) if use.node.contains(node) else None
    device = _device_of(trace, partner)
    is_sure = bool(device and partner and is_always_tensor(trace, use, partner))
    if not device:
        name = _tensor_parameter(trace, region, made)
        device = f"{name}.device" if name else _own_device(region)
    if device is None:
        return None
    is_free = _TIED_TO_CPU.isdisjoint(made.given) and all(a.star != "**" for a in node.arguments)
    if "device" in made.args and made.op != CONSTRUCTOR and is_free:  # legacy ones refuse a GPU
        edits = build.add_argument(node, f"device={device}")
    elif found.source.requires_grad or any(
        each.origin and each.origin.mutates and each.origin.dropped for each in found.history
    ):
        return None
    else:
        edits = build.append(node, f".to({device})")
    return build.make_fix(f"make it on `{device}`", edits, safe=is_sure)


def _appended_as(trace: Trace, export: Export) -> ir.Node | None:
    """How the tensor was written where it joined a list that torch has no use for."""
    wanted = export.tensor.identity
    appends = [each for each in trace.find("list.append") if identity(each["value"]) is wanted]
    lists, nodes = [each.receiver for each in appends], {e.given.get("value") for e in appends}
    uses = (each.passed.values() for each in trace.below("torch.", "sum") if each.passed)
    is_used = any(value in lists for given in uses for value in given)
    return nodes.pop() if len(nodes) == 1 and not is_used else None


def copy_to_cpu(trace: Trace, export: Export) -> Fix | None:
    node, event = export.node or _appended_as(trace, export), export.event
    if node is None or not may_be_tensor(trace, node):
        return None
    results = places_of(trace.module, event.node) if node is export.node else []
    if event.op == TO_NUMPY and results and is_written_through(event.node, trace):
        return None  # the write would go to the copy
    stays_tensor = any(needs_tensor(trace.module, each) for each in results)
    suffix = ".cpu()" if export.tensor.requires_grad is False else ".detach().cpu()"
    # NumPy's reductions would call the tensor's own method, which refuses their keywords.
    suffix += ".numpy()" * (node is export.node and event.op != TO_NUMPY and not stays_tensor)
    # In a run on the CPU, some of NumPy's functions give a tensor for a tensor.
    is_sure = event.op == TO_NUMPY and is_always_tensor(trace, event, node)
    return build.make_fix(f"add `{suffix}`", build.append(node, suffix), safe=is_sure)


def use_chosen_device(trace: Trace, call: ir.Call, target: ir.Node) -> Fix | None:
    if not isinstance(target, ir.Name) or not isinstance(call.callee, ir.Attribute):
        return None
    names = names_in(trace.module)
    is_visible = names.scope_at(call).owner(target.name) is names.scope_at(target)
    if call.arguments or not is_visible or target.end > call.start:
        return None
    edits = build.rename_attribute(call.callee, "to"), build.add_argument(call, target.name)
    return build.make_fix(f"use `.to({target.name})`", *edits, safe=False)
