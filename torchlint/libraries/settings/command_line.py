"""The words of a command line, and dataclasses that are filled from them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import PurePath

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Class, Instance, Passed, mapping_of
from torchlint.domain.values import (
    NONE,
    PATH,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    by_default,
    items_of,
    kind_of,
)
from torchlint.libraries.settings.files import read_settings
from torchlint.libraries.settings.values import as_value
from torchlint.libraries.stdlib.exact import entry
from torchlint.libraries.stdlib.records import default_of, is_record, parameters_of
from torchlint.project.settings.parsing import JSON, YAML

USUAL_RECORD = "<usual_record>"  # makes a dataclass whose fields are options with their defaults
_HF_PARSER = "transformers.HfArgumentParser"
_CONVERSIONS = {"int": int, "float": float, PATH: PurePath}
_MAX_NESTING = 4


def given_for(words: Sequence[str], flags: Collection[str]) -> str | None:
    """The word after the last of these flags. It is empty if none follows."""
    found = None
    for word, following in zip(words, (*words[1:], ""), strict=False):
        flag, has_value, text = word.partition("=")
        if flag in flags:
            found = text if has_value else following
    return found


def converted(value: Const | None, kind: str | None) -> Const | None:
    """Text as a parser converts it for an option of this kind."""
    if value is None or not isinstance(value.value, str) or kind not in _CONVERSIONS:
        return value
    with suppress(ValueError):
        return Const(_CONVERSIONS[kind](value.value), value.node, value.assumes)
    return None


def option(
    call: Call, name: str, default: Value | None, words: Sequence[str], depth: int = 0
) -> Value:
    """A field or a parameter that `--name` sets."""
    if isinstance(default, Instance) and isinstance(default.cls, Class) and is_record(default.cls):
        held = {k: v for k, v in default.slots.items() if k in parameters_of(default.cls)}
        return record(call, default.cls, held, words, f"{name}.", depth + 1)
    known = by_default(default) if default else None
    kind = kind_of(known) if known and known != NONE else None
    spellings = {name, name.replace("_", "-")}
    negations = ("", "no", "no-", "no_")
    text = given_for(words, {f"--{no}{each}" for each in spellings for no in negations})
    if text is not None:
        given = converted(Const(text), kind) if kind in ("int", "float", "str") else None
        return given or Symbol(Reason.OPTION, kind, name=name)
    if known and known.assumes:  # it comes from a file
        return known
    return call.store.make_option(Symbol(Reason.OPTION, kind, name=name, default=known))


def record(
    call: Call,
    cls: Value,
    held: dict[str, Value],
    words: Sequence[str],
    prefix: str = "",
    depth: int = 0,
) -> Value:
    """A dataclass whose fields are options. `held` replaces their defaults."""
    if not isinstance(cls, Class) or not is_record(cls) or depth > _MAX_NESTING:
        return Symbol(Reason.OPTION)
    defaults = {name: held.get(name) or default_of(call, cls, name) for name in parameters_of(cls)}
    options = {k: Passed(option(call, prefix + k, v, words, depth)) for k, v in defaults.items()}
    made = call.host.call(cls, Arguments([], options), call.node)
    if isinstance(made, Instance):  # a constructor that could not be followed has set them too
        for name in (each for each in options if each not in made.slots):
            call.store.write(made, name, options[name].value)
    return made


def _records(call: Call, settings: Value) -> Value:
    classes = call.owner.slots.get("dataclass_types", NONE)
    listed, mapping = items_of(classes) or Items((classes,)), mapping_of(settings)
    if not listed.exact or (settings != NONE and not mapping):
        return call.unknown()
    words, made = () if mapping else call.host.project.arguments, []
    for cls in listed.values:
        names = parameters_of(cls) if isinstance(cls, Class) and mapping else []
        held = {name: value for name in names if mapping and (value := entry(mapping, name))}
        made.append(record(call, cls, held, words))
    return Items(tuple(made))


@LIBRARY.row(f"{_HF_PARSER}.parse_args_into_dataclasses", "self")
def _parse_arguments(call: Call) -> Value:
    return call.unknown() if call.rest.values() or call.rest.open else _records(call, NONE)


def _parse_file(call: Call, dialect: str) -> Value:
    tree = read_settings(call, next(iter(call.rest.values()), NONE), dialect)
    return _records(call, as_value(call, tree)) if tree else call.unknown()


LIBRARY.add(USUAL_RECORD, "cls", lambda call: record(call, call["cls"], {}, ()))
LIBRARY.add_class(_HF_PARSER, "dataclass_types=None")
LIBRARY.add(f"{_HF_PARSER}.parse_json_file", "self", lambda call: _parse_file(call, JSON))
LIBRARY.add(f"{_HF_PARSER}.parse_yaml_file", "self", lambda call: _parse_file(call, YAML))
LIBRARY.add(f"{_HF_PARSER}.parse_dict", "self, args", lambda call: _records(call, call["args"]))
