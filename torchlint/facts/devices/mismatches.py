"""Each operation that mixes devices, traced back to what stayed on the CPU, and why it did."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from torchlint.domain import guards
from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event, Region
from torchlint.domain.join import members
from torchlint.domain.objects import Bound, Instance
from torchlint.domain.tensors import Place, Tensor, presumed
from torchlint.domain.values import Cell, Const, Container, Items, Reason, Symbol, Value
from torchlint.facts.absence import called_name
from torchlint.facts.control import calls_around
from torchlint.facts.devices.moves import (
    MODULE_MOVES,
    TENSOR_MOVES,
    has_dropped_move,
    is_on_gpu_path,
    is_way_for_cpu,
)
from torchlint.facts.order import during
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.data import COLLATE
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR
from torchlint.libraries.pytorch.nn.module import BUFFERS, MODULE_CALL, is_module
from torchlint.libraries.pytorch.placement import DEVICE_MISMATCH
from torchlint.libraries.pytorch.wrappers import is_parallel
from torchlint.syntax import ir

_FROM_DATA = ("torch.from_numpy", "torch.tensor", "torch.as_tensor", CONSTRUCTOR)


class Cause(Enum):
    TENSOR = auto()  # data that nobody moved
    MODULE = auto()  # a parameter or buffer of a module that nobody moved
    MADE_INSIDE = auto()  # made by a method of a module
    ATTRIBUTE = auto()  # held by a module that does not know of it


@dataclass(frozen=True)
class Mismatch:
    """`history` runs from the tensor that `event` got back to the first one on the CPU."""

    event: Event
    moved: Tensor
    history: tuple[Tensor, ...]
    cause: Cause
    kept: Event | None = None  # the assignment to an attribute of a module

    @property
    def source(self) -> Tensor:
        return self.history[-1]

    @property
    def is_written(self) -> bool:
        """Whether the operation changes the tensor on the CPU, so that no copy of it will do."""
        return bool(self.event.fault and self.event.fault.facts["is_written"])

    @property
    def place(self) -> str:
        return (self.moved.device or Place.GPU).value


def _history(tensor: Tensor) -> tuple[Tensor, ...]:
    found = [tensor]
    while not tensor.is_parameter and tensor not in found[:-1]:
        event = tensor.origin
        earlier = [each for _, each in tensor.merged] if event is None else list(event.inputs)
        on_cpu = [each for each in earlier if isinstance(each, Tensor) and each.device is Place.CPU]
        if not on_cpu or (event and event.op == COLLATE):
            break
        tensor = next((each for each in on_cpu if each.shape.rank != 0), on_cpu[0])
        found.append(tensor)
    return tuple(found)


def module_method(event: Event) -> Region | None:
    """The innermost call of a method of a module that holds an event."""
    methods = (each for each in calls_around(event) if each.receiver and is_module(each.receiver))
    return next(methods, None)


def _is_buffer(assignment: Event) -> bool:
    owner = assignment["owner"]
    names = owner.slots.get(BUFFERS) if isinstance(owner, Cell) else None
    return isinstance(names, Items) and assignment["name"] in names.values


def _holder(trace: Trace, tensor: Tensor, use: Event) -> Event | None:
    """Where a module was given this tensor as an attribute."""
    for each in during(trace.find(ASSIGN), 0, use.index):
        value = each["value"]
        if is_module(each["owner"]) and tensor.identity in map(identity, (value, *members(value))):
            return each
    return None


def _classified(trace: Trace, event: Event, left: Tensor, moved: Tensor) -> Mismatch:
    history = _history(left)
    layer = event.layer
    is_of_layer = layer is not None and any(
        identity(each) is left.identity for each in layer.slots.values()
    )
    if history[-1].is_parameter or (is_of_layer and _is_made_by(left, layer)):
        return Mismatch(event, moved, history, Cause.MODULE)
    for depth, each in enumerate(history, 1):
        kept = _holder(trace, each, event)
        if kept and _is_buffer(kept):
            return Mismatch(event, moved, history[:depth], Cause.MODULE, kept)
        method = kept and module_method(kept)
        if method and method.function and method.function.node.name == "__init__":
            return Mismatch(event, moved, history[:depth], Cause.ATTRIBUTE, kept)
    made = history[-1].origin
    is_inside = made and made.op != COLLATE and made.name != "cpu" and module_method(made)
    return Mismatch(event, moved, history, Cause.MADE_INSIDE if is_inside else Cause.TENSOR)


def _is_made_by(tensor: Tensor, layer: Instance | None) -> bool:
    return tensor.origin is not None and tensor.origin.receiver is layer


def _is_cpu_script(trace: Trace) -> bool:
    """It runs its own modules, and never asks for a GPU."""
    return not trace.find(*TENSOR_MOVES, *MODULE_MOVES) and any(
        isinstance(each.region.entry.node, ir.Module) for each in trace.find(MODULE_CALL)
    )


def _wraps_data(found: Mismatch) -> bool:
    """A method that takes arrays, as a policy's `act` does, is written for a module on the CPU."""
    made = found.source.origin
    if made is None or made.op not in _FROM_DATA:
        return False
    if any(each.function and each.function.node.name == "forward" for each in calls_around(made)):
        return False
    given = (each for each in upstream(found.source) if isinstance(each, Symbol))
    return any(each.reason is Reason.PARAMETER and each.kind is None for each in given)


def _may_have_moved(trace: Trace, found: Mismatch) -> bool:
    """Whether its data was swapped, or the batch that holds it was changed in place."""
    history, taken = {each.identity for each in found.history}, found.source.origin
    batch = taken.receiver if taken and taken.op == "operator.getitem" else None
    if taken and isinstance(taken.result, Container):  # a tokenizer's entries are attributes too
        changes = trace.find("operator.setitem", "dict.update")
        if any(each.receiver is taken.result for each in changes):
            return True
    for each in trace.events[found.event.region.entry.start : found.event.index]:
        subject = each.receiver.receiver if isinstance(each.receiver, Bound) else each.receiver
        if each.op == ASSIGN:
            if each["name"] == Const("data") and identity(subject) in history:
                return True
        elif each.op == "operator.setitem" and isinstance(subject, Items):
            if history.intersection(map(identity, subject.values)):
                return True
        elif identity(subject) is batch and called_name(each) in ("update", "to", "cuda"):
            return True
    return False


def _fails_every_way(trace: Trace, event: Event) -> bool:
    """It is no guess which of several modules gets a tensor, if each of them refuses it."""
    if not is_on_gpu_path(trace, event):
        return False
    calls = trace.find(MODULE_CALL, UNKNOWN_CALL)
    guess = next((e for e in calls if e.speculative and e.index < event.index < e.stop), None)
    ways: list[Event] = []
    for each in calls if guess else ():
        is_alike = guess and each.node is guess.node and each.region is guess.region
        if is_alike and not (ways and each.index < ways[-1].stop):  # a `Sequential` nests them
            ways.append(each)
    if len(ways) < 2 or trace.events[ways[0].index - 1].speculative:
        return False
    refusals = [each for each in trace.find(DEVICE_MISMATCH) if _left(each) is _left(event)]
    return all(
        any(way.index < each.index < way.stop and each.guard == way.guard for each in refusals)
        for way in ways
    )


def _left(event: Event) -> Value | None:
    return identity(event.fault.facts["left_behind"]) if event.fault else None


def _follows_another(trace: Trace, made: Event, use: Event) -> bool:
    """Whether it was made on the device of a tensor that has failed already."""
    written = made.given.get("device")
    failed = during(trace.find(DEVICE_MISMATCH), use.region.start, use.index)
    return bool(failed) and isinstance(written, ir.Attribute) and written.name == "device"


def mismatches(trace: Trace, cause: Cause) -> Iterator[Mismatch]:
    """The first mismatch for each thing that stayed behind."""
    seen = set()
    for event in trace.find(DEVICE_MISMATCH):
        if not event.fault or (event.speculative and not _fails_every_way(trace, event)):
            continue
        if is_way_for_cpu(trace, event):
            continue
        left, moved = event.fault.facts["left_behind"], event.fault.facts["moved"]
        found = _classified(trace, event, left, moved)
        if found.cause is not cause or has_dropped_move(trace, found.history):
            continue
        if moved.device is Place.MODULE and (_is_cpu_script(trace) or _wraps_data(found)):
            continue
        if moved.device is Place.MODULE and _was_sent_to_cpu(left):
            continue  # a module that says so is meant for the CPU
        if cause is Cause.TENSOR and _may_have_moved(trace, found):
            continue
        made = found.source.origin
        if made and _follows_another(trace, made, event):
            continue
        key = made.node if made else event.node, trace.name_of(found.source)
        if key not in seen or cause is Cause.MODULE:  # instances of a class share those places
            seen.add(key)
            yield found


def _was_sent_to_cpu(tensor: Tensor) -> bool:
    """It, or something that it was computed from there."""
    history = upstream(tensor, lambda each: getattr(presumed(each), "device", None) is Place.CPU)
    return any(made.name == "cpu" for made in map(origin, history) if made)


def entrance(trace: Trace, found: Mismatch) -> tuple[Event, ir.Node] | None:
    """The outermost call of a module that is handed the tensor: the repair belongs there."""
    history = {id(each.identity) for each in found.history}
    for call in trace.find(MODULE_CALL):
        if call.passed and call.index <= found.event.index < call.stop:
            passed = (*call.passed.positional, *call.passed.keywords.values())
            for value, node in passed:
                if node and id(identity(value)) in history:
                    return call, node
    return None


def is_scattered_by_default(trace: Trace, call: Event) -> bool:
    """Whether, for other values of the options, the same call goes to a `DataParallel`.

    A wrapper that takes a launcher is no default.
    """
    return any(
        each.node is call.node and is_parallel(each.receiver) and each is not call
        for each in trace.find(MODULE_CALL)
        if each.region is call.region and not each.guard.get(trace.store.has_ranks)
        if guards.follows_defaults(dict(each.guard.items() - each.region.guard.items()))
    )


def written_as(event: Event, tensor: Tensor) -> ir.Node | None:
    """The argument of an event that a tensor was passed as."""
    for name, node in event.given.items():
        value = event.args.get(name)
        if isinstance(value, (Tensor, Symbol)) and identity(value) is tensor.identity:
            return node
    return None


def is_changed_inside(trace: Trace, call: Event, found: Mismatch) -> bool:
    """A module that writes into its input would write into the copy."""
    storages = {each.storage for each in found.history}
    return any(each.mutates and each.mutates.storage in storages for each in trace.inside(call))
