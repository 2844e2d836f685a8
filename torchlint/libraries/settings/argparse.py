"""`argparse`: values that the user picks."""

from pathlib import PurePath

from torchlint.domain import guards
from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Class, Instance
from torchlint.domain.values import (
    FALSE,
    NONE,
    PATH,
    TRUE,
    Api,
    Cell,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    as_text,
    by_default,
    items_of,
    kind_of,
)
from torchlint.libraries.pytorch.distributed.ranks import LOCAL_RANK, give_role
from torchlint.libraries.settings.command_line import converted, given_for
from torchlint.libraries.stdlib.reflection import forget_attributes

PARSER, NAMESPACE = "argparse.ArgumentParser", "argparse.Namespace"
_OF_THE_LAUNCHER = ("--local_rank", "--local-rank")  # `torch.distributed.launch` passes these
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
        if call.get("required") == TRUE:
            known = None
        elif converts and cast == Api("pathlib.Path"):
            kind, known = PATH, Const(PurePath(as_text(default) or ""))
        elif converts and kind in ("int", "float"):
            known = converted(by_default(default), kind)
        option = Symbol(Reason.OPTION, kind, name=name, origin=call.event, default=known)
        if _spelling(call) in _OF_THE_LAUNCHER:
            give_role(call, option, LOCAL_RANK, known or NONE)
        call.owner.slots[_OPTION + name] = call.store.make_option(option, _spelling(call) or name)
    return call.unknown()


@LIBRARY.row(f"{PARSER}.set_defaults", "self", keeps_choices=True)
def _set_defaults(call: Call) -> Value:
    if call.rest.more_keywords:
        _forget_defaults(call.owner)
    for name, (value, _) in call.rest.keywords.items():
        old = call.owner.slots.get(_OPTION + name)
        kind, origin = (old.kind, old.origin) if isinstance(old, Symbol) else (None, None)
        default = converted(by_default(value), kind)
        kind = kind if default and kind_of(default) == kind else None
        option = Symbol(Reason.OPTION, kind, name=name, origin=origin, default=default)
        option.assumes = value.assumes
        call.owner.slots[_OPTION + name] = (
            option if value.assumes else call.store.make_option(option)
        )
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


def _flags_of(call: Call, option: Value) -> list[str]:
    added = option.origin if isinstance(option, Symbol) else None
    written = call.iterate(added["flags"]).values if added else ()
    return list(filter(None, map(as_text, written)))


def _command_line(call: Call) -> list[str]:
    """The words from the key `runs`, with each abbreviated flag spelt out."""
    project, words = call.host.project, list[str]()
    options = _options(call.owner).values() if project.arguments else ()
    flags = {flag for each in options for flag in _flags_of(call, each)}
    for word in project.arguments:
        flag, equals, text = word.partition("=")
        meant = [flag] if flag in flags else [each for each in flags if each.startswith(flag)]
        is_flag = flag.startswith("--") and flag != "--"
        if is_flag and len(meant) != 1 and call.event.name == "parse_args":
            project.unfollowed.append(f"no one option in sight is called `{flag}`")
        words.append(meant[0] + equals + text if is_flag and len(meant) == 1 else word)
    return words


def _from_command_line(call: Call, option: Value, words: list[str]) -> Value | None:
    """What the key `runs` gives an option, if anything."""
    added = option.origin if isinstance(option, Symbol) and words else None
    if not added or not isinstance(option, Symbol):
        return None
    flags = _flags_of(call, option)
    if flags and not flags[0].startswith("-"):
        is_first = not words[0].startswith("-") and option is _first_positional(call)
        text = words[0] if is_first else None
    else:
        text = given_for(words, flags)
    if text is None:
        return None
    if switch := _SWITCHES.get(as_text(added["action"]) or ""):
        return guards.negation(switch)
    is_plain = added["action"] == added["nargs"] == NONE and (option.kind or added["type"] == NONE)
    value = converted(Const(text), option.kind) if is_plain and option.kind != "bool" else None
    return value or _without_default(option)


def _first_positional(call: Call) -> Value | None:
    for option in _options(call.owner).values():
        if not next(iter(_flags_of(call, option)), "-").startswith("-"):
            return option
    return None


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
    line = _command_line(call) if call.is_none("args") else []
    for name, option in _options(call.owner).items():
        namespace.slots[name] = _without_default(option) if is_open or name in given else option
        if chosen := _from_command_line(call, option, line):
            namespace.slots[name] = chosen
    return namespace


@LIBRARY.row(f"{PARSER}.parse_known_args", "self, args=None, namespace=None")
def _parse_known(call: Call) -> Value:
    return Items((_parse(call), call.unknown()))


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
