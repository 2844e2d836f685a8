"""`Sequential`, `ModuleList` and their kin. Their members are their content."""

from dataclasses import replace

from torchlint.domain.join import inexact, members
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Arguments, Instance, Passed, mapping_of
from torchlint.domain.shapes import same
from torchlint.domain.slots import CONTENT, PRESUMED
from torchlint.domain.tensors import Place, Tensor, presumed
from torchlint.domain.values import NONE, Api, Cell, Const, Container, Items, Value, content, pairs
from torchlint.libraries.pytorch.nn.module import (
    KEYED,
    MODULE,
    TRAINING,
    initialise,
    is_module,
    parameters,
)
from torchlint.libraries.pytorch.results import derive
from torchlint.libraries.stdlib.containers import extended, is_slice, select
from torchlint.libraries.stdlib.exact import entry
from torchlint.syntax import ir

SEQUENTIAL, MODULE_LIST = "torch.nn.Sequential", "torch.nn.ModuleList"
MODULE_DICT = "torch.nn.ModuleDict"
_PARAMETER_LIST = "torch.nn.ParameterList"
_LISTS = (SEQUENTIAL, MODULE_LIST, _PARAMETER_LIST)
_DICTS = (MODULE_DICT, "torch.nn.ParameterDict")


def _method(classes: tuple[str, ...], *names: str) -> str:
    return " ".join(f"{cls}.{name}" for cls in classes for name in names)


def _members(owner: Cell) -> Items:
    """A `Sequential` also runs the modules that were assigned to it as attributes."""
    items = content(owner)
    if not isinstance(owner, Instance) or not owner.is_a(SEQUENTIAL):
        return items
    others = set(owner.slots.values()).difference(items.values)
    if not any(is_module(each) for value in others for each in members(value)):
        return items  # the usual case, with no step for each member
    listed = {id(each) for value in items.values for each in members(value)}
    assigned = tuple(
        value
        for key, value in owner.slots.items()
        if key[:1] != "<" and any(is_module(v) and id(v) not in listed for v in members(value))
    )
    if not assigned:
        return items
    is_plain = items.count == 0 and all(type(each) is Instance for each in assigned)
    if is_plain and all(each.guard == owner.guard for each in assigned if isinstance(each, Cell)):
        return Items(assigned)
    return inexact(items.values + assigned)


def _sequential(call: Call) -> Value:
    items = call.iterate(call["modules"])
    initialise(call)
    if items.count == 1 and isinstance(named := items.values[0], Container):
        entries = pairs(named) if named.kind == "dict" else []
        for key, value in entries:
            if isinstance(key, Const):
                call.store.write(call.owner, str(key.value), value)
        items = Items(tuple(value for _, value in entries), bool(entries) and content(named).exact)
    return call.fill(items)


def _list(call: Call) -> Value:
    initialise(call)
    given = call.rest.values()
    items = call.iterate(given[0]) if given and given[0] != NONE else Items(())
    return call.fill(replace(items, values=tuple(_as_member(call, e) for e in items.values)))


def _as_member(call: Call, value: Value) -> Value:
    """A `ParameterList` makes a parameter of each plain tensor."""
    is_plain = isinstance(value, Tensor) and not (value.is_parameter or value.is_inferred)
    wraps = is_plain and isinstance(call.owner, Instance) and call.owner.is_a(_PARAMETER_LIST)
    return call.invoke("torch.nn.Parameter", value) if wraps else value


@LIBRARY.row(f"{SEQUENTIAL}.forward", "self, input", keeps_choices=True)
def _forward(call: Call) -> Value:
    items, value = _members(call.owner), call["input"]
    passed, ordered = Passed(value, call.event.given.get("input")), items.values
    if not items.exact and len(items.values) == 1 and isinstance(items.values[0], Instance):
        return _forward_through_copies(call, items.values[0], passed)
    if not items.exact:
        ordered = _tail(call.owner, items)
        passed = Passed(_forward_in_any_order(call, items.values[: -len(ordered) or None]))
    for each in ordered:
        passed = Passed(call.host.call(call.store.view(each), Arguments([passed]), call.node))
    return passed.value


def _forward_through_copies(call: Call, block: Instance, given: Passed) -> Value:
    """A block that keeps the shape of its input keeps it however often it runs."""
    call.event.inputs = (*call.event.inputs, *parameters(call.owner))
    result = call.host.call(block, Arguments([given]), call.node)
    before, after = presumed(given.value), presumed(result)
    if before and after and before.shape.rank is not None and before.shape.rank == after.shape.rank:
        pairs_of_sizes = zip(before.shape.dims, after.shape.dims, strict=True)
        if all(same(*each) for each in pairs_of_sizes):
            return result
    unknown, like = call.unknown(), derive(call)
    like.device = after.device if after else None
    unknown.slots[PRESUMED] = like
    return unknown


def _tail(owner: Cell, items: Items) -> tuple[Value, ...]:
    """The members that surely come last: those written between a loop and the `Sequential`."""
    if not isinstance(owner, Instance) or "[:" in owner.node.text:
        return ()
    nodes = [each.node if isinstance(each, Instance) else None for each in items.values]
    start = len(nodes)
    while start and nodes.count(nodes[start - 1]) == 1:
        start -= 1
    looped, tail = nodes[start - 1] if start else None, items.values[start:]
    is_sure = looped is not None and all(
        isinstance(each, Instance)
        and each.guard == owner.guard
        and each.node.source is looped.source is owner.node.source
        and looped.end < each.node.start < owner.node.end
        for each in tail
    )
    return max(tail if is_sure else (), _written_last(owner, items), key=len)


def _written_last(owner: Instance, items: Items) -> tuple[Value, ...]:
    """The layers that are built in the last arguments: `Sequential(*body, Sigmoid())`."""
    tail: list[Value] = []
    arguments = owner.node.arguments if isinstance(owner.node, ir.Call) else ()
    for member, argument in zip(reversed(items.values), reversed(arguments), strict=False):
        if not isinstance(member, Instance) or member.node is not argument.value:
            break
        tail.insert(0, member)
    return tuple(tail)


def _forward_in_any_order(call: Call, layers: tuple[Value, ...]) -> Value:
    """Each member runs once, on an input of which only the device is known."""
    event, like = call.event, presumed(call["input"])
    device: Place | None = like.device if like else None
    weights = parameters(call.owner)
    event.inputs = (*event.inputs, *weights)
    for each in layers:
        given = call.unknown()
        given.slots[PRESUMED] = call.tensor(device=device)
        made = presumed(call.invoke(call.store.view(each), given))
        device = made.device if made else None
    result, like = call.unknown(), derive(call)
    like.device = device
    result.slots[PRESUMED] = like
    return result


def _like_receiver(call: Call, items: Items) -> Value:
    is_sequential = isinstance(call.owner, Instance) and call.owner.is_a(SEQUENTIAL)
    state = {CONTENT: items, TRAINING: call.owner.slots.get(TRAINING, call.unknown("bool"))}
    return call.instance(SEQUENTIAL if is_sequential else MODULE_LIST, **state)


@LIBRARY.row(_method(_LISTS, "__getitem__"), "self, index")
def _member(call: Call) -> Value:
    found = select(_members(call.owner), call["index"])
    if is_slice(call["index"]) and isinstance(found, Items):
        return _like_receiver(call, found)
    return call.store.view(found)


@LIBRARY.row(_method(_LISTS, "append"), "self, module", keeps_choices=True)
def _append(call: Call) -> Value:
    call.fill(extended(_members(call.owner), Items((_as_member(call, call["module"]),))))
    return call.receiver


@LIBRARY.row(_method(_LISTS, "add_module"), "self, name, module", keeps_choices=True)
def _add_module(call: Call) -> Value:
    """A name that is used again replaces its member."""
    name, items, new = call.text("name"), content(call.owner), call["module"]
    if items.exact:  # else there is no order to keep, and each call would go through them all
        items = _members(call.owner)
    old = call.owner.slots.get(name) if name else None
    if old in items.values:
        call.fill(Items(tuple(new if each is old else each for each in items.values), items.exact))
    else:
        call.fill(extended(items, Items((new,))))
    if name:
        call.store.write(call.owner, name, new)
    return NONE


@LIBRARY.row(_method(_LISTS, "extend", "__iadd__"), "self, modules")
def _extend(call: Call) -> Value:
    call.fill(extended(_members(call.owner), call.iterate(call["modules"])))
    return call.receiver


@LIBRARY.row(_method(_LISTS, "__add__"), "self, other")
def _concatenate(call: Call) -> Value:
    return _like_receiver(call, extended(call.iterate(call.receiver), call.iterate(call["other"])))


def _as_list(function: str) -> Transfer:
    def transfer(call: Call) -> Value:
        owner, before = call.owner, _members(call.owner)
        held = call.container("list", before)
        result = call.host.call(Api(function), call.rest.after(Passed(held)), call.node)
        after = content(held)
        for key, value in list(owner.slots.items()):  # a member that is gone loses its name
            if value in before.values and value not in after.values:
                call.store.write(owner, key, call.unknown())
        call.fill(after)
        return result

    return transfer


def _dict(call: Call) -> Value:
    initialise(call)
    given = [each for each in call.rest.values()[:1] if each != NONE]
    call.store.write(call.owner, KEYED, entries := call.invoke("dict", *given))
    return _hold(call, entries)


def _hold(call: Call, entries: Value) -> Value:
    if not isinstance(entries, Container):
        return NONE
    values = tuple(value for _, value in pairs(entries))
    is_exact = content(entries).exact
    return call.fill(Items(values) if is_exact else inexact(values or [call.unknown("module")]))


def _as_dict(function: str, *, changes: bool = False) -> Transfer:
    def transfer(call: Call) -> Value:
        entries = call.owner.slots.get(KEYED) or call.unknown()
        result = call.host.call(Api(function), call.rest.after(Passed(entries)), call.node)
        if changes:
            _hold(call, entries)
        return result

    return transfer


@LIBRARY.row(_method(_DICTS, "__setitem__", "add_module"), "self, key, module", keeps_choices=True)
def _set_entry(call: Call) -> Value:
    """A computed name, such as `f"layer{n}"`, is taken for a new one."""
    entries, key = call.owner.slots.get(KEYED, NONE), call["key"]
    if isinstance(entries, Container) and not isinstance(key, Const):
        added = Items((Items((key, call["module"])),))
        call.store.write(entries, CONTENT, extended(content(entries), added))
    else:
        call.invoke("operator.setitem", entries, key, call["module"])
    return _hold(call, entries)


@LIBRARY.row(_method((*_LISTS, *_DICTS), "<assigned>"), "self, name, value", keeps_choices=True)
def _replace_member(call: Call) -> Value:
    """Members are attributes too, under their keys or positions."""
    name, entries = call.text("name") or "", call.owner.slots.get(KEYED)
    key = Const(int(name)) if name.isdecimal() and not entries else call["name"]
    is_member = entry(entries, name) if isinstance(entries, Container) else name.isdecimal()
    if is_member and (setter := call.host.method(call.receiver, "__setitem__")):
        call.invoke(setter, key, call["value"])
    return NONE


@LIBRARY.row(_method(_DICTS, "<member>"), "self, name")
def _by_attribute(call: Call) -> Value:
    entries = mapping_of(call.owner.slots.get(KEYED, NONE))
    found = entry(entries, call.text("name") or "") if entries else None
    return call.store.view(found) if found else NONE


LIBRARY.add_class(SEQUENTIAL, "*modules", _sequential, MODULE)
LIBRARY.add_class(MODULE_LIST, "modules=None", _list, MODULE)
LIBRARY.add_class(_LISTS[2], "values=None", _list, MODULE)
LIBRARY.add_class(MODULE_DICT, "modules=None", _dict, MODULE)
LIBRARY.add_class(_DICTS[1], "parameters=None", _dict, MODULE)
LIBRARY.rows[f"{SEQUENTIAL}.__init__"].keeps_choices = True
LIBRARY.add(_method(_LISTS, "__iter__"), "self", lambda call: _members(call.owner))
LIBRARY.add(_method(_LISTS, "__len__"), "self", lambda c: c.invoke("len", _members(c.owner)))
for _name, _function in {
    "insert": "list.insert",
    "pop": "list.pop",
    "__setitem__": "operator.setitem",
    "__delitem__": "list.remove",
}.items():
    LIBRARY.add(_method(_LISTS, _name), "self", _as_list(_function), keeps_choices=True)
for _name, _function in {
    "__getitem__": "operator.getitem",
    "__iter__": "dict.keys",
    "__len__": "len",
    **{each: f"dict.{each}" for each in ("keys", "values", "items", "get")},
}.items():
    LIBRARY.add(_method(_DICTS, _name), "self", _as_dict(_function))
for _name in ("update", "pop"):
    _transfer = _as_dict(f"dict.{_name}", changes=True)
    LIBRARY.add(_method(_DICTS, _name), "self", _transfer, keeps_choices=True)
