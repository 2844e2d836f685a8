"""Pure functions of the standard library, which are really run where their arguments are known."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from torchlint.domain.library import Call, Transfer
from torchlint.domain.objects import Arguments
from torchlint.domain.values import (
    Const,
    Container,
    Items,
    Symbol,
    Value,
    by_default,
    content,
    kind_of,
    pairs,
)

MAX_ITEMS, MAX_TEXT, MAX_NUMBER = 256, 1000, 10**18
_MAX_NESTING = 8
_CONSTANTS = (bool, int, float, str, bytes, type(None), PurePath, re.Pattern, re.Match)
_RAISED = (ArithmeticError, TypeError, ValueError, LookupError, AttributeError, re.error)


class NotExact(Exception):
    """A value is not known, or too large to work with."""


@dataclass
class Reader:
    """Turns abstract values into Python's own."""

    used_default: bool = False

    def plain(self, value: Value, depth: int = 0) -> Any:
        if constant := by_default(value):
            self.used_default |= constant is not value
            return constant.value
        kind = value.kind if isinstance(value, Container) else "tuple"
        items = content(value) if isinstance(value, Container) else value
        is_listed = isinstance(items, Items) and items.exact and kind in ("tuple", "list", "dict")
        if not is_listed or not isinstance(items, Items) or depth > _MAX_NESTING:
            raise NotExact
        parts = [self.plain(each, depth + 1) for each in items.values]
        if items.fields == ("start", "stop", "step"):
            return slice(*parts)
        return {"tuple": tuple, "list": list, "dict": dict}[kind](parts)

    def call(self, function: Callable[..., Any], passed: Arguments) -> Any:
        if passed.open:
            raise NotExact
        try:
            placed = [self.plain(each.value) for each in passed.positional]
            named = {name: self.plain(each.value) for name, each in passed.keywords.items()}
            return function(*placed, **named)
        except _RAISED:
            raise NotExact from None


def abstract(call: Call, result: object) -> Value:
    """The reverse of `Reader.plain`."""
    if isinstance(result, (tuple, list, dict)) and len(result) <= MAX_ITEMS:
        parts = result.items() if isinstance(result, dict) else result
        items = Items(
            tuple(abstract(call, each) for each in parts),
            fields=getattr(result, "_fields", ()),
            node=call.node,
        )
        kind = "dict" if isinstance(result, dict) else "list"
        return items if isinstance(result, tuple) else call.container(kind, items)
    is_long = isinstance(result, (str, bytes)) and len(result) > MAX_TEXT
    is_huge = isinstance(result, int) and abs(result) > MAX_NUMBER
    if is_long or is_huge or not isinstance(result, _CONSTANTS):
        raise NotExact
    return Const(result, call.node)


def exactly(function: Callable[..., Any], otherwise: Transfer = Call.unknown) -> Transfer:
    """From the defaults of options, the result is unknown, and has a default of its own."""

    def transfer(call: Call) -> Value:
        reader = Reader()
        try:
            result = abstract(call, reader.call(function, call.event.passed or Arguments([])))
        except NotExact:
            return otherwise(call)
        if not reader.used_default:
            return result
        unknown = otherwise(call)
        if isinstance(unknown, Symbol) and unknown.origin is call.event and type(result) is Const:
            unknown.default = result
            unknown.kind = unknown.kind or (kind_of(result) if kind_of(result) == "str" else None)
        return unknown

    return transfer


def giving(kind: str | None) -> Transfer:
    return lambda call: call.unknown(kind)


def with_small_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose cost grows with a number that it is given."""

    def checked(*given: Any, **named: Any) -> Any:
        if any(type(each) is int and abs(each) > MAX_TEXT for each in (*given, *named.values())):
            raise NotExact
        return function(*given, **named)

    return checked


def entry(mapping: Container, key: str) -> Value | None:
    return next((value for each, value in pairs(mapping) if each == Const(key)), None)
