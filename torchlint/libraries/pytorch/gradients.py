"""What happens to gradients between the backward pass and the step: scaling and clipping."""

from torchlint.domain.events import UNKNOWN_CALL
from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Bound, Instance
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import NONE, TRUE, Api, Items, Reason, Symbol, Value, is_unknown
from torchlint.libraries.pytorch import optim, schedulers
from torchlint.libraries.pytorch.gradient_history import record_change
from torchlint.libraries.stdlib.reflection import update_through

SCALER = "torch.amp.GradScaler"
# Each of these events has `args["enabled"]`.
SCALE, UNSCALE = f"{SCALER}.scale", f"{SCALER}.unscale_"
SCALER_STEP, UPDATE = f"{SCALER}.step", f"{SCALER}.update"  # the optimizer's step lies inside
# `args["parameters"]` is the argument, and `args["clipped"]` its members.
CLIP_NORM, CLIP_VALUE = "torch.nn.utils.clip_grad_norm_", "torch.nn.utils.clip_grad_value_"
CLIPS = (CLIP_NORM, CLIP_VALUE)
UNKNOWN_STEP = "?.step"  # of an optimizer, a scheduler, an environment: only the context can tell
_SCALED = "<scaled>"  # on an unknown value whose `scale` was given a tensor


def _note_enabled(call: Call) -> Value:
    known = isinstance(call.receiver, Instance)
    stored = call.owner.slots.get("enabled", TRUE) if known else TRUE
    call.event.args["enabled"] = call.store.view(stored)
    return record_change(call)


@LIBRARY.row(SCALE, "self, outputs")
def _scale(call: Call) -> Value:
    _note_enabled(call)
    loss = call["outputs"]
    if isinstance(loss, Tensor):
        call.event.inputs = (loss,)
        return call.tensor(
            shape=loss.shape,
            dtype=loss.dtype,
            device=loss.device,
            requires_grad=loss.requires_grad,
            is_leaf=False if loss.requires_grad else None,
        )
    return call.unknown()


@LIBRARY.row(SCALER_STEP, "self, optimizer")
def _step_through_scaler(call: Call) -> Value:
    _note_enabled(call)
    optimizer = call["optimizer"]
    if isinstance(optimizer, Symbol):
        optimizer.kind = optimizer.kind or "optimizer"
        return call.invoke(optim.STEP, optimizer)
    return call.invoke(call.host.attribute(optimizer, "step", call.node))


@LIBRARY.row(f"{UNSCALE} ?.unscale_", "self, optimizer")
def _unscale(call: Call) -> Value:
    if isinstance(scaler := call.receiver, Symbol):
        scaler.kind = scaler.kind or "scaler"
    call.event.args["parameters"] = optim.held_parameters(call["optimizer"])
    return _note_enabled(call)


def _has_role(value: Value, role: str) -> bool:
    return isinstance(value, Symbol) and value.kind == role


def _as(call: Call, op: str) -> Value:
    row = LIBRARY.rows[op]
    call.become(row)
    return row.transfer(call)


def stays_unknown(call: Call) -> Value:
    event, rest = call.event, call.rest
    callee = Bound(Api(event.op), call.receiver)
    if not LIBRARY.only_reads(callee):
        call.escape(*rest.values())
    if event.op != UNKNOWN_STEP:
        event.args = {"callee": callee}
        event.op, event.passed = UNKNOWN_CALL, rest
    else:
        record_change(call)
    return Symbol(Reason.CALL, origin=event)


@LIBRARY.row(UNKNOWN_STEP, "self")
def _unknown_step(call: Call) -> Value:
    subject, given = call.receiver, call.rest.values()
    if _has_role(subject, "scheduler"):
        return _as(call, schedulers.SCHEDULER_STEP)
    if optim.is_optimizer(subject) and (not given or optim.takes_closure(call.rest)):
        return _as(call, optim.STEP)
    is_scaler = _has_role(subject, "scaler") or _SCALED in call.owner.slots
    if (
        len(given) == 1
        and isinstance(subject, Symbol)
        and is_scaler
        and _may_be_optimizer(given[0])
    ):
        subject.kind = "scaler"
        return _as(call, SCALER_STEP)
    return stays_unknown(call)


def _may_be_optimizer(value: Value) -> bool:
    return optim.is_optimizer(value) or is_unknown(value)


@LIBRARY.row("?.scale", "self")
def _unknown_scale(call: Call) -> Value:
    """Many things have a `scale`, so only a `backward` of the result shows this to be a scaler."""
    given = call.rest.values()
    if len(given) != 1 or call.rest.keywords or not isinstance(given[0], (Tensor, Symbol)):
        return stays_unknown(call)
    call.owner.slots[_SCALED] = NONE
    if _has_role(call.receiver, "scaler"):
        return _as(call, SCALE)
    call.become(LIBRARY.rows[SCALE])
    _note_enabled(call)
    return call.unknown()


@LIBRARY.row("?.update", "self", keeps_choices=True)
def _unknown_update(call: Call) -> Value:
    update_through(call)
    is_scaler = _has_role(call.receiver, "scaler") or _SCALED in call.owner.slots
    return _as(call, UPDATE) if is_scaler else stays_unknown(call)


def _clip(call: Call) -> Value:
    found = optim.flattened_parameters(call, call["parameters"])
    call.event.args["clipped"] = Items(tuple(found), exact=False)
    record_change(call)
    return call.unknown() if call.event.op == CLIP_NORM else NONE


_OPTIONS = "init_scale=65536.0, growth_factor=2.0, backoff_factor=0.5, growth_interval=2000"
LIBRARY.add_class(SCALER, f"device='cuda', {_OPTIONS}, enabled=True")
LIBRARY.add_class("torch.cuda.amp.GradScaler", f"{_OPTIONS}, enabled=True", base=SCALER)
LIBRARY.aliases["torch.GradScaler"] = LIBRARY.aliases["torch.amp.grad_scaler.GradScaler"] = SCALER
LIBRARY.aliases["torch.cuda.amp.grad_scaler"] = "torch.cuda.amp"
LIBRARY.add(UPDATE, "self, new_scale=None", _note_enabled)
for _name in ("get_scale", "is_enabled", "state_dict", "load_state_dict"):
    LIBRARY.add(f"{SCALER}.{_name}", "self", Call.unknown)
LIBRARY.add(f"{CLIP_NORM} {CLIP_NORM[:-1]}", "parameters, max_norm, norm_type=2.0", _clip)
LIBRARY.add(CLIP_VALUE, "parameters, clip_value", _clip)
optim.add_role("scaler", "scaler", SCALER, "torch.cuda.amp.GradScaler")
