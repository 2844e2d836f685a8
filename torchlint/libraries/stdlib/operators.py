"""Arithmetic and comparisons on anything that is not a tensor or an array."""

import operator
import re
from collections.abc import Callable
from typing import Any

from torchlint.domain import guards
from torchlint.domain.join import inexact
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Class, Function, Instance, mapping_of
from torchlint.domain.shapes import as_dim, factors, product
from torchlint.domain.slots import AT_LEAST, CONTENT, PREFIX, SWITCHED
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import (
    FALSE,
    NONE,
    PATH,
    TRUE,
    Api,
    Choice,
    Const,
    Container,
    Items,
    Predicate,
    Reason,
    Symbol,
    Value,
    as_int,
    as_text,
    by_default,
    content,
    items_of,
    kind_of,
    number_kind,
    pairs,
)
from torchlint.libraries.stdlib.enums import compare_members, is_member
from torchlint.libraries.stdlib.reflection import type_test

_MAX_REPEATED = 64
_MAX_FOLDED = 10**18
_NUMBERED_NAME = re.compile(r"\w*%[ds]\w*")


def folded(function: Callable[..., Any], *operands: object) -> Const | None:
    """The result on constants, unless it raises or may be huge."""
    numbers = [abs(each) for each in operands if isinstance(each, int)]
    if function in (operator.pow, operator.lshift) and max(numbers, default=0) > 1024:
        return None
    if function in (operator.mul, operator.mod) and isinstance(operands[0], (str, bytes)):
        is_name = function is operator.mod and _NUMBERED_NAME.fullmatch(str(operands[0]))
        if not is_name:
            return None
    if function is operator.mul and isinstance(operands[1], (str, bytes)):
        return None
    try:
        result = function(*operands)
    except (ArithmeticError, TypeError, ValueError, LookupError):
        return None
    if isinstance(result, (str, bytes)) and len(result) > 1000:
        return None
    return None if isinstance(result, int) and abs(result) > _MAX_FOLDED else Const(result)


def computed(call: Call, function: Callable[..., Any], kind: str | None, *operands: Value) -> Value:
    """A constant from constants; else a symbol, with a default if the operands have theirs."""
    constants = [each.value for each in operands if isinstance(each, Const)]
    if len(constants) == len(operands) and (result := folded(function, *constants)):
        result.node = call.node
        return result
    symbol = call.unknown(kind)
    usual = [each.value for each in map(by_default, operands) if each and each != NONE]
    if len(usual) == len(operands):
        symbol.default = folded(function, *usual)
    return symbol


def text_after(call: Call, prefix: str) -> Symbol:
    """An unknown text of which the start is known."""
    text = call.unknown("str")
    text.slots[PREFIX] = Const(prefix)
    return text


def _result_kind(name: str, left: Value, right: Value) -> str | None:
    if kind_of(left) == "str" and name in ("add", "mul", "mod"):
        return "str"
    if name == "truediv" and kind_of(left) == PATH:
        return PATH
    kinds = {number_kind(left), number_kind(right)}
    if None in kinds:
        return None
    if name == "truediv" or "float" in kinds:
        return "float"
    return "number" if name == "pow" or "number" in kinds else "int"


def _may_be_data(items: Items) -> bool:
    """Several numbers times an unknown may be weights times an array, and no repetition."""
    return len(items.values) > 1 and all(map(number_kind, items.values))


def _sequence_operation(call: Call, name: str, left: Value, right: Value) -> Value | None:
    if name == "or" and mapping_of(left) and mapping_of(right):
        return call.invoke("dict", left, right)
    if name == "mul" and number_kind(left):
        left, right = right, left
    first, second = items_of(left), items_of(right)
    if name == "add" and (first or second):
        unknown = Items((Symbol(Reason.ELEMENT),), exact=False)
        parts = first or unknown, second or unknown
        items = Items(parts[0].values + parts[1].values, parts[0].exact and parts[1].exact)
        if not (first and second):  # a list plus an array is an array
            return None
    elif name == "mul" and first and number_kind(right):
        times = as_int(right)
        fits = times is not None and first.exact and times * len(first.values) <= _MAX_REPEATED
        items = Items(first.values * (times or 0)) if fits else inexact(first.values)
    elif name == "mul" and first and isinstance(left, Container) and not _may_be_data(first):
        items = inexact(first.values)
    else:
        return None
    return call.container("list", items) if isinstance(left, Container) else items


def _arithmetic(name: str, function: Callable[[Any, Any], Any]) -> Transfer:
    def transfer(call: Call) -> Value:
        left, right = call["left"], call["right"]
        if sequence := _sequence_operation(call, name, left, right):
            return sequence
        if name == "floordiv" and left is right and type(left) is Symbol and not presumed(left):
            return Const(1)
        result = computed(call, function, _result_kind(name, left, right), left, right)
        if isinstance(result, Symbol) and name in ("add", "mod") and (start := as_text(left)):
            result.slots[PREFIX] = Const(start.partition("%")[0])
        if name == "mul" and isinstance(result, Symbol) and result.kind == "int":
            result.factors = factors([product([as_dim(left), as_dim(right)])])
        return result

    return transfer


def _switched_test(
    function: Callable[[Any, Any], Any], number: Value, bound: Value
) -> Value | None:
    """A comparison that asks no more than a switch does, as `world_size > 1`."""
    if not isinstance(number, Symbol) or not isinstance(bound, Const) or kind_of(bound) != "int":
        return None
    if number.merged and any(SWITCHED in getattr(e, "slots", ()) for _, e in number.merged):
        ways = [
            (
                guard,
                folded(function, each.value, bound.value)
                if type(each) is Const
                else _switched_test(function, each, bound),
            )
            for guard, each in number.merged
        ]
        known = tuple((guard, each) for guard, each in ways if guard and each)
        return guards.condition(Choice(known)) if len(known) == len(ways) else None
    if not isinstance(switched := number.slots.get(SWITCHED), Items):
        return None
    switch, (idle, least, limit) = switched.values[0], map(as_int, (*switched.values[1:], bound))
    if idle is None or least is None or limit is None:
        return None
    outcomes = {function(max(least, limit + step), limit) for step in (-1, 0, 1)}
    if len(outcomes | {function(least, limit)}) > 1:
        return None
    is_on, is_off = outcomes.pop(), function(idle, limit)
    return Const(is_on) if is_on == is_off else switch if is_on else guards.negation(switch)


def _bounded_test(function: Callable[[Any, Any], Any], number: Value, bound: Value) -> Value | None:
    """A comparison that every number from the least one on answers alike."""
    least = as_int(number.slots.get(AT_LEAST, NONE)) if type(number) is Symbol else None
    limit = as_int(bound) if type(bound) is Const else None
    if least is None or limit is None:
        return None
    outcomes = {function(each, limit) for each in (least, max(least, limit), max(least, limit + 1))}
    return Const(outcomes.pop()) if len(outcomes) == 1 else None


def _known_test(function: Callable[[Any, Any], Any], number: Value, bound: Value) -> Value | None:
    return _switched_test(function, number, bound) or _bounded_test(function, number, bound)


def _ordering(symbol: str, function: Callable[[Any, Any], Any]) -> Transfer:
    def transfer(call: Call) -> Value:
        left, right = call["left"], call["right"]
        if isinstance(left, Const) and isinstance(right, Const):
            return folded(function, left.value, right.value) or call.unknown("bool")
        if kind_of(left) is None and kind_of(right) is None:
            return call.unknown()
        return _known_test(function, left, right) or Predicate(symbol, (left, right))

    return transfer


def _are_distinct(*values: Value) -> bool:
    return all(isinstance(each, Api) and each.name in LIBRARY.distinct for each in values)


def _are_two_objects(left: Value, right: Value) -> bool:
    """Classes and functions are made once. Instances may stand for several, as in a loop."""
    kinds = [
        isinstance(each, (Class, Function))
        or (isinstance(each, Api) and each.name in LIBRARY.bases)
        for each in (left, right)
    ]
    return left != right and all(kinds)


def equal(call: Call, left: Value, right: Value) -> Value:
    if test := type_test(left, right):
        return test
    if isinstance(left, Const):
        left, right = right, left
    if isinstance(left, Const) and isinstance(right, Const):
        return TRUE if left.value == right.value else FALSE
    if isinstance(left, Items) and isinstance(right, Items) and left.exact and right.exact:
        same: Value = TRUE if len(left.values) == len(right.values) else FALSE
        for one, other in zip(left.values, right.values, strict=False):
            same = guards.both(same, equal(call, one, other))
        return same
    if left is right and kind_of(left) == "int":
        return TRUE
    if kind_of(left) == "bool" and right in (TRUE, FALSE):
        return guards.condition(left) if right == TRUE else guards.negation(guards.condition(left))
    if isinstance(right, Const) and isinstance(left, (Symbol, Predicate)):
        return _known_test(operator.eq, left, right) or Predicate("in", (left, right))
    if isinstance(left, (Api, Class, Function)) and left == right:
        return TRUE
    if _are_distinct(left, right) or _are_two_objects(left, right):
        return FALSE
    if isinstance(right, Const) and isinstance(left, (Items, Container, Class, Function)):
        return FALSE
    if (
        call.store.is_exact
        and type(left) is type(right) is Container
        and (first := items_of(left))
        and (second := items_of(right))
    ):
        return equal(call, first, second)
    if (same_member := compare_members(left, right)) is not None:
        return TRUE if same_member else FALSE
    if kind_of(left) is None and kind_of(right) is None:
        return call.unknown()
    return Predicate("==", (left, right))


@LIBRARY.row("operator.ne", "left, right")
def _unequal(call: Call) -> Value:
    same = equal(call, call["left"], call["right"])
    is_unknown = isinstance(same, Symbol) and same.origin is call.event
    return same if is_unknown else guards.negation(same)


@LIBRARY.row("operator.is", "left, right")
def _identical(call: Call) -> Value:
    left, right = call["left"], call["right"]
    if test := type_test(left, right):
        return test
    if isinstance(left, Const):
        left, right = right, left
    if not isinstance(right, Const):
        if left == right:
            return TRUE
        are_apart = (
            _are_distinct(left, right)
            or _are_two_objects(left, right)
            or (is_member(left) and is_member(right))
        )
        return FALSE if are_apart else call.unknown("bool")
    if isinstance(left, Const):
        return TRUE if left == right else FALSE
    if isinstance(left, Symbol) and left.kind and left.reason is Reason.COMPUTED and right == NONE:
        return FALSE
    if isinstance(left, Api) and (left.name in LIBRARY.bases or left.name in LIBRARY.rows):
        return FALSE
    if isinstance(left, Tensor) and left.is_inferred and left.merged:
        return Predicate("in", (left.identity, right))
    return Predicate("in", (left, right)) if isinstance(left, (Symbol, Predicate, Api)) else FALSE


@LIBRARY.row("operator.in", "left, right")
def _contains(call: Call) -> Value:
    subject, holder = call["left"], call["right"]
    if isinstance(subject, Const) and isinstance(holder, Const):
        return folded(operator.contains, holder.value, subject.value) or call.unknown("bool")
    if (
        isinstance(holder, Instance)
        and not mapping_of(holder)
        and (own := call.host.method(holder, "__contains__"))
    ):
        return guards.condition(call.invoke(own, subject))
    if isinstance(holder, Api) and f"{holder.name}.__contains__" in LIBRARY.rows:
        return call.invoke(f"{holder.name}.__contains__", subject)
    if mapping := mapping_of(holder):
        call.host.fill_registry(mapping, subject)
        items = Items(tuple(key for key, _ in pairs(mapping)), content(mapping).exact)
    elif isinstance(holder, (Items, Container)) or (
        isinstance(holder, Class) and CONTENT in holder.slots
    ):
        items = holder if isinstance(holder, Items) else content(holder)
    else:
        return Predicate("contains", (holder, subject))
    if test := type_test(subject, items):
        return test
    are_members = all(map(is_member, (subject, *items.values)))
    are_members |= all(
        each == subject or _are_two_objects(subject, each) for each in items.values
    ) and isinstance(subject, (Api, Class, Function))
    if items.exact and (are_members or _are_distinct(subject, *items.values)):
        return TRUE if subject in items.values else FALSE
    if not items.exact or not all(isinstance(each, Const) for each in items.values):
        return call.unknown("bool")
    if isinstance(subject, Const) or not items.values:
        return TRUE if any(equal(call, subject, each) is TRUE for each in items.values) else FALSE
    return Predicate("in", (subject, *items.values))


def _unary(function: Callable[[Any], Any]) -> Transfer:
    return lambda call: computed(call, function, number_kind(call.receiver), call.receiver)


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
for _name in (*_BINARY, "lshift", "rshift"):
    LIBRARY.add(
        f"operator.{_name}", "left, right", _arithmetic(_name, getattr(operator, f"__{_name}__"))
    )
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    LIBRARY.add(f"operator.{_name}", "left, right", _ordering(_symbol, getattr(operator, _name)))
for _name in ("neg", "pos", "invert"):
    LIBRARY.add(f"operator.{_name}", "operand", _unary(getattr(operator, _name)))
LIBRARY.add("operator.eq", "left, right", lambda call: equal(call, call["left"], call["right"]))
