"""Lightning's modules, data modules and `Trainer`."""

from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Host, Transfer
from torchlint.domain.objects import Arguments, Class, Function, Instance, mapping_of
from torchlint.domain.slots import BY_ATTRIBUTE
from torchlint.domain.store import GRAD_MODE
from torchlint.domain.tensors import Device
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    Container,
    Items,
    Reason,
    Symbol,
    Value,
    as_text,
    content,
    items_of,
    pairs,
)
from torchlint.libraries.frameworks.engines import run_backward
from torchlint.libraries.frameworks.hooks import own_member
from torchlint.libraries.frameworks.placing import PRECISION, configure
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.nn import module
from torchlint.libraries.pytorch.schedulers import PLATEAU
from torchlint.libraries.stdlib.exact import entry
from torchlint.libraries.summaries import PRIMITIVES

LIGHTNING_MODULE, TRAINER = "lightning.LightningModule", "lightning.Trainer"
FIT, LOG, LOG_DICT = f"{TRAINER}.fit", f"{LIGHTNING_MODULE}.log", f"{LIGHTNING_MODULE}.log_dict"
LOAD_CHECKPOINT = f"{LIGHTNING_MODULE}.load_from_checkpoint"
STEPPING_BATCHES = f"{TRAINER}.estimated_stepping_batches"
MONITORS = ("lightning.callbacks.ModelCheckpoint", "lightning.callbacks.EarlyStopping")
OPTIMIZATION = (
    f"{PRIMITIVES}.optimization"  # its `SCHEDULES` hold a scheduler, interval and monitor
)
SCHEDULES, AUTOMATIC = "schedules", "automatic_optimization"
_DATA_MODULE, _CALLBACK = "lightning.LightningDataModule", "lightning.Callback"
_PASSIVE_CALLBACKS = """
    LearningRateMonitor ModelSummary RichModelSummary RichProgressBar TQDMProgressBar Timer
    DeviceStatsMonitor
"""
_EVALUATION_HOOKS = frozenset({"validation_step", "test_step", "predict_step"})
_OWN_UPDATES = ("optimizer_step", "optimizer_zero_grad", "backward")
_OWN_TRANSFERS = ("transfer_batch_to_device", "on_before_batch_transfer")
_OPTIMIZERS = "<optimizers>"


def _initialise(call: Call) -> Value:
    if not own_member(call.receiver, AUTOMATIC):
        call.store.write(call.owner, AUTOMATIC, TRUE)
    return module.initialise(call)


@LIBRARY.row(f"{LIGHTNING_MODULE}.save_hyperparameters {_DATA_MODULE}.save_hyperparameters", "self")
def _save_hyperparameters(call: Call) -> Value:
    """It takes the arguments of each constructor on the stack, as they are now."""
    calls = [each for each in call.event.region.outward() if each.receiver is call.receiver]
    made = call.container("dict", Items((), exact=False))
    for region in calls if not call.rest.positional else ():
        is_constructor = region.function and region.function.node.name == "__init__"
        kinds = {e.name: e.kind for e in region.function.node.parameters} if region.function else {}
        for name in list(region.parameters)[1:] if is_constructor and region.scope else ():
            value = call.store.view(region.scope.slots[name]) if region.scope else NONE
            listed = pairs(value) if kinds[name] == "**" and isinstance(value, Container) else None
            for key, each in [(Const(name), value)] if listed is None else listed:
                call.invoke("operator.setitem", made, key, each)
    given = [mapping_of(each.value) for each in call.rest.positional]
    for key, each in pairs(given[0]) if len(given) == 1 and given[0] else ():
        call.invoke("operator.setitem", made, key, each)
    made.slots[BY_ATTRIBUTE] = NONE
    call.store.write(call.owner, "hparams", made)
    return NONE


@LIBRARY.row(LOAD_CHECKPOINT, "self, checkpoint_path", is_classmethod=True)
def _load_checkpoint(call: Call) -> Value:
    if not isinstance(cls := call.receiver, Class):
        return call.unknown("module")
    own = ("checkpoint_path", "map_location", "hparams_file", "strict", "weights_only")
    given = {name: each for name, each in call.rest.keywords.items() if name not in own}
    made = call.host.call(cls, Arguments([], given, more_keywords=True), call.node)
    if isinstance(made, Instance):
        module.convert(call.host, made, {"device": None})
    return made


def _construct_trainer(call: Call) -> Value:
    has_plugins = not call.event.given.keys().isdisjoint(("plugins", "gpus", "tpu_cores"))
    unknown = call.unknown()
    configure(
        call, *((unknown, unknown) if has_plugins else (call["accelerator"], call["precision"]))
    )
    call.store.write(call.owner, "callbacks", call["callbacks"])
    return NONE


def _is_known_module(model: Value) -> bool:
    return isinstance(model, Instance) and model.is_a(LIGHTNING_MODULE)


def _sources(call: Call, model: Instance, *names: str) -> list[Value]:
    """The data module, and each loader. A trainer takes the first in place of the second too."""
    data, loaders = call["datamodule"], [call[each] for each in names]
    if isinstance(loaders[0], Instance) and loaders[0].is_a(_DATA_MODULE):
        data, loaders[0] = loaders[0], NONE
    if any(own_member(each, name) for each in (model, data) for name in _OWN_TRANSFERS):
        loaders = [Items((call.unknown(),), exact=False) for _ in loaders]
    call.store.write(model, "trainer", call.receiver)
    for name in ("model", "lightning_module"):
        call.store.write(call.owner, name, model)
    call.store.write(call.owner, "datamodule", data if data != NONE else call.unknown())
    return [data, *loaders]


@LIBRARY.row(FIT, "self, model, train_dataloaders=None, val_dataloaders=None, datamodule=None")
def _fit(call: Call) -> Value:
    model = call["model"]
    if not (isinstance(model, Instance) and _is_known_module(model)):
        call.escape(*call.event.args.values())
        return NONE
    sources = _sources(call, model, "train_dataloaders", "val_dataloaders")
    call.invoke(call.host.summary("lightning", "fit"), call.receiver, model, *sources)
    call.event.stop = call.host.now
    _leave(call, model)
    return NONE


def _leave(call: Call, model: Value) -> None:
    """Other hooks may have run, and the model may be left on either device."""
    if isinstance(model, Instance):
        call.store.write(model, "trainer", call.unknown())
    call.escape(model)


def _evaluating(stage: str) -> Transfer:
    def transfer(call: Call) -> Value:
        model = call["model"]
        if isinstance(model, Instance) and _is_known_module(model):
            sources = _sources(call, model, "dataloaders")
            run = call.host.summary("lightning", "evaluate")
            call.invoke(run, call.receiver, model, *sources, Const(stage))
        _leave(call, model)
        return call.unknown()

    return transfer


@LIBRARY.row(f"{LIGHTNING_MODULE}.<drive>", "model")
def _fit_by_an_unseen_trainer(call: Call) -> Value:
    if own_member(call["model"], "training_step"):
        trainer = call.invoke(TRAINER)
        assert isinstance(trainer, Instance)
        trainer.slots[PRECISION] = NONE
        call.invoke(FIT, trainer, call["model"])
    return NONE


@LIBRARY.row(f"{PRIMITIVES}.callbacks", "trainer, model")
def _callbacks(call: Call) -> Value:
    given = call.store.view(call.owner.slots.get("callbacks", NONE))
    listed = items_of(given) or Items(() if given == NONE else (given,))
    found = [each for value in listed.values for each in members(value)]
    known = [e for e in found if isinstance(e, Instance) and LIBRARY.knows_all(e.lineage)]
    if len(known) < len(found):
        call.escape(call["model"])
    return Items(tuple(each for each in known if isinstance(each.cls, Class)))


def _listed(value: Value) -> list[Value]:
    items = items_of(value)
    return (
        [value]
        if items is None
        else list(items.values)
        if items.exact
        else [Symbol(Reason.ELEMENT)]
    )


def _schedule(call: Call, given: Value, monitor: Value) -> Items:
    config = mapping_of(given)
    if config is None:
        return Items((given, Const("epoch"), monitor))
    absent = Const("epoch") if content(config).exact else call.unknown()
    interval, scheduler = entry(config, "interval") or absent, entry(config, "scheduler")
    return Items((scheduler or call.unknown(), interval, entry(config, "monitor") or monitor))


def _configured(call: Call, value: Value) -> tuple[list[Value], list[Items]]:
    """The optimizers and the schedules, from any form that `configure_optimizers` may return."""
    parts = _listed(value)
    if len(parts) == 2 and items_of(parts[0]) and not mapping_of(parts[1]):
        return _listed(parts[0]), [_schedule(call, each, NONE) for each in _listed(parts[1])]
    optimizers, schedules = [], []
    for each in parts:
        config = mapping_of(each)
        optimizers.append((entry(config, "optimizer") or call.unknown()) if config else each)
        if config and (scheduler := entry(config, "lr_scheduler")):
            schedules.append(_schedule(call, scheduler, entry(config, "monitor") or NONE))
    return optimizers, schedules


@LIBRARY.row(OPTIMIZATION, "model, configured", keeps_choices=True)
def _optimization(call: Call) -> Value:
    model, ways = call["model"], [_configured(call, each) for each in members(call["configured"])]
    schedules = [each for _, listed in ways for each in listed]
    is_automatic = call.host.attribute(model, AUTOMATIC, call.node) == TRUE
    call.event.args.update({SCHEDULES: Items(tuple(schedules)), AUTOMATIC: Const(is_automatic)})
    optimizers = list(dict.fromkeys(call.store.view(each) for listed, _ in ways for each in listed))
    if len(ways) == 1 and all(map(optim.is_optimizer, optimizers)):
        made = call.container("list", Items(tuple(optimizers)))
        call.store.write(call.owner, _OPTIMIZERS, optimizers[0] if len(optimizers) == 1 else made)
    is_plain = is_automatic and not any(own_member(model, each) for each in _OWN_UPDATES)
    if not is_plain or len(optimizers) != 1 or not optim.is_optimizer(optimizers[0]):
        call.escape(*(each.values[0] for each in schedules))
        is_trained = is_automatic and optimizers != [NONE]
        return Items(
            (Symbol(Reason.COMPUTED, "optimizer") if is_trained else NONE, Items(()), Items(()))
        )
    stepped: dict[bool, list[Value]] = {True: [], False: []}
    for scheduler, interval, _ in (each.values for each in schedules):
        if isinstance(scheduler, Instance) and not scheduler.is_a(PLATEAU) and as_text(interval):
            stepped[as_text(interval) == "step"].append(scheduler)
        else:
            call.invoke(Symbol(Reason.CALL), scheduler)
    return Items((optimizers[0], Items(tuple(stepped[True])), Items(tuple(stepped[False]))))


def _enter_hook(host: Host, function: Function, values: list[Value]) -> None:
    """Lightning sets the mode before each of its hooks. An optimizer is made with autograd on."""
    receiver, definition = next(iter(values), None), function.node
    ambient = host.store.ambient
    if "optim" in definition.mentions:
        host.store.write(ambient, GRAD_MODE, TRUE)
    if not (isinstance(receiver, Instance) and receiver.is_a(LIGHTNING_MODULE)):
        return
    module.convert(host, receiver, {"dtype": None})  # the trainer's precision may cast it
    if definition.name in _EVALUATION_HOOKS:
        module.set_mode(host, receiver, FALSE)
        hook = f"on_{definition.name.removesuffix('_step')}_model_eval"
        if not own_member(receiver, hook):
            host.store.write(ambient, GRAD_MODE, FALSE)


def _device_of_module(call: Call) -> Value:
    return Device(module.parameters(call.owner)[0].device)


@LIBRARY.row(f"{LIGHTNING_MODULE}.freeze {LIGHTNING_MODULE}.unfreeze", "self")
def _switch(call: Call) -> Value:
    call.escape(call.receiver)
    return NONE


def _optimizers(call: Call) -> Value:
    return call.owner.slots.get(_OPTIMIZERS) or call.unknown()


LIBRARY.add_class(LIGHTNING_MODULE, "", _initialise, module.MODULE)
LIBRARY.add(f"{LIGHTNING_MODULE}.manual_backward", "self", run_backward)
LIBRARY.add(f"{LIGHTNING_MODULE}.device", "self", _device_of_module, is_property=True)
LIBRARY.add(f"{LIGHTNING_MODULE}.optimizers", "self", _optimizers)
LIBRARY.add(
    LOG,
    "self, name, value, *, on_step=None, on_epoch=None, sync_dist=False, rank_zero_only=False",
    Call.unknown,
    keeps_choices=True,
)
LIBRARY.add(
    LOG_DICT,
    "self, dictionary, *, sync_dist=False, rank_zero_only=False",
    Call.unknown,
    keeps_choices=True,
)
for _name in ("print", "lr_schedulers"):
    LIBRARY.add(f"{LIGHTNING_MODULE}.{_name}", "self", Call.unknown, keeps_choices=True)
LIBRARY.drivers[LIGHTNING_MODULE] = f"{LIGHTNING_MODULE}.<drive>"
LIBRARY.add_class(_DATA_MODULE)
LIBRARY.add_class(
    TRAINER, "*, accelerator='auto', precision=None, callbacks=None", _construct_trainer
)
LIBRARY.add(STEPPING_BATCHES, "self", lambda call: call.unknown("int"), is_property=True)
LIBRARY.partly_known.add(TRAINER)
for _stage in ("validate", "test", "predict"):
    _signature = "self, model=None, dataloaders=None, *, datamodule=None"
    LIBRARY.add(f"{TRAINER}.{_stage}", _signature, _evaluating(_stage))
LIBRARY.add_class(_CALLBACK)
LIBRARY.add_class(
    MONITORS[0],
    "dirpath=None, filename=None, monitor=None, *, save_top_k=1, mode='min'",
    base=_CALLBACK,
)
LIBRARY.add_class(
    MONITORS[1], "monitor=None, min_delta=0, patience=3, verbose=False, mode='min'", base=_CALLBACK
)
for _name in _PASSIVE_CALLBACKS.split():
    LIBRARY.add_class(f"lightning.callbacks.{_name}", base=_CALLBACK)
for _name in (
    "lightning.pytorch",
    "lightning.fabric",
    "pytorch_lightning",
    "lightning.trainer",
    "lightning.core",
):
    LIBRARY.aliases[_name] = "lightning"
for _name in ("early_stopping", "model_checkpoint", "lr_monitor"):
    LIBRARY.aliases[f"lightning.callbacks.{_name}"] = "lightning.callbacks"
LIBRARY.aliases["lightning.callbacks.Callback"] = _CALLBACK
LIBRARY.harmless.update(("lightning.loggers", "lightning.seed_everything", "?.log_hyperparams"))
LIBRARY.packages.update(("lightning", "pytorch_lightning"))
LIBRARY.on_entry.append(_enter_hook)
