"""`torch.nn.Module`: its tree of children, its parameters, its mode and its device."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torchlint.domain import guards
from torchlint.domain.join import inexact, members
from torchlint.domain.library import LIBRARY, Call, Host, Transfer
from torchlint.domain.objects import Class, Function, Instance, Wrapped, mapping_of
from torchlint.domain.slots import CONTENT
from torchlint.domain.tensors import Place, Tensor, current, is_floating
from torchlint.domain.values import (
    FALSE,
    NONE,
    Api,
    Cell,
    Choice,
    Const,
    Items,
    Predicate,
    Reason,
    Symbol,
    Value,
    as_text,
    content,
    pairs,
)
from torchlint.libraries.pytorch.gradient_history import record_change
from torchlint.libraries.pytorch.operands import as_tensor
from torchlint.libraries.pytorch.ops.conversions import TO, Changes, requested_changes
from torchlint.libraries.stdlib.reflection import instance_test

MODULE = "torch.nn.Module"
MODULE_CALL = f"{MODULE}.__call__"
TRAINING = "training"  # a `Const` whose node is the call that set it, or an unknown
BUFFERS = "<buffers>"  # `Items` of their names
STAND_IN = "<parameter>"  # stands for the parameters of a module whose inside is unknown
KEYED = "<entries>"  # the dict inside a `ModuleDict`
STAYS = "<stays>"  # on a module that moves itself to the CPU
SKETCHED = "<sketched>"  # on a module of which only some layers are described
_PLAIN = frozenset({Const, Items, Api})


def is_module(value: Value) -> bool:
    if isinstance(value, Symbol):
        return value.kind == "module"
    return isinstance(value, Instance) and value.is_a(MODULE)


def _held(module: Cell) -> list[Value]:
    """Its attributes, the members of a `Sequential`, or the modules that an unknown one may be."""
    held = [v for key, v in module.slots.items() if type(v) not in _PLAIN and key[:1] != "<"]
    if CONTENT in module.slots:
        held += content(module).values
    if isinstance(module, Symbol) and module.merged:
        held += members(module)
    return held


def children(module: Cell) -> list[Cell]:
    found: dict[Cell, None] = {}
    for value in _held(module):
        if type(value) is Instance:
            if value.is_a(MODULE):
                found[value] = None
        elif type(value) is Choice or (
            type(value) is Symbol and (value.merged or value.kind == "module")
        ):
            for each in members(value):
                if isinstance(each, Cell) and is_module(each):
                    found[each] = None
    return list(found)


def modules(root: Cell) -> list[Cell]:
    """A module and all that are registered below it."""
    found, pending = dict[Cell, None](), [root]
    while pending:
        if (each := pending.pop()) not in found:
            found[each] = None
            pending += reversed(children(each))
    return list(found)


def stand_in(module: Cell) -> Tensor:
    """One parameter that stands for all those of an unknown module."""
    if STAND_IN not in module.slots:
        module.slots[STAND_IN] = Tensor(Cell(), is_leaf=True, is_parameter=True)
    found = current(module.slots[STAND_IN])
    return found if isinstance(found, Tensor) else Tensor(Cell(), is_parameter=True)


def parameters(root: Cell) -> list[Tensor]:
    return _parameters_of(modules(root))


def buffers(root: Cell) -> list[Tensor]:
    return _buffers_of(modules(root))


def is_empty(root: Cell) -> bool:
    """Whether all of it is seen, and has no parameter."""
    is_seen = isinstance(root, Instance) and LIBRARY.knows_all(root.lineage)
    return (
        is_seen
        and len(parameters(root)) == 1
        and STAND_IN in root.slots
        and SKETCHED not in root.slots
    )


def _parameters_of(tree: list[Cell]) -> list[Tensor]:
    found: dict[Cell, Tensor] = {}
    for module in tree:
        for value in _held(module):
            for each in (*members(value), value) if type(value) is not Instance else ():
                if type(now := current(each)) is Tensor and now.is_parameter:
                    found[now.identity] = now
        if isinstance(module, Symbol) or STAND_IN in module.slots:
            unknown = stand_in(module)
            found[unknown.identity] = unknown
    return list(found.values()) or [stand_in(tree[0])]


def _buffers_of(tree: list[Cell]) -> list[Tensor]:
    found: list[Value] = []
    for module in (each for each in tree if BUFFERS in each.slots):
        listings = [
            each for each in members(module.slots.get(BUFFERS, NONE)) if type(each) is Items
        ]
        for name in filter(None, (as_text(key) for each in listings for key in each.values)):
            held = module.slots.get(name, NONE)
            found += map(current, dict.fromkeys((held, *members(held))))
    return [each for each in found if isinstance(each, Tensor)]


def set_mode(host: Host, root: Cell, mode: Value) -> None:
    for each in modules(root):
        host.store.write(each, TRAINING, mode)


def convert(host: Host, root: Cell, changes: Changes) -> None:
    """Move or cast the parameters and buffers. Plain attributes stay as they are."""
    buffers = _buffers_of(tree := modules(root))
    for each in (*_parameters_of(tree), *buffers):
        # Only floats are cast. A parameter is one, but a buffer may well hold indices.
        keeps_dtype = not (is_floating(each.dtype) or (each.dtype is None and each.is_parameter))
        facts = {key: new for key, new in changes.items() if key == "device" or not keeps_dtype}
        host.store.update(each, **facts)
    for moved in map(current, buffers):
        if isinstance(moved, Tensor) and moved.requires_grad:  # its copy has a history
            host.store.update(moved, is_leaf=None)


def initialise(call: Call) -> Value:
    call.store.write(call.owner, TRAINING, Const(True, call.node))
    if isinstance(module := call.receiver, Instance) and not LIBRARY.knows_all(module.lineage):
        stand_in(module)  # for what its unknown base holds
    return NONE


@LIBRARY.row(f"{MODULE}.train", "self, mode=True")
@LIBRARY.row(f"{MODULE}.eval", "self, *, mode=False")
def _train(call: Call) -> Value:
    mode = guards.condition(call["mode"])
    for each in _narrowed(call):
        set_mode(call.host, each, Const(mode.value, call.node) if isinstance(mode, Const) else mode)
    return call.receiver


def _narrowed(call: Call) -> list[Cell]:
    """The modules that a loop variable stands for, less those that an `isinstance` rules out."""
    owner = call.owner
    classes = [
        test.operands[1]
        for test, held in call.event.guard.items()
        if held and isinstance(test, Predicate) and test.operator == "isinstance"
        if test.operands[0] is owner
    ]
    if not classes or not (isinstance(owner, Symbol) and owner.merged):
        return [owner]
    ways = (each for each in members(owner) if isinstance(each, Cell))
    return [v for v in ways if all(instance_test(v, cls) != FALSE for cls in classes)]


def _converting(**changes: Place | str) -> Transfer:
    def transfer(call: Call) -> Value:
        wanted: Changes = dict(changes) or requested_changes(call)
        if wanted.get("device") is Place.CPU and call.event.region.receiver is call.receiver:
            call.owner.slots[STAYS] = NONE
        convert(call.host, call.owner, wanted)
        return call.receiver

    return transfer


def named_children(module: Cell) -> list[tuple[str, Cell]]:
    listed = content(module).values if CONTENT in module.slots else ()
    names = {id(one): str(n) for n, each in enumerate(listed) for one in members(each)}
    entries = mapping_of(module.slots.get(KEYED, NONE))
    named = {
        **module.slots,
        **{as_text(k) or "?": v for k, v in (pairs(entries) if entries else ())},
    }
    names |= {
        id(one): key for key, each in named.items() if key[:1] != "<" for one in members(each)
    }
    found = children(module)
    in_order = sorted(found, key=lambda each: listed.index(each) if each in listed else -1)
    return [(names.get(id(each), "?"), each) for each in in_order]


def named_modules(root: Cell) -> list[tuple[str, Cell]]:
    found, pending = dict[Cell, str](), [("", root)]
    while pending:
        name, each = pending.pop()
        if each not in found:
            found[each] = name
            pending += (
                (f"{name}.{own}".lstrip("."), one) for own, one in reversed(named_children(each))
            )
    return [(name, each) for each, name in found.items()]


def _listed_exactly(
    root: Cell, find: Callable[[Cell], Sequence[Value]]
) -> list[tuple[str, Value]] | None:
    """With their names, where the whole tree is seen."""
    tree = named_modules(root)
    for _, each in tree:
        is_seen = (
            isinstance(each, Instance)
            and LIBRARY.knows_all(each.lineage)
            and SKETCHED not in each.slots
        )
        if not is_seen or (CONTENT in each.slots and not content(each).exact):
            return None
    if find in (modules, children):
        return [*(tree if find is modules else named_children(root))]
    wanted = {each.identity for each in find(root) if isinstance(each, Tensor)}
    named: dict[Cell, tuple[str, Value]] = {}
    for prefix, module in tree:
        listed = enumerate(content(module).values) if CONTENT in module.slots else ()
        for name, value in (*module.slots.items(), *listed):
            if isinstance(value, Tensor) and value.identity in wanted and name != STAND_IN:
                named.setdefault(value.identity, (f"{prefix}.{name}".lstrip("."), current(value)))
    return list(named.values())


def _listing(find: Callable[[Cell], Sequence[Value]], *, named: bool) -> Transfer:
    def transfer(call: Call) -> Value:
        if call.store.is_exact and (listed := _listed_exactly(call.owner, find)) is not None:
            given = tuple(Items((Const(name), each)) if named else each for name, each in listed)
            return call.container("iterator", Items(given), call.receiver)
        found = [*find(call.owner)]
        if not found or find is modules:  # stock and unknown modules hold some that are not seen
            found.append(Symbol(Reason.ELEMENT))
        values = [Items((call.unknown("str"), each)) for each in found] if named else found
        return call.container("iterator", Items(tuple(values), exact=False), call.receiver)

    return transfer


@LIBRARY.row(f"{MODULE}.register_buffer", "self, name, tensor")
def _register_buffer(call: Call) -> Value:
    listings = members(call.owner.slots.get(BUFFERS, NONE))
    known = [name for each in listings if isinstance(each, Items) for name in each.values]
    call.store.write(call.owner, BUFFERS, inexact((*known, call["name"])))
    return call.invoke("setattr", call.receiver, call["name"], call["tensor"])


@LIBRARY.row(f"{MODULE}.add_module {MODULE}.register_module", "self, name, module")
@LIBRARY.row(f"{MODULE}.register_parameter", "self, name, param")
def _register(call: Call) -> Value:
    value = call.event.args.get("module") or call["param"]
    return call.invoke("setattr", call.receiver, call["name"], value)


@LIBRARY.row(f"{MODULE}.requires_grad_", "self, requires_grad=True")
def _set_requires_grad(call: Call) -> Value:
    for each in parameters(call.owner):
        call.store.update(each, requires_grad=call.flag("requires_grad"))
    return call.receiver


@LIBRARY.row(f"{MODULE}.apply", "self, fn")
def _apply(call: Call) -> Value:
    """A function that changes nothing in one module of a class is not run on the others."""
    store, unchanged = call.store, set[Value]()
    for each in reversed(modules(call.owner)):
        kind = each.cls if isinstance(each, Instance) else NONE
        if kind not in unchanged:
            position = store.fork()
            call.invoke(call["fn"], each)
            held = {id(cell) for cell in (each, *(t.identity for t in parameters(each)))}
            if not any(id(cell) in held for cell, _ in store.changes(position)):
                unchanged.add(kind)
    return call.receiver


@LIBRARY.row("torch.nn.Parameter", "data, requires_grad=True")
def _parameter(call: Call) -> Value:
    return replace(
        as_tensor(call.host, call["data"]),
        identity=call.store.new(Cell()),
        requires_grad=call.flag("requires_grad"),
        is_leaf=True,
        is_parameter=True,
        base=None,
        origin=call.event,
        merged=(),
    )


def _forget(host: Host, cell: Cell) -> None:
    """Unknown code may switch a module's mode, move it, cast it or freeze it."""
    if is_module(cell) or STAND_IN in cell.slots:
        if not isinstance(cell.slots.get(TRAINING), Symbol):
            host.store.write(cell, TRAINING, Symbol(Reason.CALL, "bool", name=TRAINING))
        for each in (*_held(cell), cell.slots.get(STAND_IN, NONE)):
            if isinstance(now := current(each), Tensor) and (facts := _forgettable(now)):
                host.store.update(now, **dict.fromkeys(facts))


def _forgettable(tensor: Tensor) -> list[str]:
    """What is on a GPU is taken to stay there."""
    changes = {
        "device": tensor.device not in (None, Place.GPU),
        "dtype": is_floating(tensor.dtype),
        "requires_grad": tensor.is_parameter and tensor.requires_grad is not None,
    }
    return [fact for fact, may_change in changes.items() if may_change]


def _is_plain_method(member: Value | None) -> bool:
    return isinstance(member, Function) or (
        isinstance(member, Wrapped) and member.kind in ("within", "hidden")
    )


def _infer_base(cls: Class) -> None:
    """A class with a `forward` and a base that is not known is taken for a module."""
    if _is_plain_method(cls.slots.get("forward")) and not LIBRARY.knows_all(cls.lineage):
        forward = cls.slots["forward"]
        while isinstance(forward, Wrapped):
            forward = forward.callee
        file = forward.scope.module if isinstance(forward, Function) else None
        is_torch = (
            file and not file.packages.isdisjoint(("torch", "*")) and LIBRARY.guesses_in(file)
        )
        is_foreign = any(map(LIBRARY.is_foreign, cls.lineage))
        if is_torch and not is_foreign and Api(MODULE) not in cls.lineage:
            cls.lineage = (*cls.lineage, Api(MODULE))


LIBRARY.called_as.add("forward")
LIBRARY.moves.update(("to", "cuda"))
LIBRARY.own_attributes.add(TRAINING)
LIBRARY.on_class.append(_infer_base)
LIBRARY.add_class(MODULE, "", initialise)
LIBRARY.on_escape.append(_forget)
LIBRARY.add(f"{MODULE}.to", f"self, {TO}", _converting())
LIBRARY.add(f"{MODULE}.cuda", "self", _converting(device=Place.GPU))
LIBRARY.add(f"{MODULE}.cpu", "self", _converting(device=Place.CPU))
_CASTS = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
for _name, _dtype in _CASTS.items():
    LIBRARY.add(f"{MODULE}.{_name}", "self", _converting(dtype=_dtype))
for _find in (parameters, buffers, children, modules):
    LIBRARY.add(f"{MODULE}.{_find.__name__}", "self", _listing(_find, named=False))
    LIBRARY.add(f"{MODULE}.named_{_find.__name__}", "self", _listing(_find, named=True))
LIBRARY.add(f"{MODULE}.zero_grad", "self", record_change)
