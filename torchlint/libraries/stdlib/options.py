"""`argparse` and the environment: values that the user picks."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Api,
    Cell,
    Class,
    Const,
    Instance,
    Items,
    Reason,
    Symbol,
    Value,
    as_text,
    items_of,
    kind_of,
)
from torchlint.libraries.stdlib.reflection import forget_attributes

PARSER, NAMESPACE = "argparse.ArgumentParser", "argparse.Namespace"
_SWITCHES = {"store_true": FALSE, "store_false": TRUE}
_OWN_ACTION = "<own action>"  # on a parser with an action that may set any option
_OPTION = "--"  # starts the slot in which a parser keeps an option


def _spelling(call: Call) -> str | None:
    flags = [text for each in call.iterate(call["flags"]).values if (text := as_text(each))]
    return next((each for each in flags if each.startswith("--")), flags[0] if flags else None)


def _destination(call: Call) -> str | None:
    flag = _spelling(call)
    return call.text("dest") or (flag.lstrip("-").replace("-", "_") if flag else None)


@LIBRARY.row(
    f"{PARSER}.add_argument",
    "self, *flags, action=None, default=None, type=None, dest=None, nargs=None",
    keeps_choices=True,
)
def _add_argument(call: Call) -> Value:
    name, default, cast = _destination(call), call["default"], call["type"]
    switch = _SWITCHES.get(call.text("action") or "")
    kind = None
    if isinstance(call["action"], Class):
        call.owner.slots[_OWN_ACTION] = TRUE
    if switch:
        kind, default = "bool", switch if default == NONE else default
    elif call.is_none("action") and call.is_none("nargs"):
        kind = cast.name if isinstance(cast, Api) else "str" if kind_of(default) == "str" else None
    if kind not in ("int", "float", "str", "bool"):
        kind = None
    converts = kind_of(default) == "str" and kind != "str"  # argparse parses a default that is text
    if name:
        known = default if isinstance(default, Const) and not converts else None
        option = Symbol(Reason.OPTION, kind, name=name, origin=call.event, default=known)
        call.owner.slots[_OPTION + name] = call.store.make_option(option, _spelling(call) or name)
    return call.unknown()


@LIBRARY.row(f"{PARSER}.set_defaults", "self", keeps_choices=True)
def _set_defaults(call: Call) -> Value:
    if call.rest.more_keywords:
        _forget_defaults(call.owner)
    for name, (value, _) in call.rest.keywords.items():
        option = Symbol(Reason.OPTION, name=name, default=value if type(value) is Const else None)
        call.owner.slots[_OPTION + name] = call.store.make_option(option)
    return NONE


def _without_default(option: Value) -> Value:
    if not isinstance(option, Symbol):
        return option
    return Symbol(Reason.OPTION, option.kind, name=option.name, origin=option.origin)


def _forget_defaults(parser: Cell) -> None:
    parser.slots.update({_OPTION + k: _without_default(v) for k, v in _options(parser).items()})


def _options(parser: Cell) -> dict[str, Value]:
    slots = parser.slots.items()
    return {key.removeprefix(_OPTION): value for key, value in slots if key.startswith(_OPTION)}


@LIBRARY.row(f"{PARSER}.parse_args", "self, args=None, namespace=None")
def _parse(call: Call) -> Value:
    """Arguments that the program spells out, and a namespace that it fills, replace defaults."""
    namespace, listed = call.instance(NAMESPACE), items_of(call["args"])
    if isinstance(filled := call["namespace"], Instance):
        forget_attributes(call, filled, NONE)
    words = [as_text(each) for each in listed.values] if listed else []
    given = {(each or "").lstrip("-").partition("=")[0].replace("-", "_") for each in words}
    is_open = (listed and listed.exact and None in words) or not call.is_none("namespace")
    is_open = is_open or (bool(words) and _OWN_ACTION in call.owner.slots)
    for name, option in _options(call.owner).items():
        namespace.slots[name] = _without_default(option) if is_open or name in given else option
    return namespace


@LIBRARY.row(f"{PARSER}.parse_known_args", "self, args=None, namespace=None")
def _parse_known(call: Call) -> Value:
    return Items((_parse(call), call.unknown()))


@LIBRARY.row("os.getenv os.environ.get", "name")
def _environment(call: Call) -> Value:
    return Symbol(Reason.OPTION, name=call.text("name") or "")


LIBRARY.add_class(PARSER, transfer=lambda _: NONE)
LIBRARY.add_class(NAMESPACE)
LIBRARY.add_class("types.SimpleNamespace")
LIBRARY.add(
    f"{PARSER}.add_argument_group {PARSER}.add_mutually_exclusive_group",
    "self",
    lambda call: call.receiver,
)
LIBRARY.add(f"sys.exit exit quit os._exit {PARSER}.error", "self", lambda _: LIBRARY.never_returns)
LIBRARY.namespaces.update((PARSER, NAMESPACE, "types.SimpleNamespace"))
