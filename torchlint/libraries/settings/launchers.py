"""Libraries that call a script's main function, or fill its dataclass, from the command line."""

from collections.abc import Sequence

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Class, Function, Passed, Wrapped
from torchlint.domain.values import Api, Reason, Symbol, Value, kind_of
from torchlint.libraries.settings.command_line import given_for, option, record
from torchlint.libraries.stdlib.records import is_record
from torchlint.syntax import ir

_DECORATE, _FIRST_RECORD = "draccus.<decorate>", "draccus.<record>"
# With one of these, the values come from somewhere else than the defaults and the run's words.
_OTHER_SOURCES = ("args", "command", "config_path", "default", "set_defaults")
_FILE_FLAGS = ("--config", "--config_path")


def _has_other_source(call: Call) -> bool:
    rest = call.rest
    return rest.open or bool(rest.positional) or not rest.keywords.keys().isdisjoint(_OTHER_SOURCES)


def _function_in(target: Value) -> Function | None:
    while isinstance(target, Wrapped) and target.kind == "within":
        target = target.callee
    return target if isinstance(target, Function) else None


def _unfollowed(call: Call) -> Value:
    call.escape(call.receiver)
    return Symbol(Reason.OPTION)


def _argument(call: Call, function: Function, parameter: ir.Parameter) -> Value:
    words, default = call.host.project.arguments, function.defaults.get(parameter.name)
    cls = None if default else call.host.annotation_of(function, parameter)
    if isinstance(cls, Class) and is_record(cls):
        return record(call, cls, {}, words, f"{parameter.name}.")
    stated = parameter.annotation.text if parameter.annotation else None
    may_be_converted = default and {stated, kind_of(default)} == {"int", "float"}
    return option(call, parameter.name, None if may_be_converted else default, words)


def _has_loose_words(words: Sequence[str]) -> bool:
    """Words that follow no flag fill parameters by position."""
    before = ("", *words)
    return any(
        not word.startswith("-") and (not last.startswith("-") or "=" in last)
        for last, word in zip(before, words, strict=False)
    )


@LIBRARY.row("fire.Fire typer.run jsonargparse.CLI jsonargparse.auto_cli", "component=None")
def _launch(call: Call) -> Value:
    function, words = _function_in(call.receiver), call.host.project.arguments
    if function is None or _has_other_source(call) or _has_loose_words(words):
        return _unfollowed(call)
    parameters = function.node.parameters
    named = {each.name: each for each in parameters if not each.kind.startswith("*")}
    if any(given_for(words, [flag]) and flag[2:] not in named for flag in _FILE_FLAGS):
        return _unfollowed(call)
    options = {name: Passed(_argument(call, function, each)) for name, each in named.items()}
    kinds = {each.kind for each in parameters}
    more = (Symbol(Reason.OPTION),) if "*" in kinds else None
    return call.host.call(call.receiver, Arguments([], options, more, "**" in kinds), call.node)


@LIBRARY.row("tyro.cli simple_parsing.parse pyrallis.parse draccus.parse", "config_class")
def _parse_into(call: Call) -> Value:
    if not isinstance(call.receiver, Class):
        return _launch(call)
    return _unfollowed(call) if _has_other_source(call) else _filled(call, call.receiver)


def _filled(call: Call, cls: Value | None) -> Value:
    words = call.host.project.arguments
    if cls is None or given_for(words, ["--config_path"]):
        return Symbol(Reason.OPTION)
    return record(call, cls, {}, words)


@LIBRARY.row("pyrallis.wrap draccus.wrap", "config_path=None")
def _wrap(call: Call) -> Value:
    return Api(_DECORATE) if call.is_none("config_path") else call.unknown()


@LIBRARY.row(_DECORATE, "function")
def _decorate(call: Call) -> Value:
    return Wrapped("launched", call.receiver, Arguments.of(Api(_FIRST_RECORD), call.receiver))


@LIBRARY.row(_FIRST_RECORD, "function")
def _first_record(call: Call) -> Value:
    function = _function_in(call.receiver)
    if function is None or not function.node.parameters:
        return Symbol(Reason.OPTION)
    return _filled(call, call.host.annotation_of(function, function.node.parameters[0]))


@LIBRARY.row("absl.app.run", "main")
def _run_app(call: Call) -> Value:
    return call.invoke(call.receiver, Symbol(Reason.OPTION))
