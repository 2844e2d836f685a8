"""`inspect.signature`, and `functools.wraps`, which it looks through."""

from inspect import Parameter

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Bound, Class, Function, Wrapped
from torchlint.domain.signature import signature
from torchlint.domain.values import NONE, Api, Const, Items, Value

_SIGNATURE, _PARAMETER = "inspect.Signature", "inspect.Parameter"
_KINDS = {
    "positional": Parameter.POSITIONAL_OR_KEYWORD,
    "keyword": Parameter.KEYWORD_ONLY,
    "*": Parameter.VAR_POSITIONAL,
    "**": Parameter.VAR_KEYWORD,
}
_CONSTANTS = {
    name: Const(int(getattr(Parameter, name)))
    for name in ("POSITIONAL_ONLY", *(each.name for each in _KINDS.values()))
}
_EMPTY = Api(f"{_PARAMETER}.empty")


@LIBRARY.row("functools.wraps", "wrapped")
def _wraps(call: Call) -> Value:
    return Wrapped("partial", Api("<wraps>"), Arguments.of(call["wrapped"]))


@LIBRARY.row("<wraps>", "wrapped, wrapper", keeps_choices=True)
def _wrap(call: Call) -> Value:
    wrapper, innermost = call["wrapper"], call["wrapped"]
    while isinstance(innermost, Function) and innermost.wraps:
        innermost = innermost.wraps
    if isinstance(wrapper, Function) and wrapper is not innermost:
        wrapper.wraps = innermost
    return wrapper


def _parameters(call: Call, callee: Value) -> list[tuple[str, str, Value]] | None:
    """Each name, kind and default. A row lists those that matter to a model's size."""
    if isinstance(callee, Function):
        return [
            (e.name, e.kind, callee.defaults.get(e.name, _EMPTY)) for e in callee.node.parameters
        ]
    row = LIBRARY.rows.get(f"{callee.name}.__init__") if isinstance(callee, Api) else None
    if row is None or not call.store.is_exact:
        return None
    defaults = list(signature(row.signature).defaults.items())[1:]
    return [(name, "positional", default or _EMPTY) for name, default in defaults]


@LIBRARY.row("inspect.signature", "callee")
def _signature(call: Call) -> Value:
    callee, bound = call["callee"], 0
    if isinstance(callee, Class):
        own = (
            each.slots.get("__init__")
            for each in (callee, *callee.lineage)
            if isinstance(each, Class)
        )
        callee, bound = next(filter(None, own), NONE), 1
    elif isinstance(callee, Bound):
        callee, bound = callee.callee, 1
    while isinstance(callee, Function) and callee.wraps:
        callee = callee.wraps
    listed = _parameters(call, callee)
    if listed is None:
        return call.unknown()
    entries = []
    for name, written, default in listed[bound:]:
        kind = Const(int(_KINDS[written]))
        made = call.instance(
            _PARAMETER,
            name=Const(name),
            kind=kind,
            default=default,
            empty=_EMPTY,
            **_CONSTANTS,
        )
        entries.append(Items((Const(name), made)))
    return call.instance(_SIGNATURE, parameters=call.container("dict", Items(tuple(entries))))


LIBRARY.bases.update(dict.fromkeys((_SIGNATURE, _PARAMETER)))
LIBRARY.constants.update({f"{_PARAMETER}.{name}": each for name, each in _CONSTANTS.items()})
LIBRARY.distinct.add(_EMPTY.name)
LIBRARY.harmless.add("inspect")
