"""Learning-rate schedulers. A step has the scheduler's optimizer in `args["optimizer"]`."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Instance
from torchlint.domain.values import NONE, Reason, Symbol, Value
from torchlint.libraries.pytorch.optim import add_role

_PACKAGE = "torch.optim.lr_scheduler"
SCHEDULER, PLATEAU = f"{_PACKAGE}.LRScheduler", f"{_PACKAGE}.ReduceLROnPlateau"
SCHEDULER_STEP, PLATEAU_STEP = f"{SCHEDULER}.step", f"{PLATEAU}.step"
NO_METRIC = "no metric"

SIGNATURES = {
    "ChainedScheduler": "schedulers, optimizer=None",
    "ConstantLR": "optimizer, factor=0.3333333333333333, total_iters=5, last_epoch=-1",
    "CosineAnnealingLR": "optimizer, T_max, eta_min=0.0, last_epoch=-1",
    "CosineAnnealingWarmRestarts": "optimizer, T_0, T_mult=1, eta_min=0.0, last_epoch=-1",
    "CyclicLR": "optimizer, base_lr, max_lr, step_size_up=2000, step_size_down=None",
    "ExponentialLR": "optimizer, gamma, last_epoch=-1",
    "LambdaLR": "optimizer, lr_lambda, last_epoch=-1",
    "LinearLR": "optimizer, start_factor=0.3333333333333333, end_factor=1.0, total_iters=5",
    "MultiplicativeLR": "optimizer, lr_lambda, last_epoch=-1",
    "MultiStepLR": "optimizer, milestones, gamma=0.1, last_epoch=-1",
    "OneCycleLR": "optimizer, max_lr, total_steps=None, epochs=None, steps_per_epoch=None",
    "PolynomialLR": "optimizer, total_iters=5, power=1.0, last_epoch=-1",
    "ReduceLROnPlateau": "optimizer, mode='min', factor=0.1, patience=10, threshold=1e-4, "
    "threshold_mode='rel', cooldown=0, min_lr=0, eps=1e-8",
    "SequentialLR": "optimizer, schedulers, milestones, last_epoch=-1",
    "StepLR": "optimizer, step_size, gamma=0.1, last_epoch=-1",
}
CONSTRUCTORS = (SCHEDULER, *(f"{_PACKAGE}.{name}" for name in SIGNATURES))


def is_scheduler(value: Value) -> bool:
    if isinstance(value, Symbol):
        return value.kind == "scheduler"
    return isinstance(value, Instance) and value.is_a(SCHEDULER)


def _construct(call: Call) -> Value:
    for name, value in list(call.event.args.items())[1:]:
        if name != "last_epoch":  # it counts the steps
            call.store.write(call.owner, name, value)
    return NONE


@LIBRARY.row(SCHEDULER_STEP, "self, epoch=None")
def step(call: Call) -> Value:
    stored = call.owner.slots.get("optimizer") or Symbol(Reason.ATTRIBUTE)
    call.event.args["optimizer"] = call.store.view(stored)
    return NONE


@LIBRARY.row(PLATEAU_STEP, "self, metrics, epoch=None")
def _step_on_metric(call: Call) -> Value:
    if "metrics" not in call.event.given and not call.rest.open:
        call.fail(NO_METRIC)
    return step(call)


LIBRARY.add_class(SCHEDULER, "optimizer, last_epoch=-1", _construct)
LIBRARY.aliases[f"{_PACKAGE}._LRScheduler"] = SCHEDULER
for _name, _signature in SIGNATURES.items():
    LIBRARY.add_class(f"{_PACKAGE}.{_name}", _signature, _construct, SCHEDULER)
LIBRARY.add_class("torch.optim.swa_utils.SWALR", "optimizer, swa_lr", _construct, SCHEDULER)
for _name in ("get_last_lr", "get_lr", "state_dict", "load_state_dict"):
    LIBRARY.add(f"{SCHEDULER}.{_name}", "self", Call.unknown)
add_role("scheduler", "scheduler", SCHEDULER)
