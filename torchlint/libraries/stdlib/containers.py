"""Tuples, lists, dicts and sets."""

from collections.abc import Iterable

from torchlint.domain.join import MAX_ALTERNATIVES, any_of, inexact, join
from torchlint.domain.library import LIBRARY, Call, Host, Transfer
from torchlint.domain.objects import Arguments, Class, Function, Passed, Wrapped, mapping_of
from torchlint.domain.slots import BY_ATTRIBUTE, CONTENT, DEPENDENTS, FROM_FILE, SHARED
from torchlint.domain.tensors import Array, current
from torchlint.domain.values import (
    ALWAYS,
    NONE,
    Api,
    Const,
    Container,
    Items,
    Predicate,
    Reason,
    Symbol,
    Value,
    as_int,
    as_text,
    content,
    entries_of,
    items_of,
    kind_of,
    pairs,
)
from torchlint.libraries.stdlib.reflection import write_through

SLICE = ("start", "stop", "step")
_MAX_EXACT = 2048
_FACTORY = "<factory>"  # on a `defaultdict`
_SOME_LIST = "collections.defaultdict.<list>"


def is_slice(index: Value) -> bool:
    return isinstance(index, Items) and index.fields == SLICE


def as_slice(index: Value) -> slice | None:
    """A slice whose bounds are all known."""
    if not isinstance(index, Items) or not is_slice(index):
        return None
    bounds = [as_int(each) for each in index.values]
    known = all(
        bound is not None or each == NONE for bound, each in zip(bounds, index.values, strict=True)
    )
    return slice(*bounds) if known and bounds[2] != 0 else None


def select(items: Items, index: Value) -> Value:
    """An element of a sequence, or the `Items` of a slice."""
    if is_slice(index):
        bounds = as_slice(index)
        return Items(items.values[bounds]) if bounds and items.exact else inexact(items.values)
    position = index.value if isinstance(index, Const) else None
    if items.exact and isinstance(position, int):
        in_range = -len(items.values) <= position < len(items.values)
        return items.values[position] if in_range else Symbol(Reason.ELEMENT)
    element = any_of(map(current, items.values))
    if position and isinstance(element, Symbol) and element.reason is Reason.PARAMETER:
        # One unknown stands for all the arguments of a `*args`, but each is its own object.
        return element.slots.setdefault(f"<at {position}>", Symbol(Reason.PARAMETER))
    return element


def look_up(mapping: Container, key: Value, absent: Value | None = None) -> Value:
    if found := entries_of(mapping).get(key):
        return found
    exact = content(mapping).exact
    entries = [(each, current(value)) for each, value in pairs(mapping)]
    missing = [absent or Symbol(Reason.ELEMENT)]
    if not exact:
        missing.append(Symbol(Reason.ELEMENT))
    loose = [
        value for each, value in entries if not (isinstance(each, Const) and isinstance(key, Const))
    ]
    if isinstance(key, Symbol) and exact and absent is None and loose:
        if len(entries) > MAX_ALTERNATIVES and key.default in dict(entries):
            return dict(entries)[key.default]
        if all(isinstance(each, Const) for each, _ in entries):
            return join(({Predicate("in", (key, each)): True}, value) for each, value in entries)
    return any_of(loose if loose and exact and absent is None else loose + missing)


def _slot_for(key: Value) -> str | None:
    return f"[{key.value!r}]" if isinstance(key, Const) else None


@LIBRARY.row("operator.getitem", "self, index")
def get_item(call: Call) -> Value:
    owner, index = call.receiver, call["index"]
    if items := items_of(owner):
        found = select(items, index)
        is_copy = isinstance(owner, Container) and is_slice(index) and isinstance(found, Items)
        return call.container("list", found) if is_copy and isinstance(found, Items) else found
    if isinstance(owner, Container) and owner.kind == "dict":
        call.host.fill_registry(owner, index)
        if _FACTORY in owner.slots and index not in entries_of(owner):
            call.fill(_with_entry(owner, index, call.invoke(owner.slots[_FACTORY])))
        return look_up(owner, index)
    if owner == Api("sys.modules") and call.store.is_exact:
        return call.host.loaded_module(as_text(index) or "") or call.unknown()
    if isinstance(owner, Class) and Api("enum.Enum") in owner.lineage:
        return call.invoke("enum.Enum.__class_getitem__", owner, index)
    if isinstance(owner, Api) and owner.name in LIBRARY.bases:  # `Dataset[int]`
        return owner
    if owner == Api("os.environ"):
        return call.invoke("os.environ.get", index)
    if kind_of(owner) == "str":
        return call.invoke("str.<subscript>", owner, index)
    if not isinstance(owner, Symbol):
        return call.unknown()
    is_setting = owner.reason in (Reason.OPTION, Reason.PARAMETER) and kind_of(index) == "str"
    reason = owner.reason if is_setting else Reason.ELEMENT
    element = Symbol(reason, name=as_text(index) or "", origin=call.event)
    slot = _slot_for(index)  # so that two reads of `config["amp"]` agree
    if slot is None:  # it may be any part that has been seen by name
        parts = (each for each in owner.slots.values() if kind_of(each) == "module")
        element.merged = tuple((ALWAYS, each) for each in parts)
    return owner.slots.setdefault(slot, element) if slot else element


def _with_entry(mapping: Container, key: Value, value: Value) -> Items:
    held = content(mapping)
    if held.exact and type(key) is Const and len(held.values) < _MAX_EXACT:
        known = entries_of(mapping)
        if key not in known:  # the usual case keeps the pairs, and what was found out about them
            longer = Items((*held.values, Items((key, value))))
            longer.by_key = {**known, key: value}
            return longer
    entries = dict(pairs(mapping))
    if key not in entries and not isinstance(key, Const):  # it may be any of the present keys
        value = any_of((value, *(old for k, old in entries.items() if not isinstance(k, Const))))
        entries = {
            each: any_of((old, Symbol(Reason.ELEMENT)))
            for each, old in entries.items()
            if isinstance(each, Const)
        }
    entries[key] = value
    exact = content(mapping).exact and isinstance(key, Const)
    return Items(
        tuple(map(Items, entries.items()))[-_MAX_EXACT:], exact and len(entries) <= _MAX_EXACT
    )


def _forget_dependents(call: Call, mapping: Container, key: Value) -> None:
    for each in getattr(mapping.slots.get(DEPENDENTS), "values", ()):
        source, holder, dependent = each.values
        if source == key or not isinstance(key, Const):
            call.store.write(holder, CONTENT, _with_entry(holder, dependent, Symbol(Reason.OPTION)))


@LIBRARY.row("operator.setitem", "self, index, value", keeps_choices=True)
def _set_item(call: Call) -> Value:
    owner, index, value = call.receiver, call["index"], call["value"]
    if isinstance(owner, Container) and owner.kind == "dict":
        _forget_dependents(call, owner, index)
        return call.fill(_with_entry(owner, index, value))
    if items := items_of(owner):
        values = list(items.values)
        position = index.value if isinstance(index, Const) else None
        if items.exact and isinstance(position, int) and -len(values) <= position < len(values):
            values[position] = value
            return call.fill(Items(tuple(values)))
        if is_slice(index):
            return call.fill(inexact((*values, *call.iterate(value).values)))
        # It may replace any element, and a loop may replace them all.
        either = [any_of((each, value)) for each in values]
        return call.fill(inexact(either or [value], items.count))
    call.escape(value)
    if isinstance(owner, Symbol):
        slot = _slot_for(index)
        write_through(call, index)
        call.escape(owner)
        if isinstance(value, (Container, Items, Array)):  # a data frame makes a column of it
            value = Symbol(Reason.ELEMENT)
        for key in [slot] if slot else [each for each in owner.slots if each.startswith("[")]:
            call.store.write(owner, key, value if slot else Symbol(Reason.ELEMENT))
    return NONE


def extended(items: Items, more: Items) -> Items:
    values = items.values + more.values
    return (
        Items(values)
        if items.exact and more.exact and len(values) <= _MAX_EXACT
        else inexact(values)
    )


@LIBRARY.row("list.append ?.append", "self, value", keeps_choices=True)
def _append(call: Call) -> Value:
    if not isinstance(call.receiver, Container):
        call.escape(call["value"])
        return call.unknown()
    return call.fill(extended(content(call.owner), Items((call["value"],))))


@LIBRARY.row("list.extend list.__iadd__", "self, values")
def _extend(call: Call) -> Value:
    call.fill(extended(content(call.owner), call.iterate(call["values"])))
    return call.receiver


@LIBRARY.row("list.insert", "self, index, value", keeps_choices=True)
def _insert(call: Call) -> Value:
    items, index = content(call.owner), call["index"]
    values = list(items.values)
    known = items.exact and isinstance(index, Const)
    values.insert(as_int(index) or 0, call["value"])
    return call.fill(Items(tuple(values)) if known else inexact(values))


@LIBRARY.row("list.pop set.pop", "self, index=-1")
def _pop(call: Call) -> Value:
    items, index = content(call.owner), call["index"]
    values, position = list(items.values), as_int(index)
    if items.exact and isinstance(index, Const) and position in range(-len(values), len(values)):
        taken = values.pop(position or 0)
        call.fill(Items(tuple(values)))
        return call.store.view(taken)
    call.fill(inexact(values))
    return any_of(values)


@LIBRARY.row("list.__delitem__ list.remove set.discard set.remove", "self")
@LIBRARY.row("list.sort random.shuffle", "self")
def _disorder(call: Call) -> Value:
    if isinstance(call.receiver, Container):
        call.fill(inexact(content(call.owner).values))
    return NONE


def as_set(values: Iterable[Value], exact: bool) -> Items:
    """Only among constants is it known which are equal."""
    distinct = tuple(dict.fromkeys(values))
    is_known = (
        exact and all(type(each) is Const for each in distinct) and len(distinct) <= _MAX_EXACT
    )
    return Items(distinct) if is_known else inexact(distinct)


@LIBRARY.row("set.add", "self, value", keeps_choices=True)
def _add(call: Call) -> Value:
    items, is_set = content(call.owner), getattr(call.owner, "kind", "") == "set"
    return call.fill(
        as_set((*items.values, call["value"]), items.exact and is_set and call.store.is_exact)
    )


@LIBRARY.row("list.reverse", "self")
def _reverse(call: Call) -> Value:
    items = content(call.owner)
    return call.fill(Items(items.values[::-1], items.exact, items.length))


@LIBRARY.row("set.update set.__ior__", "self, values")
def _add_all(call: Call) -> Value:
    call.fill(inexact((*content(call.owner).values, *call.iterate(call["values"]).values)))
    return call.receiver


@LIBRARY.row("list.clear dict.clear set.clear", "self")
def _clear(call: Call) -> Value:
    return call.fill(inexact([Symbol(Reason.CALL)]) if SHARED in call.owner.slots else Items(()))


@LIBRARY.row("list.copy dict.copy set.copy", "self")
def _copy(call: Call) -> Value:
    owner = call.receiver
    if not isinstance(owner, Container):
        return call.unknown()
    made = call.container(owner.kind, content(owner), *owner.sources)
    made.slots.update({each: NONE for each in (BY_ATTRIBUTE, FROM_FILE) if each in owner.slots})
    return made


def _mapping(call: Call) -> Container:
    return mapping_of(call.receiver) or call.container("dict", inexact(()))


@LIBRARY.row("dict.get", "self, key, default=None")
def _get(call: Call) -> Value:
    call.host.fill_registry(_mapping(call), call["key"])
    return call.store.view(look_up(_mapping(call), call["key"], call["default"]))


@LIBRARY.row("dict.pop", "self, key, default=None")
def _pop_key(call: Call) -> Value:
    found, items, key = _get(call), content(call.owner), call["key"]
    kept = tuple(Items(pair) for pair in pairs(call.owner) if pair[0] != key)
    call.fill(Items(kept, items.exact and isinstance(key, Const)))
    return found


@LIBRARY.row("dict.setdefault", "self, key, default=None")
def _set_default(call: Call) -> Value:
    found = _get(call)
    call.fill(_with_entry(_mapping(call), call["key"], found))
    return found


def _update(call: Call, mapping: Container, passed: Arguments) -> None:
    entries, exact = [], not passed.open
    for source, _ in passed.positional:
        items = content(other) if (other := mapping_of(source)) else call.iterate(source)
        if other and FROM_FILE in other.slots:
            mapping.slots[FROM_FILE] = NONE
        exact &= items.exact
        for pair in map(items_of, items.values):
            if pair and pair.count == 2:
                entries.append((pair.values[0], pair.values[1]))
            else:
                exact = False
    entries += ((Const(key), each.value) for key, each in passed.keywords.items())
    if not exact:  # any value may have been replaced
        blurred = (Items((key, Symbol(Reason.ELEMENT))) for key, _ in pairs(mapping))
        call.store.write(mapping, CONTENT, Items(tuple(blurred), exact=False))
    for key, value in entries:
        _forget_dependents(call, mapping, key)
        call.store.write(mapping, CONTENT, _with_entry(mapping, key, value))


@LIBRARY.row("dict.update", "self", keeps_choices=True)
@LIBRARY.row("dict.__ior__", "self", keeps_choices=True)
def _update_in_place(call: Call) -> Value:
    _update(call, _mapping(call), call.rest)
    return NONE if call.event.name == "update" else call.receiver


@LIBRARY.row("dict collections.OrderedDict", "", keeps_choices=True)
def _dict(call: Call) -> Value:
    made = call.container("dict", Items(()))
    _update(call, made, call.event.passed or Arguments([]))
    return made


def _dict_view(part: int | None) -> Transfer:
    def transfer(call: Call) -> Value:
        values = (Items(pair) if part is None else pair[part] for pair in pairs(call.owner))
        items = Items(tuple(values), content(call.owner).exact)
        if not items.exact and not items.values:
            items = inexact([Symbol(Reason.ELEMENT)])
        return call.container("list", items, call.receiver)

    return transfer


@LIBRARY.row("collections.namedtuple", "name, fields")
def _named_tuple(call: Call) -> Value:
    text = call.text("fields")
    fields = tuple(map(Const, text.replace(",", " ").split())) if text else None
    names = Items(fields) if fields else call.iterate(call["fields"])
    return Wrapped("partial", Api("<namedtuple>"), Arguments([Passed(names)]))


@LIBRARY.row("<namedtuple>", "names", keeps_choices=True)
def _make_named_tuple(call: Call) -> Value:
    names, passed = call.iterate(call["names"]), call.rest
    fields = tuple(as_text(each) or "" for each in names.values)
    given = dict(zip(fields, passed.positional, strict=False)) | passed.keywords
    if not names.exact or not all(fields):
        return call.unknown()
    values = (given[each].value if each in given else Symbol(Reason.PARAMETER) for each in fields)
    return Items(tuple(values), fields=fields, node=call.node)


@LIBRARY.row("collections.defaultdict", "factory=None, entries=None")
def _default_dict(call: Call) -> Value:
    if not call.store.is_exact or call.is_none("factory") or not call.is_none("entries"):
        made = call.container("dict", inexact(()))
        if call["factory"] == Api("list"):
            made.slots[_FACTORY] = Api(_SOME_LIST)
        return made
    made = call.container("dict", Items(()))
    made.slots[_FACTORY] = call["factory"]
    return made


# Under a key that was not followed, the list may have been filled before.
LIBRARY.add(_SOME_LIST, "", lambda call: call.container("list", inexact([Symbol(Reason.ELEMENT)])))


@LIBRARY.row("collections.deque", "iterable=(), maxlen=None")
def _deque(call: Call) -> Value:
    is_plain = call.store.is_exact and call.is_none("maxlen")
    items = call.iterate(call["iterable"]) if is_plain else inexact([Symbol(Reason.ELEMENT)])
    return call.container("list", items)


LIBRARY.add(
    "list.appendleft",
    "self, value",
    lambda call: call.fill(extended(Items((call["value"],)), content(call.owner))),
    keeps_choices=True,
)
LIBRARY.add("list.popleft", "self", lambda call: call.invoke("list.pop", call.receiver, Const(0)))


def _slice(call: Call) -> Value:
    given = call.iterate(call["bounds"])
    bounds = (NONE, *given.values) if given.count == 1 else given.values
    parts = (*bounds, NONE)[:3] if given.count else tuple(Symbol(Reason.COMPUTED) for _ in SLICE)
    return Items(parts, fields=SLICE)


def _index_is_an_integer(host: Host, function: Function, values: list[Value]) -> None:
    """Whatever else `__getitem__` may get, a sequence must serve plain positions."""
    owner = function.owner
    is_sequence = owner and "keys" not in owner.slots and function.node.name == "__getitem__"
    stated = function.node.parameters[-1].annotation if is_sequence and values else None
    may_be_int = stated is None or "int" in stated.text.lower() or "Index" in stated.text
    if is_sequence and values and may_be_int and isinstance(index := values[-1], Symbol):
        index.kind = "int"


LIBRARY.on_entry.append(_index_is_an_integer)
for _name, _part in {"keys": 0, "values": 1, "items": None}.items():
    LIBRARY.add(f"dict.{_name}", "self", _dict_view(_part))
LIBRARY.add("slice", "*bounds", _slice)
