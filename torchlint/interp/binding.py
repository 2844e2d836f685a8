"""How the arguments of a call meet the parameters of a project function."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from torchlint.domain.objects import Arguments, Function, Instance, Scope
from torchlint.domain.values import Const, Container, Items, Reason, Symbol, Value, is_unknown
from torchlint.interp import definitions
from torchlint.interp.state import Run
from torchlint.syntax import ir


class _Form(NamedTuple):
    """How a function takes its arguments."""

    positional: tuple[str, ...]
    named: frozenset[str]
    required: tuple[str, ...]
    takes_more: bool
    takes_any_keyword: bool


@lru_cache(maxsize=4096)
def _form_of(definition: ir.Function) -> _Form:
    named = [each for each in definition.parameters if not each.kind.startswith("*")]
    kinds = [each.kind for each in definition.parameters]
    return _Form(
        tuple(each.name for each in named if each.kind == "positional"),
        frozenset(each.name for each in named),
        tuple(each.name for each in named if not each.default),
        "*" in kinds or (len(kinds) == 1 and definition.name == "__init__"),
        "**" in kinds,
    )


def misfit(definition: ir.Function, arguments: Arguments) -> dict[str, object] | None:
    """An argument that a function does not take, or a parameter that it does not get."""
    form, keywords = _form_of(definition), arguments.keywords
    if len(arguments.positional) > len(form.positional) and not form.takes_more:
        return {"parameter": None, "is_missing": False}
    if not (form.takes_any_keyword or form.named.issuperset(keywords)):
        return {"parameter": min(keywords.keys() - form.named), "is_missing": False}
    placed = form.positional[: len(arguments.positional)]
    for name in () if arguments.open else form.required:
        if name not in placed and name not in keywords:
            return {"parameter": name, "is_missing": True}
    return None


def bind(run: Run, function: Function, arguments: Arguments, scope: Scope, node: ir.Node) -> None:
    positional = [each.value for each in reversed(arguments.positional)]
    keywords = {k: e.value for k, e in arguments.keywords.items()} if arguments.keywords else {}
    first = arguments.unplaced[0] if arguments.unplaced and not positional else None
    if isinstance(first, Instance) and function.owner in first.lineage:
        positional.append(first)  # a wrapper hands on `*args`, which start with the object
    value: Value | None
    for parameter in function.node.parameters:
        name, kind = parameter.name, parameter.kind
        if kind == "*":
            rest = (*reversed(positional), *(arguments.unplaced or ()))
            value, positional = Items(rest, exact=arguments.unplaced is None), []
        elif kind == "**":
            entries = tuple(Items((Const(key), each)) for key, each in keywords.items())
            value = run.store.new(
                Container("dict", Items(entries, not arguments.more_keywords), node)
            )
        elif positional and kind == "positional":
            value = positional.pop()
        else:
            value = keywords.pop(name, None)
            if value is None and not arguments.open:
                value = function.defaults.get(name)
        if parameter.annotation and kind[0] != "*" and (value is None or is_unknown(value)):
            value = definitions.annotated(run, function, parameter, value)
        scope.slots[name] = value or Symbol(Reason.PARAMETER, name=name)
