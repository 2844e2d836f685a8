"""Make the result of a tensor operation, or change a tensor in place."""

from dataclasses import replace

from torchlint.domain.events import Event
from torchlint.domain.library import Call
from torchlint.domain.shapes import UNKNOWN_SHAPE, Shape
from torchlint.domain.tensors import (
    Array,
    Place,
    Tensor,
    current,
    is_floating,
    is_integral,
    presumed,
)
from torchlint.domain.values import FALSE, Items, Value, as_text, kind_of
from torchlint.libraries.pytorch.placement import ASIDE
from torchlint.libraries.pytorch.saved import saved_by, saved_in_place

# A slot of `Store.ambient`. Where autocast is surely on it holds the type of device and the lower
# dtype, as in "cuda float16", and else whether it may be on.
AUTOCAST = "<autocast>"
IN_PLACE_ON_LEAF = "in place on a leaf"

RUNS_IN_LOW_PRECISION = frozenset("linear conv1d conv2d conv3d matmul mm bmm baddbmm".split())
IGNORED_BY_AUTOCAST = frozenset(
    """add sub rsub mul div neg abs masked_fill relu gelu silu tanh sigmoid dropout clone contiguous
    to float half bfloat16 type_as cpu cuda embedding""".split()
)


def needs_grad(value: Value) -> bool | None:
    if like := presumed(value):
        return like.requires_grad
    return False if isinstance(value, Array) or kind_of(value) else None


def under_autocast(call: Call) -> bool:
    return call.store.ambient.slots.get(AUTOCAST, FALSE) != FALSE


def low_precision(call: Call, place: Place | None = Place.GPU) -> str | None:
    """The dtype of autocast, where that is surely on for a device."""
    kind, _, dtype = (as_text(call.store.ambient.slots.get(AUTOCAST, FALSE)) or "").partition(" ")
    return dtype if {"cuda": Place.GPU, "cpu": Place.CPU}.get(kind, kind) is place else None


def _autocast_dtype(call: Call, dtype: str | None, place: Place | None) -> str | None:
    name = call.event.name
    if dtype == "float64" or not is_floating(dtype) or not under_autocast(call):
        return dtype
    if name in RUNS_IN_LOW_PRECISION:
        return low_precision(call, place)
    return dtype if name in IGNORED_BY_AUTOCAST else None


def _records(call: Call) -> bool | None:
    """Whether autograd records this operation."""
    enabled, needs = call.event.grad_enabled, {needs_grad(each) for each in call.event.inputs}
    if enabled is False or needs <= {False}:
        return False
    return True if enabled and True in needs else None


def _common_device(event: Event) -> Place | None:
    data = [each for each in event.inputs if not isinstance(each, Array) and not kind_of(each)]
    if isinstance(aside := event.args.get(ASIDE), Items):
        data = [each for each in data if each not in aside.values] or data
    places = {like.device if (like := presumed(each)) else None for each in data}
    for place in (Place.GPU, Place.MODULE):
        if place in places:
            return place
    return Place.CPU if places == {Place.CPU} else None


def derive(
    call: Call,
    shape: Shape = UNKNOWN_SHAPE,
    dtype: str | None = None,
    *,
    order: tuple[int, ...] | None = None,
    view_of: Tensor | None = None,
    differentiable: bool = True,
) -> Tensor:
    """A tensor computed from the event's inputs: their device, and their place in the graph."""
    event = call.event
    if view_of and any(each is view_of for each in event.inputs):
        event.inputs = (view_of,)  # the others only give it a shape
    requires_grad = _records(call) if differentiable and not is_integral(dtype) else False
    if view_of and differentiable and event.grad_enabled is False and view_of.requires_grad:
        requires_grad = None  # such a view says that it does, and has no graph
    place = view_of.device if view_of else _common_device(event)
    result = call.tensor(
        shape=shape,
        dtype=dtype if view_of else _autocast_dtype(call, dtype, place),
        device=place,
        requires_grad=requires_grad,
        is_leaf=None if requires_grad is None else not requires_grad,
        order=order,
        base=view_of and (view_of.base or view_of),
    )
    if requires_grad is not False:
        event.saves += saved_by(event, result, autocast=under_autocast(call))
    return result


def mutate(call: Call, target: Tensor, **facts: object) -> Tensor:
    """Write into `target`. `facts` are those that change, such as the shape."""
    event = call.event
    event.mutates = target
    whole = current(target.base or target)
    # What `.data` or `detach` gave has a graph of its own, once a write to it has been recorded.
    is_apart = bool(target.origin and target.origin.mutates and target.origin.grad_enabled)
    is_leaf = target.is_leaf or (
        isinstance(whole, Tensor) and whole.is_leaf and whole.requires_grad and not is_apart
    )
    if event.grad_enabled and target.requires_grad and is_leaf:
        call.fail(IN_PLACE_ON_LEAF)
    if event.grad_enabled is False and target.requires_grad is not False:
        return call.store.update(target, **facts) if facts else target  # its graph stays
    records = False if is_integral(target.dtype) else _records(call)
    if target.requires_grad is not True and records is not False:
        facts |= {"requires_grad": records, "is_leaf": records and False}
        if target.base and isinstance(whole, Tensor) and whole.requires_grad is False:
            # The graph may reach it now.
            call.store.update(whole, requires_grad=None, is_leaf=None, origin=None, merged=())
    if target.is_parameter or target.stands_for_each:
        return call.store.update(target, **facts) if facts else target
    changed = call.store.update(target, origin=event, **facts)
    if changed.merged:
        changed = call.store.update(replace(changed, merged=()))
    event.saves = saved_in_place(event, target, changed)
    return changed
