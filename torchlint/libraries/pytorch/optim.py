"""Optimizers: whose parameters they hold, and which unknown values are one.

A step or a `zero_grad` has the optimizer's parameters in `args["parameters"]`, as they are at that
moment. A member that is no tensor stands for parameters that are not known.
"""

from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Host
from torchlint.domain.objects import Arguments, Bound, Function, Instance
from torchlint.domain.tensors import Tensor, current
from torchlint.domain.values import (
    NONE,
    Api,
    Cell,
    Const,
    Container,
    Items,
    Reason,
    Symbol,
    Value,
    content,
    entries_of,
    items_of,
    pairs,
)
from torchlint.libraries.pytorch.gradient_history import record_change
from torchlint.libraries.pytorch.hooks import hooks_of, registering
from torchlint.libraries.pytorch.nn import module

OPTIMIZER = "torch.optim.Optimizer"
STEP, ZERO_GRAD = f"{OPTIMIZER}.step", f"{OPTIMIZER}.zero_grad"
ADD_GROUP = f"{OPTIMIZER}.add_param_group"
CANNOT_OPTIMIZE = "cannot optimize"  # facts: `culprit`, and `whole` if it is the argument itself

_PARAMETERS = "<parameters>"
_ZEROED = "<zeroed>"  # on an unknown value, which is then an optimizer or a module
_BEFORE_STEP, _AFTER_STEP = "<hooks before>", "<hooks after>"
_OWN_STEP = f"{OPTIMIZER}.<own_step>"
_SOME = Items((Symbol(Reason.ELEMENT),), exact=False)

SIGNATURES = {
    "Adadelta": "lr=1.0, rho=0.9, eps=1e-06, weight_decay=0",
    "Adafactor": "lr=0.01, beta2_decay=-0.8, eps=(None, 0.001), d=1.0, weight_decay=0.0",
    "Adagrad": "lr=0.01, lr_decay=0, weight_decay=0, initial_accumulator_value=0, eps=1e-10",
    "Adam": "lr=0.001, betas=(0.9, 0.999), eps=1e-08, weight_decay=0, amsgrad=False",
    "Adamax": "lr=0.002, betas=(0.9, 0.999), eps=1e-08, weight_decay=0",
    "AdamW": "lr=0.001, betas=(0.9, 0.999), eps=1e-08, weight_decay=0.01, amsgrad=False",
    "ASGD": "lr=0.01, lambd=0.0001, alpha=0.75, t0=1000000.0, weight_decay=0",
    "LBFGS": "lr=1, max_iter=20, max_eval=None, tolerance_grad=1e-07, tolerance_change=1e-09, "
    "history_size=100, line_search_fn=None",
    "Muon": "lr=0.001, weight_decay=0.1, momentum=0.95, nesterov=True",
    "NAdam": "lr=0.002, betas=(0.9, 0.999), eps=1e-08, weight_decay=0, momentum_decay=0.004",
    "RAdam": "lr=0.001, betas=(0.9, 0.999), eps=1e-08, weight_decay=0",
    "RMSprop": "lr=0.01, alpha=0.99, eps=1e-08, weight_decay=0, momentum=0, centered=False",
    "Rprop": "lr=0.01, etas=(0.5, 1.2), step_sizes=(1e-06, 50)",
    "SGD": "lr=0.001, momentum=0, dampening=0, weight_decay=0, nesterov=False",
    "SparseAdam": "lr=0.001, betas=(0.9, 0.999), eps=1e-08",
}
_OF_OTHER_PACKAGES = """
    transformers.AdamW transformers.Adafactor transformers.optimization.AdamW
    apex.optimizers.FusedAdam apex.optimizers.FusedSGD apex.optimizers.FusedLAMB
    deepspeed.ops.adam.FusedAdam deepspeed.ops.adam.DeepSpeedCPUAdam bitsandbytes.optim.AdamW8bit
    bitsandbytes.optim.Adam8bit torch.distributed.optim.ZeroRedundancyOptimizer
"""
CONSTRUCTORS = (
    OPTIMIZER,
    *(f"torch.optim.{name}" for name in SIGNATURES),
    *_OF_OTHER_PACKAGES.split(),
)


def is_optimizer(value: Value) -> bool:
    if isinstance(value, Symbol):
        return value.kind == "optimizer" or (
            value.kind is None and (_ZEROED in value.slots or bool(_given_parameters(value)))
        )
    return isinstance(value, Instance) and value.is_a(OPTIMIZER)


def _given_parameters(symbol: Symbol) -> tuple[Value, ...]:
    """What an unknown call got as its first argument, if that is a model's parameters."""
    made = symbol.origin
    if not made or made.op != UNKNOWN_CALL or made.result is not symbol or not made.passed:
        return ()
    first = next(iter(made.passed.values()), None)
    if not isinstance(first, Container) or first.kind != "iterator":
        return ()
    values = content(first).values
    return values if all(isinstance(v, Tensor) and v.is_parameter for v in values) else ()


def _put_into_groups(optimizer: Instance, stored: Value) -> list[Value]:
    """As by `group["params"][0] = new`."""
    groups = items_of(optimizer.slots.get("param_groups", NONE))
    dicts = (each for each in (groups.values if groups else ()) if isinstance(each, Container))
    lists = (entries_of(each).get(Const("params"), NONE) for each in dicts)
    runs = (items_of(each) for listed in lists for each in members(listed))
    changed = (each for each in runs if each and each not in members(stored))
    return [one for each in changed for value in each.values for one in members(value)]


def held_parameters(optimizer: Value) -> Items:
    stored = optimizer.slots.get(_PARAMETERS, _SOME) if isinstance(optimizer, Cell) else _SOME
    values = [v for each in members(stored) if isinstance(each, Items) for v in each.values]
    if isinstance(optimizer, Symbol):
        values = list(_given_parameters(optimizer))
    elif isinstance(optimizer, Instance) and (put := _put_into_groups(optimizer, stored)):
        values = list(dict.fromkeys((*values, *put)))
    return Items(tuple(map(current, values)), exact=False) if values else _SOME


def flattened_parameters(call: Call, given: Value) -> Iterator[Value]:
    """The members of a list of parameters or of parameter groups."""
    if isinstance(given, Tensor):
        yield given
    elif isinstance(given, Container) and given.kind == "dict":
        listed = [value for key, value in pairs(given) if key == Const("params")]
        for each in listed or [_SOME]:
            yield from flattened_parameters(call, call.store.view(each))
    else:
        for element in call.iterate(given).values:
            for each in [element] if isinstance(element, Tensor) else members(element):
                if isinstance(each, Container) and each.kind == "dict":
                    yield from flattened_parameters(call, each)
                elif isinstance(each, Items) and len(each.values) == 2:  # `named_parameters()`
                    yield current(each.values[1])
                else:
                    yield current(each)


def _hold(call: Call, found: tuple[Value, ...]) -> None:
    held = call.event.args["parameters"] = Items(tuple(dict.fromkeys(found)), exact=False)
    call.store.write(call.owner, _PARAMETERS, held)
    entry = Items((Const("params"), call.container("list", held)))
    rate = Items((Const("lr"), Symbol(Reason.COMPUTED, "float")))
    group = call.container("dict", Items((entry, rate), exact=False))
    call.store.write(call.owner, "param_groups", call.container("list", Items((group,), False)))


def _construct(call: Call) -> Value:
    given = call["params"]
    is_bare_tensor = isinstance(given, Tensor) and not given.is_inferred
    if is_bare_tensor or (isinstance(given, Instance) and _is_plain_module(call, given)):
        call.fail(CANNOT_OPTIMIZE, "params", culprit=given, whole=True)
    found = tuple(flattened_parameters(call, given))
    for each in found:
        if isinstance(each, Tensor) and each.is_leaf is False and each.requires_grad:
            call.fail_on_gpu(CANNOT_OPTIMIZE, "params", culprit=each, whole=False)
    _hold(call, found)
    step = call.host.method(call.receiver, "step")
    if isinstance(step, Bound) and not isinstance(step.callee, Api):
        call.store.write(call.owner, "step", Bound(Api(_OWN_STEP), call.receiver))
    return NONE


def _is_plain_module(call: Call, given: Instance) -> bool:
    """A module that does not yield parameters, as a `ParameterList` does."""
    if given.is_a("torch.nn.Sequential"):
        return True
    known = all(not isinstance(each, Symbol) for each in given.lineage)
    iterable = any(call.host.method(given, name) for name in ("__iter__", "__getitem__"))
    return (
        module.is_module(given) and known and not iterable and "Parameter" not in given.class_name
    )


@LIBRARY.row(ADD_GROUP, "self, param_group")
def _add_group(call: Call) -> Value:
    added = flattened_parameters(call, call["param_group"])
    _hold(call, (*held_parameters(call.receiver).values, *added))
    return NONE


@LIBRARY.row(STEP, "self, closure=None")
def step(call: Call) -> Value:
    """What a closure does lies inside the event, and so comes before the update."""
    _run_hooks(call, _BEFORE_STEP)
    result = NONE if call.is_none("closure") else call.invoke(call["closure"])
    call.event.args["parameters"] = held_parameters(call.receiver)
    record_change(call)
    call.event.stop = call.host.now  # what a later hook does is no part of the step
    _run_hooks(call, _AFTER_STEP)
    return result


def _run_hooks(call: Call, slot: str) -> None:
    for hook in hooks_of(call, call.owner, slot).values:
        call.invoke(hook, call.receiver, call.unknown(), call.unknown())


@LIBRARY.row(_OWN_STEP, "self, closure=None")
def _own_step(call: Call) -> Value:
    call.event.op = STEP
    call.event.args["parameters"] = held_parameters(call.receiver)
    record_change(call)
    written = call.host.method(call.receiver, "step")
    return call.host.call(written, call.rest, call.node) if written else NONE


@LIBRARY.row(f"{ZERO_GRAD} ?.zero_grad", "self, set_to_none=True")
def _zero_grad(call: Call) -> Value:
    owner = call.owner
    record_change(call)
    if module.is_module(owner):
        call.event.op = f"{module.MODULE}.zero_grad"
        call.event.args["parameters"] = Items(tuple(module.parameters(owner)), exact=False)
        return NONE
    if isinstance(owner, Symbol):
        owner.slots[_ZEROED] = NONE
    call.event.args["parameters"] = held_parameters(owner)
    return NONE


def takes_closure(arguments: Arguments) -> bool:
    return any(isinstance(each, Function) for each in arguments.values())


def add_role(role: str, fragment_name: str, *annotations: str) -> None:
    """An unknown value has this role when it is so annotated, or is an unbound name so spelt."""

    def annotated(host: Host, symbol: Symbol) -> Value:
        symbol.kind = symbol.kind or role
        return symbol

    LIBRARY.annotations.update(dict.fromkeys(annotations, annotated))
    LIBRARY.fragment_names[fragment_name] = lambda _, node: Symbol(
        Reason.UNBOUND, role, name=node.text
    )


LIBRARY.add_class(OPTIMIZER, "params, defaults", _construct)
for _name, _signature in SIGNATURES.items():
    LIBRARY.add_class(f"torch.optim.{_name}", f"params, {_signature}", _construct, OPTIMIZER)
for _name in _OF_OTHER_PACKAGES.split():
    LIBRARY.add_class(_name, "params", _construct, OPTIMIZER)
for _name in ("state_dict", "load_state_dict"):
    LIBRARY.add(f"{OPTIMIZER}.{_name}", "self", Call.unknown)
LIBRARY.add(f"{OPTIMIZER}.register_step_pre_hook", "self, hook", registering(_BEFORE_STEP))
LIBRARY.add(f"{OPTIMIZER}.register_step_post_hook", "self, hook", registering(_AFTER_STEP))
add_role("optimizer", "optimizer", OPTIMIZER)
