"""Click: each decorator binds one parameter to an option, and a command's call takes none."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Passed, Wrapped
from torchlint.domain.values import (
    FALSE,
    NONE,
    Api,
    Const,
    Reason,
    Symbol,
    Value,
    as_text,
    by_default,
    items_of,
    kind_of,
)
from torchlint.libraries.settings.command_line import converted, given_for

_BIND, _COMMAND, _RUN = "click.<bind>", "click.<command>", "click.<run>"
# Any other keyword, such as `callback` or `multiple`, makes something else of the default.
_PLAIN_KEYWORDS = frozenset(
    "declarations default type is_flag required help metavar show_default hidden".split()
)
_KINDS: dict[Value, str] = {Api(each): each for each in ("int", "float", "str", "bool")}


def _name_among(declarations: list[str]) -> str:
    """A plain name, else the first flag with the most dashes."""
    plain = (each for each in declarations if each.isidentifier())
    flags = (each.partition("/")[0].strip() for each in declarations)
    longest = max(flags, key=lambda each: each.startswith("--"))
    return next(plain, longest.lstrip("-").replace("-", "_").lower())


def _value(call: Call, name: str, declarations: list[str]) -> Value:
    is_switch = any("/" in each for each in declarations) or call.flag("is_flag")
    default = by_default(FALSE if is_switch and call.is_none("default") else call["default"])
    kind = kind_of(default) if default and call.is_none("type") else _KINDS.get(call["type"])
    is_plain = _PLAIN_KEYWORDS.issuperset(call.event.args) and not call.rest.open
    if not is_plain or (kind is None and default != NONE):
        return Symbol(Reason.OPTION, name=name)
    flags = [part.strip() for each in declarations for part in each.split("/")]
    text = given_for(call.host.project.arguments, [each for each in flags if each[:1] == "-"])
    if text is not None:
        given = converted(Const(text), kind) if kind in ("int", "float", "str") else None
        return given or Symbol(Reason.OPTION, name=name)
    if default is None or kind != kind_of(default) or default == NONE:
        is_blank = default == NONE and call.flag("required") is False
        kind, default = None, NONE if is_blank else None
    return call.store.make_option(Symbol(Reason.OPTION, kind, name=name, default=default))


@LIBRARY.row(
    "click.option", "*declarations, default=None, type=None, is_flag=False, required=False"
)
def _option(call: Call) -> Value:
    listed = items_of(call["declarations"])
    texts = [as_text(each) or "" for each in listed.values] if listed and listed.exact else []
    if not texts or not all(texts) or "expose_value" in call.event.args:
        return call.unknown()
    name = _name_among(texts)
    return Wrapped("partial", Api(_BIND), Arguments.of(Const(name), _value(call, name, texts)))


@LIBRARY.row("click.argument", "name")
def _argument(call: Call) -> Value:
    name = (call.text("name") or "").replace("-", "_").lower()
    bound = Arguments.of(Const(name), Symbol(Reason.OPTION, name=name))
    return Wrapped("partial", Api(_BIND), bound) if name else call.unknown()


@LIBRARY.row(_BIND, "name, value, function", keeps_choices=True)
def _bind(call: Call) -> Value:
    bound = {call.text("name") or "": Passed(call["value"])}
    return Wrapped("partial", call["function"], Arguments([], bound))


# As the `type` of an option, each stands for the type of its values.
LIBRARY.add("click.IntRange", "", lambda _: Api("int"))
LIBRARY.add("click.FloatRange", "", lambda _: Api("float"))


@LIBRARY.row("click.command", "name=None")
def _command(call: Call) -> Value:
    if "cls" in call.event.args or "context_settings" in call.event.args:
        return call.unknown()
    is_bare = not isinstance(call.receiver, (Const, Symbol))
    return _as_command(call) if is_bare else Api(_COMMAND)


@LIBRARY.row(_COMMAND, "function")
def _as_command(call: Call) -> Value:
    return Wrapped("partial", Api(_RUN), Arguments.of(call.receiver))


@LIBRARY.row(_RUN, "function")
def _run(call: Call) -> Value:
    """Decorators that are not known may have added more options."""
    if call.rest.values() or call.rest.open:  # it is given a command line of its own
        call.escape(call.receiver)
        return call.unknown()
    call.host.call(call.receiver, Arguments([], more_keywords=True), call.node)
    return call.unknown()
