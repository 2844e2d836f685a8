"""Signatures of library functions, written as short strings, and binding arguments to them."""

import ast
import re
from dataclasses import dataclass
from functools import cache

from torchlint.domain.objects import Arguments, Passed
from torchlint.domain.values import NONE, Const, Items, Reason, Symbol, Value
from torchlint.syntax import ir

_PARAMETER = re.compile(r"(\*{0,2})(\w*)(?::(\w+))?(?:=(\([^)]*\)|[^,]+))?")


@dataclass(frozen=True, slots=True)
class Signature:
    """Parsed from text such as "input:tensor, *size, dim=-1". A mark says what is taken."""

    positional: tuple[str, ...]
    rest: str | None  # the `*` parameter, which is bound to `Items`
    defaults: dict[str, Value | None]  # for every named parameter
    marks: dict[str, str]
    optional: frozenset[str]  # the parameters that have a default

    def bind(self, passed: Arguments) -> tuple[dict[str, Value], dict[str, ir.Node | None]]:
        """The value of each parameter, and the expressions of those that were given.

        Binding never fails: what is missing is unknown, and unexpected keywords are kept.
        """
        args: dict[str, Value] = {}
        given: dict[str, ir.Node | None] = {}
        for name, placed in zip(self.positional, passed.positional):  # noqa: B905 (slow to call)
            args[name], given[name] = placed
        if self.rest:
            extra = passed.positional[len(self.positional) :]
            args[self.rest] = _rest(extra, passed.unplaced)
            if extra:
                given[self.rest] = extra[0].node
        is_spread = passed.unplaced is not None
        for name, default in self.defaults.items():
            if name not in args:
                may_be_given = passed.more_keywords or (is_spread and name in self.positional)
                args[name] = Symbol(Reason.PARAMETER) if may_be_given or not default else default
        for name, placed in passed.keywords.items():
            args[name], given[name] = placed
        return args, given


def _rest(extra: list[Passed], unplaced: tuple[Value, ...] | None) -> Items:
    values = tuple([each.value for each in extra])
    return Items(values + (unplaced or ()), exact=unplaced is None)


def _default(text: str) -> Value:
    if text == "None":
        return NONE
    value = ast.literal_eval(text)
    return Items(tuple(map(Const, value))) if isinstance(value, tuple) else Const(value)


@cache
def signature(text: str) -> Signature:
    positional, rest, keyword_only = [], None, False
    defaults: dict[str, Value | None] = {}
    marks = {}
    for star, name, mark, default in _PARAMETER.findall(text):
        if mark:
            marks[name] = mark
        if star == "*":
            rest, keyword_only = name or None, True
        elif name and not star:
            defaults[name] = _default(default) if default else None
            if not keyword_only:
                positional.append(name)
    optional = frozenset(name for name, default in defaults.items() if default)
    return Signature(tuple(positional), rest, defaults, marks, optional)
