"""Make the result of a tensor operation, or change a tensor in place."""

from collections.abc import Sequence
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
from torchlint.domain.values import FALSE, Cell, Items, Value, as_text, kind_of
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
    context = call.store.ambient.slots
    return AUTOCAST in context and context[AUTOCAST] != FALSE


def low_precision(call: Call, place: Place | None = Place.GPU) -> str | None:
    """The dtype of autocast, where that is surely on for a device."""
    kind, _, dtype = (as_text(call.store.ambient.slots.get(AUTOCAST, FALSE)) or "").partition(" ")
    return dtype if {"cuda": Place.GPU, "cpu": Place.CPU}.get(kind, kind) is place else None


def _autocast_dtype(call: Call, dtype: str | None, place: Place | None) -> str | None:
    name = call.event.name
    if dtype == "float64" or not is_floating(dtype):
        return dtype
    if name in RUNS_IN_LOW_PRECISION:
        return low_precision(call, place)
    return dtype if name in IGNORED_BY_AUTOCAST else None


def _records(call: Call) -> bool | None:
    """Whether autograd records this operation."""
    enabled, may_record = call.event.grad_enabled, False
    for each in call.event.inputs if enabled is not False else ():
        needs = each.requires_grad if type(each) is Tensor else needs_grad(each)
        if needs:
            return enabled
        may_record = may_record or needs is None
    return None if may_record else False


def _common_device(event: Event) -> Place | None:
    data: Sequence[Value] = event.inputs
    if ASIDE in event.args and isinstance(aside := event.args[ASIDE], Items):
        data = [e for e in data if _has_a_device(e) and e not in aside.values] or data
    places = set()
    for each in data:
        if type(each) is Tensor:
            places.add(each.device)
        elif _has_a_device(each):
            places.add(like.device if (like := presumed(each)) else None)
    if len(places) == 1:
        return places.pop()
    return next((each for each in (Place.GPU, Place.MODULE) if each in places), None)


def _has_a_device(value: Value) -> bool:
    return not isinstance(value, Array) and not kind_of(value)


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
    if view_of and view_of in event.inputs:
        event.inputs = (view_of,)  # the others only give it a shape
    requires_grad = _records(call) if differentiable and not is_integral(dtype) else False
    if view_of and differentiable and event.grad_enabled is False and view_of.requires_grad:
        requires_grad = None  # such a view says that it does, and has no graph
    place = view_of.device if view_of else _common_device(event)
    is_cast = under_autocast(call)
    if is_cast and not view_of:
        dtype = _autocast_dtype(call, dtype, place)
    is_leaf = None if requires_grad is None else not requires_grad
    identity, base = call.store.new(Cell()), view_of and (view_of.base or view_of)
    result = Tensor(
        identity, shape, dtype, place, requires_grad, is_leaf, False, order, base, event
    )
    call.store.fresh.append(result)
    if requires_grad is not False:
        event.saves += saved_by(event, result, autocast=is_cast)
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
