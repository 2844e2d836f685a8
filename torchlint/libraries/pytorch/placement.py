"""Whether the operands of an operation are on devices that CUDA lets it mix."""

import re
from collections.abc import Sequence
from dataclasses import replace

from torchlint.domain import guards
from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.library import Call
from torchlint.domain.tensors import Place, Tensor, current, presumed
from torchlint.domain.values import Const, Guard, Items, Predicate, Symbol, Value
from torchlint.libraries.stdlib.containers import is_slice

DEVICE_MISMATCH = "device mismatch"  # facts: `left_behind` and `moved`, two tensors
DESTINATION = "destination"  # the key of `Event.args` for where a tensor is moved to

_ON_DEVICE = (Place.GPU, Place.MODULE)
_NEEDS_DIMENSIONS = frozenset(
    {"cat", "stack", "matmul", "mm", "bmm", "spmm", "einsum", "gather", "scatter", "index_select"}
)
_RUNS_MODULE = ("__call__", "generate")
_MAKES_DIMENSIONS = frozenset({
    "zeros", "ones", "empty", "rand", "randn", "randint", "full", "from_numpy", "unsqueeze",
    "Tensor", "cat", "stack", "triu", "tril", "flatten",
})  # fmt: skip
_KEEPS_DIMENSIONS = frozenset({
    "add", "sub", "mul", "div", "pow", "neg", "exp", "log", "sqrt", "sin", "cos", "abs", "clamp",
    "eq", "ne", "lt", "le", "gt", "ge", "bitwise_not", "masked_fill", "clone", "detach", "data",
    "float", "long", "bool", "to", "type", "cpu", "Variable", "uniform", "normal", "fill", "zero",
    "view", "reshape", "expand", "repeat", "transpose", "permute", "t", "contiguous",
})  # fmt: skip
_LEAVES_DEVICE = frozenset({"numpy", "tolist", "item", "size", "shape", "load"})
_MEANS_GPU = re.compile("cuda|gpu", re.IGNORECASE)
_EXPORTING = re.compile("is_tracing|is_in_onnx_export")
_MAX_STEPS = 40


def asks_for_device(guard: Guard) -> bool:
    """Whether the code looks at the device before it goes this way. A name only ever excuses."""
    for test, held in guard.items():
        operands = test.operands if isinstance(test, Predicate) else ()
        if any(Const(each) in operands for each in ("cpu",) + ("cuda",) * (not held)):
            return True
        if any(getattr(each, "kind", None) == "device" for each in guards.subjects(test)):
            return True
        made = test.origin if isinstance(test, Symbol) else None
        if held and made and _EXPORTING.search(made.node.text):  # models are exported on the CPU
            return True
        if isinstance(test, Symbol) and _MEANS_GPU.search(test.name):
            is_negative = test.name.startswith(("no", "disable"))
            if held is is_negative:
                return True
    return False


def _is_on_cpu(tensor: Tensor) -> bool:
    """One of several tensors may have been moved since they were joined."""
    return tensor.device is Place.CPU and all(
        isinstance(now := current(each), Tensor) and now.device is Place.CPU
        for each in members(tensor)
    )


def _gives_dimensions(event: Event) -> bool:
    index = event.args.get("index")
    if event.name == "__getitem__" and isinstance(index, Items):
        return is_slice(index) or any(map(is_slice, index.values))
    return event.name.rstrip("_") in _MAKES_DIMENSIONS


def _has_dimensions(tensor: Tensor) -> bool:
    """Where the rank is not known, how the tensor was made may still tell."""
    pending = [tensor]
    for each in pending:
        made = each.origin if each.shape.open else None
        if each.shape.dims or (made and _gives_dimensions(made)):
            return True
        if made and made.name.rstrip("_") in _KEEPS_DIMENSIONS and len(pending) < _MAX_STEPS:
            pending += (one for one in made.inputs if isinstance(one, Tensor))
    return False


def _keeps_device(event: Event) -> bool:
    if event.op == UNKNOWN_CALL:  # most likely a module
        return isinstance(event["callee"], Symbol)
    chooses = DESTINATION in event.args or "device" in event.given
    is_torch = event.op.startswith(("torch.", "operator.", "einops."))
    return is_torch and not (chooses or event.fault or event.name in _LEAVES_DEVICE)


def _inherited_place(value: Value) -> Place | None:
    """Where the tensors are that it was computed from, by steps whose results are not known."""
    pending = [value]
    for each in pending:
        like = presumed(each)
        if like and (like.device or like.is_parameter):
            if like.device in _ON_DEVICE:
                return like.device
        elif isinstance(each, Tensor) or (isinstance(each, Symbol) and each.kind is None):
            made = each.origin
            if made and _keeps_device(made) and len(pending) < _MAX_STEPS:
                pending += made.inputs
    return None


def check_devices(call: Call, operands: Sequence[Tensor]) -> None:
    """Arithmetic accepts a 0-dim CPU tensor, so there one of unknown rank may be right."""
    event = call.event
    is_strict = event.op.startswith("torch.nn.functional.") or event.name in _NEEDS_DIMENSIONS
    on_cpu = [each for each in operands if each.device is Place.CPU]
    on_cpu = [each for each in on_cpu if each.shape.rank != 0 or event.name == "stack"]
    if not on_cpu or len(on_cpu) == len(operands):
        return
    is_strict |= event.name in _RUNS_MODULE and on_cpu[0].is_parameter
    left = next((e for e in on_cpu if _is_on_cpu(e) and (is_strict or _has_dimensions(e))), None)
    for each in operands if left else ():
        if place := _inherited_place(each):
            event.speculative |= asks_for_device(event.guard)
            call.fail_on_gpu(DEVICE_MISMATCH, left_behind=left, moved=replace(each, device=place))
