"""Strings and regular expressions."""

import re
import string
from collections.abc import Callable
from typing import Any

from torchlint.domain.join import inexact
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.values import Const, Predicate, Stream, Symbol, Value
from torchlint.libraries.stdlib.exact import NotExact, exactly, giving, with_small_numbers
from torchlint.libraries.stdlib.operators import text_after

_GIVE_TEXT = """
    lower upper strip lstrip rstrip replace title capitalize casefold removeprefix removesuffix
    zfill ljust rjust center
"""
_PLAIN_SPEC = re.compile(r"\D*(\d{1,2}(\D+\d{1,2})?)?\D*")
# A pattern with a repeated group, or with many repeats, can take exponential time.
_REPEATED_GROUP, _REPEAT = re.compile(r"\)[*+{]"), re.compile(r"[*+?{]")
_MAX_REPEATS, _MAX_SEARCHED = 4, 80


def formatted(template: str, *values: Any, **named: Any) -> str:
    """`str.format`, without attribute lookups and huge widths."""
    for _, field, spec, _ in string.Formatter().parse(template):
        is_plain = not field or field.isalnum() or field.isidentifier()
        if not is_plain or "{" in (spec or "") or not _PLAIN_SPEC.fullmatch(spec or ""):
            raise NotExact
    return template.format(*values, **named)


def _unknown_text(call: Call) -> Value:
    if isinstance(call.receiver, Symbol) and call.event.name in ("lower", "strip"):
        return call.receiver  # so that tests of an option still agree
    return call.unknown("str")


def _unknown_test(call: Call) -> Value:
    if isinstance(call.receiver, Symbol):
        return Predicate(call.event.name, (call.receiver, *call.rest.values()))
    return call.unknown("bool")


def _unknown_words(call: Call) -> Value:
    return call.container("list", inexact([call.unknown("str")]))


@LIBRARY.row("str.join", "self, iterable")
def _join(call: Call) -> Value:
    words = call.iterate(call["iterable"]) if isinstance(call["iterable"], Stream) else None
    return call.invoke("str.<join>", call.receiver, words or call["iterable"])


def _unknown_format(call: Call) -> Value:
    return text_after(call, (call.text("self") or "").partition("{")[0])


def _searching(function: Callable[..., Any]) -> Transfer:
    def bounded(pattern: Any, *others: Any, **named: Any) -> Any:
        text = str(getattr(pattern, "pattern", pattern))
        is_long = any(len(str(each)) > _MAX_SEARCHED for each in (*others, *named.values()))
        if is_long or _REPEATED_GROUP.search(text) or len(_REPEAT.findall(text)) > _MAX_REPEATS:
            raise NotExact
        return function(pattern, *others, **named)

    return exactly(bounded)


def _add_methods(names: str, otherwise: Transfer) -> None:
    for name in names.split():
        LIBRARY.add(
            f"str.{name}", "self", exactly(with_small_numbers(getattr(str, name)), otherwise)
        )


_add_methods(_GIVE_TEXT, _unknown_text)
_add_methods("startswith endswith isdigit isalpha isnumeric islower isupper", _unknown_test)
_add_methods("split rsplit splitlines", _unknown_words)
_add_methods("count find rfind index", giving("int"))
_add_methods("partition rpartition", giving(None))
LIBRARY.add("str.<join>", "self", exactly(str.join, giving("str")))
for _name in ("str.format", "<f-string>"):
    LIBRARY.add(_name, "self", exactly(formatted, _unknown_format), keeps_choices=True)
LIBRARY.add("str.<subscript>", "self", exactly(str.__getitem__, giving("str")))
LIBRARY.add("repr", "", exactly(repr, giving("str")))
for _name in ("compile", "match", "search", "fullmatch", "findall", "split", "sub"):
    LIBRARY.add(f"re.{_name}", "", _searching(getattr(re, _name)))
    if _name != "compile":
        LIBRARY.add(f"Pattern.{_name}", "self", _searching(getattr(re.Pattern, _name)))
for _name in ("group", "groups", "groupdict", "start", "end", "span"):
    LIBRARY.add(f"Match.{_name}", "self", exactly(getattr(re.Match, _name)))
LIBRARY.constants.update({f"re.{each}": Const(int(re.IGNORECASE)) for each in ("I", "IGNORECASE")})
LIBRARY.harmless.update(("Pattern", "Match"))
