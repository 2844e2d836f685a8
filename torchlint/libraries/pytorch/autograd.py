"""The grad mode, `requires_grad`, and the backward pass."""

from dataclasses import replace

from torchlint.domain import guards
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Wrapped
from torchlint.domain.shapes import UNKNOWN_SHAPE
from torchlint.domain.slots import PRESUMED
from torchlint.domain.store import GRAD_MODE
from torchlint.domain.tensors import Tensor, current, data_in, is_integral, presumed
from torchlint.domain.values import FALSE, NONE, TRUE, Const, Items, Reason, Symbol, Value, items_of
from torchlint.libraries.pytorch.gradient_history import record_change
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.placement import check_devices
from torchlint.libraries.pytorch.results import derive
from torchlint.syntax import ir

BACKWARD = "torch.Tensor.backward"  # also `torch.autograd.backward`
SET_REQUIRES_GRAD = "torch.Tensor.requires_grad_"  # also an assignment to `requires_grad`
GRAD = "torch.autograd.grad"
INFERENCE_MODE = "torch.inference_mode"
DETACH, DATA = "torch.detach", "torch.Tensor.data"
READ_GRAD, SET_GRAD = "torch.Tensor.grad", "torch.Tensor.grad="
RETAIN_GRAD, GRADIENT_HOOK = "torch.Tensor.retain_grad", "torch.Tensor.register_hook"
FLAG_OF_NON_LEAF = "requires_grad of a non-leaf"
FLAG_OF_INTEGERS = "requires_grad of integers"
_OUTER = "<outer>"


def add_switch(name: str, signature: str, slot: str, setting: Transfer) -> None:
    """A context manager and decorator that sets a slot of `Store.ambient`."""

    def enter(call: Call) -> Value:
        ambient = call.store.ambient
        call.store.write(call.owner, _OUTER, ambient.slots.get(slot, FALSE))
        call.store.write(ambient, slot, setting(call))
        return NONE

    def leave(call: Call) -> Value:
        call.store.write(call.store.ambient, slot, call.owner.slots.get(_OUTER, TRUE))
        return NONE

    def decorate(call: Call) -> Value:
        return Wrapped("within", call["function"], manager=call.receiver)

    LIBRARY.add_class(name, signature)
    LIBRARY.add(f"{name}.__enter__", "self", enter)
    LIBRARY.add(f"{name}.__exit__", "self", leave)
    LIBRARY.add(f"{name}.__call__", "self, function", decorate)


def _mode(call: Call) -> Value:
    return guards.condition(call.owner.slots.get("mode", TRUE))


def _set_grad_enabled(call: Call) -> Value:
    """Unlike the others, it takes effect when it is called, with or without `with`."""
    call.store.write(call.owner, _OUTER, call.store.ambient.slots[GRAD_MODE])
    call.store.write(call.store.ambient, GRAD_MODE, guards.condition(call["mode"]))
    return NONE


def _outside_inference(call: Call) -> Value:
    """`inference_mode(False)` turns autograd on, even under `no_grad`."""
    return guards.negation(_mode(call))


add_switch("torch.no_grad", "", GRAD_MODE, lambda _: FALSE)
add_switch("torch.enable_grad", "", GRAD_MODE, lambda _: TRUE)
add_switch(INFERENCE_MODE, "mode=True", GRAD_MODE, _outside_inference)
add_switch("torch.set_grad_enabled", "mode", GRAD_MODE, _mode)
LIBRARY.add_class("torch.set_grad_enabled", "mode", _set_grad_enabled)
LIBRARY.add("torch.set_grad_enabled.__enter__", "self", lambda _: NONE)
for _name in ("no_grad", "enable_grad", "inference_mode", "set_grad_enabled"):
    LIBRARY.aliases[f"torch.autograd.{_name}"] = f"torch.{_name}"


@tensor_row("detach", "input:tensor")
@tensor_row("Tensor.data", "input:tensor", is_property=True)
def _detach(call: Call) -> Value:
    source = tensor(call)
    return derive(
        call, source.shape, source.dtype, order=source.order, view_of=source, differentiable=False
    )


@tensor_row("Tensor.requires_grad", "input:tensor", is_property=True)
def _requires_grad(call: Call) -> Value:
    """Code that asks this of a computed tensor is ready for either answer."""
    source = tensor(call)
    is_known = source.is_parameter and source.requires_grad is not None
    return Const(source.requires_grad) if is_known else call.unknown("bool")


def _flagged(call: Call, target: Tensor) -> Tensor:
    flag = call.flag("requires_grad")
    if flag and is_integral(target.dtype):
        call.fail(FLAG_OF_INTEGERS)
    is_assignment = not isinstance(call.node, ir.Call)
    if target.requires_grad and target.is_leaf is False and (is_assignment or flag is False):
        call.fail_on_gpu(FLAG_OF_NON_LEAF)
    is_leaf = target.is_leaf
    if target.requires_grad is False or (is_assignment and is_leaf is None):  # or it had raised
        is_leaf = True
    return replace(target, requires_grad=flag, is_leaf=is_leaf)


@LIBRARY.row(f"{SET_REQUIRES_GRAD} torch.Tensor.requires_grad=", "input, requires_grad=True")
def _set_requires_grad(call: Call) -> Value:
    target = tensor(call)
    flagged = _flagged(call, target)
    return call.store.update(target, requires_grad=flagged.requires_grad, is_leaf=flagged.is_leaf)


@LIBRARY.row("?.requires_grad=", "self, requires_grad")
def _set_on_unknown(call: Call) -> Value:
    """The value stays unknown, since it may be a module."""
    if isinstance(call.receiver, Symbol) and (like := presumed(call.receiver)):
        call.event.op = SET_REQUIRES_GRAD
        call.store.write(call.receiver, PRESUMED, _flagged(call, like))
    return NONE


@LIBRARY.row("?.requires_grad_", "self, requires_grad=True")
def _switch_on_unknown(call: Call) -> Value:
    """Unless it is a likely tensor, treat it as a module: that claims nothing of a tensor."""
    if presumed(call.receiver):
        _set_on_unknown(call)
    else:
        row = LIBRARY.rows[f"{MODULE}.requires_grad_"]
        call.become(row)
        row.transfer(call)
    return call.receiver


@LIBRARY.row("torch.Tensor.detach_", "input")
def _detach_in_place(call: Call) -> Value:
    return call.store.update(
        tensor(call), requires_grad=False, is_leaf=True, origin=call.event, merged=()
    )


@tensor_row("Tensor.grad", "input:tensor", is_property=True)
def _grad(call: Call) -> Value:
    """It may be None, so it is only presumed to be a tensor."""
    source, gradient = tensor(call), call.unknown()
    call.event.inputs = ()
    gradient.slots[PRESUMED] = call.tensor(
        shape=source.shape, dtype=source.dtype, device=source.device
    )
    return gradient


_PASS = "retain_graph=None, create_graph=False"


@LIBRARY.row("torch.autograd.backward", f"tensors, grad_tensors=None, {_PASS}, *, inputs=None")
def _backward_of_several(call: Call) -> Value:
    event = call.event
    event.op, event.args["gradient"] = BACKWARD, call["grad_tensors"]
    event.args["tensors"] = _snapshot(call["tensors"])
    return record_change(call)


def _snapshot(value: Value) -> Value:
    items = items_of(value)
    return replace(items, values=tuple(map(current, items.values))) if items else value


@LIBRARY.row(GRAD, f"outputs, inputs, grad_outputs=None, {_PASS}, *, allow_unused=None")
def _gradients(call: Call) -> Value:
    event, wanted = call.event, call["inputs"]
    items = Items((wanted,)) if presumed(wanted) else _snapshot(call.iterate(wanted))
    assert isinstance(items, Items)
    if isinstance(wanted, Symbol) and not presumed(wanted):
        items = Items((wanted,), exact=False)
    event.args |= {"outputs": _snapshot(call["outputs"]), "inputs": items}
    event.args["gradient"] = call["grad_outputs"]
    event.inputs = data_in([event["outputs"]])
    _check_gradient(call, event["outputs"])
    return replace(items, values=tuple(_gradient_of(call, each) for each in items.values))


def _gradient_of(call: Call, value: Value) -> Value:
    like = presumed(value)
    gradient = call.tensor(
        shape=like.shape if like else UNKNOWN_SHAPE,
        dtype=like and like.dtype,
        device=like and like.device,
        requires_grad=False if call.flag("create_graph") is False else None,
    )
    if call.flag("allow_unused") is False:
        return gradient
    perhaps = call.unknown()
    perhaps.slots[PRESUMED] = gradient
    return perhaps


def _check_gradient(call: Call, outputs: Value) -> Value:
    made, given = data_in([outputs]), data_in([call["gradient"]])
    if len(made) == len(given) == 1:  # several outputs may each have a device of their own
        check_devices(call, list(filter(None, map(presumed, (*made, *given)))))
    return NONE


@tensor_row("Tensor.backward", f"input:tensor, gradient=None, {_PASS}, inputs=None")
def _backward(call: Call) -> Value:
    record_change(call)
    return _check_gradient(call, call["input"])


def _hook_gradient(call: Call) -> Value:
    call.escape(call["hook"])
    return Symbol(Reason.COMPUTED)


for _name in ("grad_fn", "is_leaf"):
    tensor_row(f"Tensor.{_name}", "input:tensor", is_property=True)(Call.unknown)
LIBRARY.add(SET_GRAD, "input, gradient", lambda _: NONE)
LIBRARY.add(RETAIN_GRAD, "input", lambda _: NONE)
LIBRARY.add(GRADIENT_HOOK, "input, hook", _hook_gradient)
LIBRARY.add("torch.is_grad_enabled", "", lambda call: call.store.ambient.slots[GRAD_MODE])
LIBRARY.harmless.update(("torch.autograd.set_detect_anomaly", "torch.autograd.detect_anomaly"))
