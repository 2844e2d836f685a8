"""What a Lightning module gives its trainer: a loss, metrics, schedules and hyperparameters."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain.events import Event, Region
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Class, Instance, mapping_of
from torchlint.domain.values import (
    NONE,
    TRUE,
    Const,
    Items,
    Value,
    as_int,
    as_text,
    by_default,
    content,
    items_of,
    pairs,
)
from torchlint.facts.absence import attributes_in, could_touch, unseen_calls
from torchlint.facts.graph import likely_carries_graph
from torchlint.facts.objects import setting_of
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import Trace
from torchlint.libraries.frameworks.hooks import HOOK, definition_of, own_member
from torchlint.libraries.frameworks.lightning import (
    AUTOMATIC,
    FIT,
    LOG,
    LOG_DICT,
    MONITORS,
    OPTIMIZATION,
    SCHEDULES,
    STEPPING_BATCHES,
)
from torchlint.libraries.pytorch.data import LOADER
from torchlint.libraries.pytorch.schedulers import PLATEAU
from torchlint.syntax import ir

_ALWAYS_THERE = ("step", "epoch")
_LENGTHS = ("steps_per_epoch", "total_steps", "T_max", "num_training_steps", "total_iters", "T_0")
_MOST_EPOCHS = 1000
_HIGHER = frozenset("acc accuracy auc auroc bleu dice f1 iou miou map psnr ssim r2 rouge".split())
_LOWER = frozenset("loss error err mse mae rmse wer cer perplexity ppl fid nll l1 l2".split())
_REVERSING = frozenset(
    {"neg", "negative", "minus", "inv", "inverse", "gap", "drop", "diff", "norm"}
)


def steps_without_loss(trace: Trace) -> Iterator[tuple[Event, ir.Function, Region]]:
    """Each `training_step` that gives None on every path, although Lightning is to optimize."""
    for setup in trace.find(OPTIMIZATION):
        steps = [
            each
            for each in trace.find(HOOK)
            if each["owner"] is setup["model"] and each["name"] == Const("training_step")
        ]
        function = definition_of(own_member(setup["model"], "training_step"))
        is_optimized = setup[AUTOMATIC] == TRUE and NONE not in members(setup["configured"])
        if not (steps and function and is_optimized and all(e.result == NONE for e in steps)):
            continue
        does_it_itself = not attributes_in(function.node).isdisjoint(
            ("manual_backward", "backward")
        )
        returns = (each.value for each in ir.walk(function.node) if isinstance(each, ir.Return))
        region = next((each for each in trace.regions if each.function is function), None)
        if region and not does_it_itself and not any(returns):
            yield steps[0], function.node, region


def loss_variable(trace: Trace, step: Region) -> str | None:
    """The last variable of a step to get a tensor with a graph, if it is set on every path."""
    own = (each for each in trace.inside(step) if each.region is step and "previous" in each.args)
    named = [e for e in own if isinstance(e.node, ir.Name) and likely_carries_graph(e["value"])]
    is_sure = named and named[-1].guard == step.guard
    return named[-1].node.text if is_sure else None


class Monitor(NamedTuple):
    key: Const
    watcher: Instance  # a callback, or a scheduler


def _schedules(trace: Trace, fit: Event) -> list[tuple[Event, tuple[Value, ...]]]:
    setups = (each for each in trace.find(OPTIMIZATION) if fit.index < each.index < fit.stop)
    listed = ((setup, each) for setup in setups for each in getattr(setup[SCHEDULES], "values", ()))
    return [(setup, each.values) for setup, each in listed]


def _callbacks(fit: Event) -> list[Value]:
    given = setting_of(fit.receiver, "callbacks")
    items = items_of(given) or Items(() if given == NONE else (given,))
    return [each for value in items.values for each in members(value)]


def _plateaus(trace: Trace, fit: Event) -> Iterator[Monitor]:
    for setup, (scheduler, _, key) in _schedules(trace, fit):
        is_plateau = isinstance(scheduler, Instance) and scheduler.is_a(PLATEAU)
        if is_plateau and isinstance(scheduler, Instance) and setup[AUTOMATIC] == TRUE:
            yield from (Monitor(key, scheduler),) if isinstance(key, Const) and as_text(key) else ()


def plateaus_without_monitor(trace: Trace) -> Iterator[tuple[Event, Instance]]:
    for fit in (each for each in trace.find(FIT) if not each.speculative):
        for setup, (scheduler, interval, key) in _schedules(trace, fit):
            is_bare = key == NONE and as_text(interval) and setup[AUTOMATIC] == TRUE
            if is_bare and isinstance(scheduler, Instance) and scheduler.is_a(PLATEAU):
                yield setup, scheduler


def _watching(callback: Value) -> Iterator[Monitor]:
    key = setting_of(callback, "monitor")
    is_stock = isinstance(callback, Instance) and not isinstance(callback.cls, Class)
    if is_stock and isinstance(callback, Instance) and isinstance(key, Const) and as_text(key):
        yield Monitor(key, callback)


def _logged_keys(trace: Trace, fit: Event) -> set[str] | None:
    """None unless every call of `log` in the module's classes and its callbacks has a known key."""
    owners = [fit["model"], *_callbacks(fit)]
    if not all(isinstance(e, Instance) and LIBRARY.knows_all(e.lineage) for e in owners):
        return None
    calls = unseen_calls(trace, fit.index, fit.stop)
    if any(could_touch(call, lambda each: each is fit["model"]) for call in calls):
        return None
    keys: set[str | None] = set()
    ran = [each for each in trace.find(LOG, LOG_DICT) if each.receiver is fit["model"]]
    for event in ran:
        logged = mapping_of(event["dictionary"]) if event.op == LOG_DICT else None
        names = [key for key, _ in pairs(logged)] if logged and content(logged).exact else [NONE]
        keys.update(map(as_text, [event["name"]] if event.op == LOG else names))
    classes = (c for each in owners for c in getattr(each, "lineage", ()) if isinstance(c, Class))
    for node in set(ir.walk(*(each.node for each in classes))) - {each.node for each in ran}:
        match node:
            case ir.Assign(targets=[ir.Subscript(value=ir.Attribute(name="callback_metrics"))]):
                return None
            case ir.Call(callee=ir.Attribute(name="log" | "log_dict") as method) if (
                method.value.text not in ("torch", "math", "np") and node.arguments
            ):
                first = node.arguments[0].value
                keys.add(str(first.value) if isinstance(first, ir.Literal) else None)
    return None if None in keys else set(filter(None, keys))


def unlogged_monitors(trace: Trace) -> Iterator[tuple[Event, Monitor, set[str]]]:
    for fit in (each for each in trace.find(FIT) if isinstance(each["model"], Instance)):
        monitors = [
            *_plateaus(trace, fit),
            *(m for each in _callbacks(fit) for m in _watching(each)),
        ]
        logged = _logged_keys(trace, fit) if monitors and not fit.speculative else None
        for each in monitors if logged is not None else ():
            key = re.sub(r"/dataloader_idx_\d+$", "", str(each.key.value))
            if key.startswith("lr-") and any(map(_logs_rates, _callbacks(fit))):
                continue
            if {key, _unforked(trace, key)}.isdisjoint((*(logged or ()), *_ALWAYS_THERE)):
                yield fit, each, logged or set()


def _logs_rates(callback: Value) -> bool:
    return isinstance(callback, Instance) and callback.class_name == "LearningRateMonitor"


def _unforked(trace: Trace, key: str) -> str:
    """A key that is logged both for each step and for each epoch gets a suffix for each."""
    name = re.sub("_(step|epoch)$", "", key)
    events = [each for each in trace.find(LOG) if as_text(each["name"]) == name]
    is_plain = events and all(
        each.given.keys().isdisjoint(("on_step", "on_epoch")) for each in events
    )
    return key if is_plain else name


def better_when(key: str) -> str | None:
    """ "max" or "min", where the words of a metric's name agree on one."""
    words = set(re.findall(r"f1|r2|l[12]|[a-z]+", key.lower()))
    if not _REVERSING.isdisjoint(words):
        return None
    return "min" if words & _LOWER else "max" if words & _HIGHER else None


def misdirected_monitors(trace: Trace) -> Iterator[tuple[Event, Monitor, str]]:
    """Each with the event that made its watcher, and the mode that its name calls for."""
    made = {each.receiver: each for each in trace.find(*MONITORS, PLATEAU) if not each.speculative}
    plateaus = (each for fit in trace.find(FIT) for each in _plateaus(trace, fit))
    negated = {as_text(e["name"]) for e in trace.find(LOG) if _is_negated(e["value"])}
    for monitor in (*(each for value in made for each in _watching(value)), *plateaus):
        event, key = made.get(monitor.watcher), str(monitor.key.value)
        keeps_all = as_int(setting_of(monitor.watcher, "save_top_k")) in (-1, 0)
        mode, wanted = as_text(event["mode"]) if event else None, better_when(key)
        if event and mode in ("min", "max") and wanted not in (mode, None) and not keeps_all:
            yield from () if key in negated else ((event, monitor, wanted or ""),)


def _is_negated(value: Value) -> bool:
    made = origin(value)
    return made is not None and made.name in ("neg", "sub", "rsub", "__neg__")


def _counts_steps(trace: Trace, length: Value, depth: int = 0) -> bool:
    made = origin(length)
    if made is None or depth > 4:
        return False
    if made.op in (STEPPING_BATCHES, f"{LOADER}.__len__"):
        return True
    return made.name in ("mul", "int") and any(
        _counts_steps(trace, each, depth + 1) for each in operands_of(made)
    )


def schedules_in_steps(trace: Trace) -> Iterator[tuple[Event, Instance, str]]:
    """Each scheduler that Lightning steps once an epoch, with the length that counts steps."""
    for setup, (scheduler, interval, _) in (
        s for f in trace.find(FIT) for s in _schedules(trace, f)
    ):
        is_default = interval == Const("epoch") and getattr(interval, "node", None) is None
        is_default &= not own_member(setup["model"], "lr_scheduler_step")
        if not (isinstance(scheduler, Instance) and is_default and setup[AUTOMATIC] == TRUE):
            continue
        for name in _LENGTHS:
            length = setting_of(scheduler, name)
            is_many = name == "steps_per_epoch" and length != NONE and as_int(length) != 1
            is_many = is_many and (by_default(length) is not None or origin(length) is not None)
            is_warm_up = name == "num_training_steps" and (as_int(length) or 0) > _MOST_EPOCHS
            if (is_many or is_warm_up or _counts_steps(trace, length)) and not setup.speculative:
                yield setup, scheduler, name
                break


def unsaved_argument(load: Event) -> tuple[str, ir.Function] | None:
    """One that the constructor needs, and that neither the checkpoint nor the call can give it."""
    cls, passed = load.receiver, load.passed
    constructor = definition_of(own_member(cls, "__init__"))
    if not (isinstance(cls, Class) and constructor and passed and LIBRARY.knows_all(cls.lineage)):
        return None
    has_hooks = any(own_member(cls, f"on_{each}_checkpoint") for each in ("save", "load"))
    if has_hooks or passed.open or "hparams_file" in passed.keywords or len(passed.positional) > 3:
        return None
    classes = [each.node for each in (cls, *cls.lineage) if isinstance(each, Class)]
    if "hparams" in constructor.node.stored_attributes:
        return None
    saves = [
        each
        for each in ir.walk(*classes)
        if isinstance(each, ir.Call) and getattr(each.callee, "name", "") == "save_hyperparameters"
    ]
    for parameter in constructor.node.parameters[1:]:
        is_needed = not parameter.default and not parameter.kind.startswith("*")
        is_ignored = all(_ignores(each, parameter.name) for each in saves)
        if is_needed and is_ignored and parameter.name not in passed.keywords:
            return parameter.name, constructor.node
    return None


def _ignores(save: ir.Call, name: str) -> bool:
    ignored = save.keyword("ignore")
    listed = ir.walk(ignored) if ignored else ()
    return any(isinstance(each, ir.Literal) and each.value == name for each in listed)
