"""Functions that are registered on an object, to run when something happens to it."""

from collections.abc import Callable

from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Host, Transfer
from torchlint.domain.objects import Instance
from torchlint.domain.values import NONE, Cell, Const, Items, Reason, Symbol, Value

_HANDLE = "torch.utils.hooks.RemovableHandle"
_REGISTERED = "<registered>"  # on a handle: the owner, its slot and the hook


def registering(slot: str) -> Transfer:
    """Code that is not seen may set the hook off too, so it also counts as a callback."""

    def transfer(call: Call) -> Value:
        owner, hook = call.owner, call["hook"]
        call.host.havoc([hook])
        is_plain = call.event.given.keys() <= {"self", "hook"}
        targets = [
            each for each in dict.fromkeys((owner, *members(owner))) if isinstance(each, Cell)
        ]
        if call.rest.keywords.keys() & {"with_kwargs"}:  # it may replace any argument
            hook = Symbol(Reason.CALL)
        for each in targets:
            each.slots.setdefault(slot, Items(()))  # what the other paths are left with
            known = hooks_of(call, each, slot)
            is_exact = known.exact and is_plain and len(targets) == 1
            call.store.write(each, slot, Items((*known.values, hook), is_exact))
        return call.instance(_HANDLE, **{_REGISTERED: Items((owner, Const(slot), hook))})

    return transfer


def registering_unseen(slot: str) -> Callable[[Host, Cell], None]:
    """What a function may have done that mentions the method, and that is not followed."""

    def effect(host: Host, owner: Cell) -> None:
        host.store.write(owner, slot, Items((Symbol(Reason.CALL),), exact=False))

    return effect


def hooks_of(call: Call, owner: Cell, slot: str) -> Items:
    """Those that are not `exact` may or may not run."""
    found = call.store.view(owner.slots.get(slot, NONE))
    if isinstance(found, Items):
        return found
    listed = [hook for each in members(found) if isinstance(each, Items) for hook in each.values]
    return Items(tuple(dict.fromkeys(listed)), exact=not listed)


@LIBRARY.row(f"{_HANDLE}.remove {_HANDLE}.__exit__", "self")
def _remove(call: Call) -> Value:
    match call.owner.slots.get(_REGISTERED):
        case Items(values=(Instance() as owner, Const(str(slot)), hook)):
            known = hooks_of(call, owner, slot)
            kept = tuple(each for each in known.values if each is not hook)
            call.store.write(owner, slot, Items(kept, known.exact or not kept))
    return NONE


LIBRARY.add_class(_HANDLE)
LIBRARY.add(f"{_HANDLE}.__enter__", "self", lambda call: call.receiver)
