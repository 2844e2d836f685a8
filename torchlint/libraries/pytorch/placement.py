"""Whether the operands of an operation are on devices that CUDA lets it mix."""

from collections.abc import Sequence
from dataclasses import replace

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.library import Call
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Device, Place, Tensor, current, presumed
from torchlint.domain.values import (
    Const,
    Guard,
    Items,
    Predicate,
    Symbol,
    Value,
    items_of,
    kind_of,
    number_kind,
)
from torchlint.libraries.stdlib.containers import is_slice

# Facts: `left_behind` and `moved`, two tensors; `is_written`, if the first is the one that changes.
DEVICE_MISMATCH = "device mismatch"
NEEDS_CPU = "needs the CPU"  # the fault's parameter holds a tensor on the GPU
WRONG_GENERATOR = "generator of another device"  # facts: its `place`, and the one that is `wanted`
DESTINATION = "destination"  # the key of `Event.args` for where a tensor is moved to
GENERATOR = "torch.Generator"

ON_DEVICE = (Place.GPU, Place.MODULE)
# CUDA wants all operands on one device. These operations alone take a CPU tensor without
# dimensions for a number, except as one of the parameters that are named.
_TAKES_NUMBERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        """add sub mul div floor_divide remainder fmod pow maximum minimum fmax fmin max min hypot
        atan2 xlogy copysign eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor where isclose
        bitwise_left_shift bitwise_right_shift allclose dist kl_div poisson_nll_loss vecdot
        hinge_embedding_loss pairwise_distance gaussian_nll_loss log_prob rsample kl_divergence
        backward grad __call__""".split(),
        (),
    ),
    **dict.fromkeys(("logical_and", "logical_or", "logical_xor"), ("input",)),
    **dict.fromkeys(("soft_margin_loss", "multilabel_soft_margin_loss"), ("input",)),
    "binary_cross_entropy_with_logits": ("target",),
    "masked_fill": ("input", "mask"),
    "lerp": ("input", "end"),
    "addcmul": ("input", "tensor1"),
}
# These expand such a tensor to the shape of the others, so it passes only beside its like.
_EXPANDS_NUMBERS = frozenset(
    {"l1_loss", "margin_ranking_loss", "triplet_margin_loss", "einsum", "kron"}
    | {"triplet_margin_with_distance_loss"}
)
_COPIES_OPERANDS = ("pad_sequence",)
_SAMPLES = ("input", "target")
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
_OF_WHOLE_NUMBERS = ("operator.floordiv", "operator.mod")  # where no operand is a likely tensor
EXPORTING = ("torch.jit.is_tracing", "torch.onnx.is_in_onnx_export")
_MAX_STEPS = 40
# The key of `Event.args` for inputs, such as sizes, whose device is not that of the result.
ASIDE = "<aside>"


def asks_for_device(guard: Guard) -> bool:
    """Whether the code looks at the device before it goes this way."""
    for test, held in guard.items():
        operands = test.operands if isinstance(test, Predicate) else ()
        if any(Const(each) in operands for each in ("cpu",) + ("cuda",) * (not held)):
            return True
        if any(getattr(each, "kind", None) == "device" for each in guards.subjects(test)):
            return True
        made = test.origin if isinstance(test, Symbol) else None
        compared = (*operands, *(made.args.values() if made and made.name in ("eq", "ne") else ()))
        if any(isinstance(each, Device) for each in compared):
            return True
        if held and made and made.op in EXPORTING:  # that is done on the CPU
            return True
    return False


def is_on_cpu(tensor: Tensor) -> bool:
    """One of several tensors may have been moved since they were joined."""
    return tensor.device is Place.CPU and all(
        isinstance(now := current(each), Tensor) and now.device is Place.CPU
        for each in members(tensor)
    )


def _gives_dimensions(event: Event) -> bool:
    index = event.args.get("index")
    if event.name == "__getitem__" and isinstance(index, Items):
        return is_slice(index) or any(map(is_slice, index.values))
    return event.name.rstrip("_") in _MAKES_DIMENSIONS or bool(
        "data" in event.args and items_of(event["data"])
    )


def has_dimensions(tensor: Tensor) -> bool:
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
    if event.op in _OF_WHOLE_NUMBERS:
        return False
    chooses = DESTINATION in event.args or "device" in event.given
    is_torch = event.op.startswith(("torch.", "operator.", "einops."))
    return is_torch and not (chooses or event.fault or event.name in _LEAVES_DEVICE)


def _inherited_place(value: Value, guesses: list[Event]) -> Place | None:
    """Where the tensors are that it was computed from, by steps whose results are not known.

    `guesses` gets the unknown calls on the way, which are taken for modules.
    """
    pending = [value]
    for each in pending:
        like = presumed(each)
        if like and (like.device or like.is_parameter):
            if like.device in ON_DEVICE:
                return like.device
        elif isinstance(each, Tensor) or (isinstance(each, Symbol) and each.kind is None):
            made = each.origin
            if made and _keeps_device(made) and len(pending) < _MAX_STEPS:
                aside = getattr(made.args.get(ASIDE), "values", ())
                pending += (one for one in made.inputs if one not in aside)
                guesses += [made] * (made.op == UNKNOWN_CALL)
    return None


def may_be_on_a_device(value: Value) -> bool:
    """Whether any of what it may be computed from is there, or a module that unseen code got."""
    pending = [value]
    for each in pending:
        like = presumed(each)
        if like and like.device:
            if like.device in ON_DEVICE:
                return True
        elif len(pending) < _MAX_STEPS and not kind_of(each):
            made = getattr(each, "origin", None)
            pending += (one for one in members(each) if one is not each)
            if made and (made.op == UNKNOWN_CALL or _keeps_device(made)):
                pending += made.inputs
                pending += (current(one) for one in made.reached if type(one) is Tensor)
    return False


def _is_given_as(event: Event, tensor: Tensor, parameters: Sequence[str]) -> bool:
    given = (getattr(event.args.get(each), "identity", None) for each in parameters)
    return any(each is tensor.identity for each in given)


def _may_be_number(event: Event, tensor: Tensor, operands: Sequence[Tensor]) -> bool:
    """Whether a CPU tensor may be one without dimensions, in a place where CUDA takes that."""
    if has_dimensions(tensor) or (event.name == "__call__" and tensor.is_parameter):
        return False
    is_sample = event.op.startswith("torch.nn.") and _is_given_as(event, tensor, _SAMPLES)
    if is_sample and tensor.shape.open:  # a loss is given batches
        return False
    if event.name in _EXPANDS_NUMBERS:
        return not any(map(has_dimensions, operands))
    if event.name == "binary_cross_entropy":  # likewise, for its weight alone
        return not is_sample and not any(map(has_dimensions, operands))
    if "scaled" in event.given:  # an old form, with a factor among the operands
        return True
    if event.name == "clamp":  # where one bound is a number, the other is read as one too
        return any(map(number_kind, event.args.values())) and tensor is not event.receiver
    refused = _TAKES_NUMBERS.get(event.name)
    return refused is not None and not _is_given_as(event, tensor, refused)


def check_devices(call: Call, operands: Sequence[Tensor], written: Value | None = None) -> None:
    """`written` is the operand that the result goes into, which is never taken for a number."""
    event = call.event
    on_cpu = [each for each in operands if each.device is Place.CPU]
    if not on_cpu or len(on_cpu) == len(operands) or event.name in _COPIES_OPERANDS:
        return
    for left in filter(is_on_cpu, on_cpu):
        if left is not written and _may_be_number(event, left, operands):
            continue
        for each in operands:
            # Beside a lone number, what is not known may be a Python number too.
            guesses: list[Event] = []
            place = each.device if left.shape.rank == 0 else _inherited_place(each, guesses)
            if place in ON_DEVICE:
                for guess in guesses[:1]:
                    call.assume(
                        Assumption.ROLE_BY_USE, getattr(guess.node, "callee", guess.node).text
                    )
                if asks_for_device(event.guard):
                    call.assume(Assumption.OFF_THE_GPU_PATH)
                moved, is_written = replace(each, device=place), left is written
                call.fail_on_gpu(
                    DEVICE_MISMATCH, left_behind=left, moved=moved, is_written=is_written
                )


def require_cpu(call: Call, parameter: str) -> None:
    if (given := presumed(call[parameter])) and given.device is Place.GPU:
        call.fail_on_gpu(NEEDS_CPU, parameter)


def check_generator(call: Call, wanted: Place | None) -> None:
    """A generator draws numbers on its own device only."""
    generator = call.get("generator")
    if isinstance(generator, Instance) and generator.is_a(GENERATOR):
        device = generator.slots.get("device")
        if isinstance(device, Device) and {device.place, wanted} == {Place.CPU, Place.GPU}:
            call.fail_on_gpu(WRONG_GENERATOR, "generator", place=device.place, wanted=wanted)
