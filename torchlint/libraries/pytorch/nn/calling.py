"""Calling a module: its hooks, and its `forward` between them."""

from dataclasses import replace
from functools import partial

from torchlint.domain.join import any_of, members
from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Bound, Passed
from torchlint.domain.slots import CONTENT
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import MISSING, NONE, TRUE, Api, Items, Reason, Symbol, Value
from torchlint.libraries.pytorch.hooks import hooks_of, registering, registering_unseen
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, TRAINING, parameters
from torchlint.libraries.pytorch.nn.repeats import unless_repeated
from torchlint.libraries.pytorch.results import AUTOCAST

_BEFORE, _AFTER = "<hooks before>", "<hooks after>"
MIXED_PRECISION = "<mixed precision>"  # on a module whose inputs and results may be cast
_HOOKED = "<all modules are hooked>"  # a slot of `Store.ambient`


@LIBRARY.row(MODULE_CALL, "self", keeps_choices=True)
def _call(call: Call) -> Value:
    if MIXED_PRECISION not in call.owner.slots:
        return _forward_with_hooks(call)
    ambient = call.store.ambient
    outer = ambient.slots.get(AUTOCAST, MISSING)
    call.store.write(ambient, AUTOCAST, TRUE)
    result = _forward_with_hooks(call)
    call.store.write(ambient, AUTOCAST, outer)
    return result


def _forward_with_hooks(call: Call) -> Value:
    module, slots = call.receiver, call.owner.slots
    call.event.args[TRAINING] = call.store.view(slots.get(TRAINING) or Symbol(Reason.ATTRIBUTE))
    forward = slots.get("forward") or call.host.method(module, "forward")
    if forward is None or isinstance(forward, Symbol) or _HOOKED in call.store.ambient.slots:
        call.event.inputs = (*call.event.inputs, *parameters(call.owner))
        return Symbol(Reason.CALL, origin=call.event)
    arguments = _after_hooks(call, call.rest) if _BEFORE in slots else call.rest
    run = partial(call.host.call, call.store.view(forward), arguments, call.node)
    if _AFTER in slots:
        return _through(call, _AFTER, run(), _positional(arguments))
    is_stock = isinstance(forward, Bound) and type(forward.callee) is Api and CONTENT not in slots
    return run() if is_stock or _BEFORE in slots else unless_repeated(call, run)


def _positional(arguments: Arguments) -> Items:
    values = (*(each.value for each in arguments.positional), *(arguments.unplaced or ()))
    return Items(values, exact=arguments.unplaced is None)


def _after_hooks(call: Call, arguments: Arguments) -> Arguments:
    given = _positional(arguments)
    made = _through(call, _BEFORE, given)
    if made is given:
        return arguments
    if isinstance(made, Items) and made.exact:
        return replace(arguments, positional=list(map(Passed, made.values)))
    if isinstance(made, (Symbol, Items)) or len(members(made)) > 1:
        return Arguments([], unplaced=(call.unknown(),), more_keywords=True)
    return replace(arguments, positional=[Passed(made)])


def _through(call: Call, slot: str, value: Value, *leading: Value) -> Value:
    """A hook that returns anything but None replaces the value."""
    hooks = hooks_of(call, call.owner, slot)
    repeated = () if hooks.exact else hooks.values  # each may run any number of times
    call.host.havoc(repeated)
    for hook in hooks.values:
        result = call.invoke(hook, call.receiver, *leading, value)
        if slot == _BEFORE and isinstance(result, Tensor):  # the next one gets a tuple again
            result = Items((result,))
        ways = members(result)
        if hooks.exact and NONE not in ways and not isinstance(result, Symbol):
            value = result
        elif ways != [NONE]:
            value = any_of((value, *(each for each in ways if each != NONE)))
    call.host.havoc(repeated)
    return value


@LIBRARY.row(
    "torch.nn.register_module_forward_hook torch.nn.register_module_forward_pre_hook", "hook"
)
def _hook_all(call: Call) -> Value:
    call.escape(call["hook"])
    call.store.write(call.store.ambient, _HOOKED, TRUE)
    return call.unknown()


for _name, _slot in {"register_forward_pre_hook": _BEFORE, "register_forward_hook": _AFTER}.items():
    LIBRARY.add(f"{MODULE}.{_name} ?.{_name}", "self, hook", registering(_slot))
    LIBRARY.on_mention[_name] = registering_unseen(_slot)
