"""The one way in which values from different paths become one."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeVar

from torchlint.domain import guards
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import Shape
from torchlint.domain.tensors import Array, Tensor, assumed_of
from torchlint.domain.values import (
    ALWAYS,
    MISSING,
    NUMBER_KINDS,
    Alternatives,
    Cell,
    Choice,
    Const,
    Guard,
    Items,
    Reason,
    Symbol,
    Value,
    kind_of,
)

MAX_ALTERNATIVES = 6
MAX_MENU_ITEMS = 2
MAX_INEXACT_ITEMS = 48
_AGREED_FACTS = ("dtype", "device", "requires_grad", "is_leaf", "order", "base")
T = TypeVar("T")


def join(alternatives: Iterable[tuple[Guard, Value]]) -> Value:
    """A value that claims only what holds for each alternative, under its guard."""
    given = [each for each in alternatives if each[1] is not MISSING]
    if not given:
        return MISSING
    values: list[Any] = [value for _, value in given]
    if values.count(values[0]) == len(values):
        return given[0][1]
    flat = tuple(given)
    if Choice in map(type, values):
        flat = tuple(_flattened(given))
        values = [value for _, value in flat]
    kind = _agreed(map(type, values))
    if kind is Tensor:
        return _join_tensors(values, flat)
    if kind is Array:
        return _join_arrays(values, flat)
    if kind is Items and _agreed(each.count for each in values) is not None:
        return join_items([(guard, each) for (guard, _), each in zip(flat, values, strict=True)])
    if len(flat) > MAX_ALTERNATIVES and _is_menu(flat):
        return _shortened(flat)
    if len(flat) > MAX_ALTERNATIVES or _blurs(values):
        return blur(flat)
    return Choice(flat)


def any_of(values: Iterable[Value]) -> Value:
    """One of `values`, with no telling which."""
    joined = join((ALWAYS, value) for value in values)
    return Symbol(Reason.ELEMENT) if joined is MISSING else joined


def blur(alternatives: Alternatives) -> Symbol:
    """An unknown value that remembers what it might be."""
    kinds = {kind_of(value) for _, value in alternatives}
    kind = _agreed(kinds) or ("number" if kinds <= NUMBER_KINDS else None)
    return Symbol(Reason.MERGE, kind, merged=alternatives)


def replacement(old: Value, name: str) -> Symbol:
    """An unknown value in place of an attribute. It may still be the object that was there."""
    unknown = Symbol(Reason.CALL, name=name)
    is_object = any(isinstance(each, (Instance, Tensor)) for each in members(old))
    return blur(((ALWAYS, old), (ALWAYS, unknown))) if is_object else unknown


def is_joined(value: Value) -> bool:
    return type(value) is Choice or bool(getattr(value, "merged", None))


def members(value: Value, seen: set[int] | None = None) -> list[Value]:
    """Everything that a joined value might be. A walk shares `seen`, to open each join once."""
    if type(value) is not Choice and not getattr(value, "merged", None):
        return [value]
    if seen is None and type(value) is Symbol:
        if value.leaves is None:
            value.leaves = members(value, set())
        return value.leaves[:]
    found, pending = [], [value]
    seen = set() if seen is None else seen
    while pending:
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if inner := each.alternatives if type(each) is Choice else getattr(each, "merged", None):
            for _, member in reversed(inner):
                pending.append(member)
        else:
            found.append(each)
    return found


def join_items(alternatives: Sequence[tuple[Guard, Items]], keyed: bool = False) -> Items:
    runs = [items for _, items in alternatives]
    if keyed:
        return _join_dicts(alternatives)
    is_aligned = _agreed((each.exact, each.count, len(each.values)) for each in runs)
    if is_aligned and (runs[0].exact or _are_replaced_in_place(runs)):
        columns = range(len(runs[0].values))
        values = (join((guard, each.values[n]) for guard, each in alternatives) for n in columns)
        fields = _agreed(each.fields for each in runs) or ()
        first = runs[0]
        return Items(tuple(values), first.exact, first.length, fields, first.node)
    return inexact(
        (value for each in runs for value in each.values), _agreed(r.count for r in runs)
    )


def _are_replaced_in_place(runs: list[Items]) -> bool:
    """Whether the values differ by what may have taken their places, and not by additions."""
    for column in zip(*(each.values for each in runs), strict=True):
        if any(each is not column[0] for each in column):
            ways = sorted((set(map(id, members(each))) for each in column), key=len)
            if not all(each <= ways[-1] for each in ways):
                return False
    return True


def inexact(values: Iterable[Value], length: int | None = None) -> Items:
    distinct = tuple(dict.fromkeys(values))
    if len(distinct) > MAX_INEXACT_ITEMS:
        distinct = (any_of(distinct),)
    return Items(distinct, exact=False, length=length)


def widen(before: Value, after: Value) -> Value:
    """What a slot holds after any number of loop passes, given what one pass did to it."""
    if before is MISSING or before == after:
        return after
    if isinstance(after, (Const, Choice)):
        if all(kind_of(each) in ("int", "float", "number") for each in members(after)):
            earlier = ((ALWAYS, before),) if kind_of(before) in NUMBER_KINDS else ()
            return blur((*_flattened([(ALWAYS, after)]), *earlier))
        if kind_of(before) == kind_of(after) == "str":
            return Symbol(Reason.MERGE, "str")
    return after


def _flattened(alternatives: Iterable[tuple[Guard, Value]]) -> Iterator[tuple[Guard, Value]]:
    for guard, value in alternatives:
        if isinstance(value, Choice):
            for inner, each in value.alternatives:
                if all(guard.get(test, held) is held for test, held in inner.items()):
                    # An empty guard means "no telling when", and stays so.
                    yield ({**guard, **inner} if inner else ALWAYS), each
        else:
            yield guard, value


def _is_menu(alternatives: Alternatives) -> bool:
    """Objects that an option picks from. To follow a few says more than to know none."""
    return all(
        (isinstance(value, Instance) or getattr(value, "merged", None)) and guards.is_free(guard)
        for guard, value in alternatives
    ) and all(guard for guard, _ in alternatives)


def _shortened(menu: Alternatives) -> Choice:
    """The default and the next object, and one unknown for all the others."""
    usual = sorted(menu, key=lambda each: not guards.follows_defaults(each[0]))
    kept, others = usual[:MAX_MENU_ITEMS], dict[Value, bool]()
    for guard, _ in kept:
        others |= guards.assuming(guards.as_condition(guard), False)
    return Choice((*kept, (others, blur(tuple(usual[MAX_MENU_ITEMS:])))))


def _blurs(values: list[Value]) -> bool:
    """Whether keeping these apart would tell nothing: they are unknown, or data beside unknowns."""
    return any(isinstance(each, Symbol) and each.default is None for each in values) and all(
        isinstance(each, (Symbol, Tensor, Array)) or kind_of(each) in NUMBER_KINDS
        for each in values
    )


def _agreed(facts: Iterable[T]) -> T | None:
    distinct = set(facts)
    return distinct.pop() if len(distinct) == 1 else None


def _join_tensors(tensors: list[Tensor], alternatives: Alternatives) -> Tensor:
    first, *others = tensors
    joined = first.but(stands_for_each=False, assumes=assumed_of(tensors))
    is_one = True  # snapshots of one tensor that differ only in their facts keep its story
    for other in others:
        is_one = is_one and other.origin is first.origin and other.merged is first.merged
        joined.shape = joined.shape.join(other.shape)
        joined.is_parameter &= other.is_parameter
        for name in _AGREED_FACTS:
            if getattr(other, name) != getattr(joined, name):
                setattr(joined, name, None)
    if any(each.identity is not first.identity for each in others):
        joined.identity, is_one = Cell(), False
    if not is_one:
        joined.origin, joined.merged = None, alternatives
    return joined


def _join_arrays(arrays: list[Array], alternatives: Alternatives) -> Array:
    return Array(
        reduce(Shape.join, (each.shape for each in arrays)),
        _agreed(each.dtype for each in arrays),
        _agreed(each.is_scalar for each in arrays),
        _agreed(each.negative_strides for each in arrays),
        merged=alternatives,
    )


def _join_dicts(alternatives: Sequence[tuple[Guard, Items]]) -> Items:
    by_key: dict[Value, list[tuple[Guard, Value]]] = {}
    for guard, items in alternatives:
        for pair in items.values:
            key, value = pair.values if isinstance(pair, Items) else (pair, pair)
            by_key.setdefault(key, []).append((guard, value))
    exact = all(items.exact and len(items.values) == len(by_key) for _, items in alternatives)
    return Items(tuple(Items((key, join(found))) for key, found in by_key.items()), exact)
