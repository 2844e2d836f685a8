"""What code that is not seen can do: the one answer, for unknown calls and spent budgets alike.

It can reach what it is given, all that this holds, and all that a function among those mentions.
It may call any method and any such function, now or later, and fill any container.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import Event
from torchlint.domain.join import is_joined, members, replacement
from torchlint.domain.objects import Bound, Class, Function, Instance, Wrapped
from torchlint.domain.shapes import UNKNOWN_SHAPE
from torchlint.domain.slots import CONTENT, FROM_FILE, OWNER, PRESUMED, SHARED
from torchlint.domain.tensors import Array, Place, Tensor, current
from torchlint.domain.values import (
    MISSING,
    NONE,
    TRUE,
    Api,
    Cell,
    Choice,
    Const,
    Container,
    Items,
    Reason,
    Stream,
    Symbol,
    Value,
    as_text,
    content,
    pairs,
)
from torchlint.interp import names, streams
from torchlint.interp.state import Run
from torchlint.syntax import ir

_INERT = frozenset({Const, Array, Api, Class})
_FILLING = frozenset({"append", "extend", "insert", "pop", "add_module"})
_STEPS_PER_VALUE = 1 / 16


@dataclass
class _Reach:
    values: dict[int, Value] = field(default_factory=dict)
    stored: set[str] = field(default_factory=set)  # attributes that a function among them assigns
    mentions: set[str] = field(default_factory=set)  # all the names in those functions
    classes: list[Class] = field(default_factory=list)


def forget(
    run: Run,
    values: Collection[Value],
    event: Event | None = None,
    *,
    rewrites_tensors: bool = False,
    keeps_state: bool = False,
) -> None:
    """Forget what unseen code could change through `values`, and tell `event` what it reaches.

    Unless it `rewrites_tensors`, it is taken to leave their shapes and types. If it `keeps_state`,
    it is taken to leave all that libraries keep on their objects, too.
    """
    store, reach = run.store, _reach(run, values)
    is_trusted = store.trusts(Assumption.STATE_KEPT)
    called = event.node.callee if event and isinstance(event.node, ir.Call) else None
    kept = run.premise(Assumption.STATE_KEPT, called.text) if called and is_trusted else 0
    changing = reach.stored.union(*(each.changing_attributes() for each in reach.classes))
    may_merge = rewrites_tensors and len(values) > 1 and not reach.mentions
    fills = not _FILLING.isdisjoint(reach.mentions)
    effects = [effect for name, effect in run.library.on_mention.items() if name in reach.mentions]
    hooks = [] if keeps_state and is_trusted else run.library.on_escape
    for each in reach.values.values():
        if type(each) is Tensor:
            if rewrites_tensors or not is_trusted:
                _rewrite(run, each)
            if isinstance(now := current(each), Tensor):
                now.assumes |= kept
        elif type(each) is Instance:
            settings = _settings_of(run, each) if rewrites_tensors else None
            _forget_attributes(
                run, each, changing | settings if settings else changing, reach.stored
            )
            if CONTENT in each.slots and (rewrites_tensors or fills):
                _loosen(run, each)
            for effect in (*effects, *hooks):
                effect(run.host, each)
            each.assumes |= kept
        elif type(each) is Symbol:
            if PRESUMED in each.slots:
                store.write(each, PRESUMED, MISSING)
            for hook in hooks:
                hook(run.host, each)
            if keeps_state and is_trusted and isinstance(now := current(each), Tensor):
                now.assumes |= kept
        elif isinstance(each, Container) and FROM_FILE in each.slots:
            _forget_settings(run, each, None if may_merge else reach.stored)
        elif isinstance(each, Container):
            _loosen(run, each)
    if event:
        event.reached = (*event.reached, *reach.values.values())
    run.steps += int(len(reach.values) * _STEPS_PER_VALUE)


def _reach(run: Run, values: Iterable[Value]) -> _Reach:
    reach, pending, opened = _Reach(), list(values), set[int]()
    found, classes = reach.values, set[Value]()
    while pending:
        each = pending.pop()
        if type(each) in _INERT or id(each) in found:
            continue
        found[id(each)] = each
        if type(each) is Tensor:
            pass
        elif type(each) is Instance:
            pending += each.slots.values()
            classes.update(each.lineage)
        elif type(each) is Symbol or type(each) is Choice:
            pending += members(each, opened) if is_joined(each) else ()
            if type(each) is Symbol and OWNER in each.slots and _is_method(run, each):
                pending.append(each.slots[OWNER])
        elif type(each) is Items:
            pending += each.values
        elif isinstance(each, Container):
            if isinstance(each, Stream):
                streams.hand_over(run, each)
            pending += content(each).values
        elif type(each) is Bound:
            pending += (each.receiver, each.callee)
        elif type(each) is Wrapped:
            pending += (each.callee, *(each.arguments.values() if each.arguments else ()))
        elif type(each) is Function:
            reach.stored |= each.node.stored_attributes
            reach.mentions |= each.node.mentions
            pending += _captured(run, each)
    reach.classes = [each for each in classes if isinstance(each, Class)]
    return reach


def _is_method(run: Run, attribute: Symbol) -> bool:
    return attribute.reason is Reason.CALL or f"?.{attribute.name}" in run.library.rows


def _captured(run: Run, function: Function) -> list[Value]:
    """The variables around a function that it uses. Those that it rebinds are forgotten here."""
    (used, declared), captured = _free_names(function.node), list[Value]()
    for name in used:
        scope = function.scope.holder_of(name)
        if name not in scope.slots and name not in declared:
            continue
        value = names.known(scope.slots.get(name, MISSING))
        if name in declared:
            run.store.write(scope, name, Symbol(Reason.CALL, name=name))
        if isinstance(value, Container):
            run.store.write(value, SHARED, TRUE)
        if value is not MISSING:
            captured.append(value)
    return captured


@lru_cache(maxsize=1024)
def _free_names(node: ir.Function) -> tuple[list[str], set[str]]:
    """The names that it may take from around it, and those that it may rebind there."""
    declared = {name for each in node.body if isinstance(each, ir.Declare) for name in each.names}
    return sorted(node.mentions - {each.name for each in node.parameters}), declared


def _loosen(run: Run, holder: Cell) -> None:
    items, kind = content(holder), getattr(holder, "kind", None)
    if kind != "iterator" and items.exact:
        more = () if kind == "dict" else (Symbol(Reason.CALL),)
        run.store.write(holder, CONTENT, Items((*items.values, *more), exact=False))


def fill_blanks(run: Run, holder: Container) -> None:
    """A dict that an unknown object keeps gets its `None`s replaced whenever that object likes."""
    entries = [(k, Symbol(Reason.CALL) if v == NONE else v) for k, v in pairs(holder)]
    run.store.write(holder, CONTENT, Items(tuple(map(Items, entries)), exact=False))


def _forget_settings(run: Run, holder: Container, names: set[str] | None) -> None:
    """Those that a function is seen to set. A library that gets them alone only reads them."""
    if holder.kind != "dict":
        return
    old = pairs(holder)
    new = [
        (k, v if names is not None and as_text(k) not in names else replacement(v, ""))
        for k, v in old
    ]
    if new != old:
        run.store.write(holder, CONTENT, Items(tuple(map(Items, new)), content(holder).exact))


def _settings_of(run: Run, instance: Instance) -> set[str]:
    """The plain values of an object of the project's, or of one that only holds settings."""
    if not isinstance(instance.cls, Class) and not any(map(instance.is_a, run.library.namespaces)):
        return set()
    held = instance.data().items()
    return {key for key, each in held if isinstance(each, (Const, Symbol)) and key[:1] != "<"}


def _forget_attributes(run: Run, instance: Instance, changing: set[str], stored: set[str]) -> None:
    """Methods are taken not to replace an object's parts, as a callback may."""
    if not changing:
        return
    held = instance.data() if type(instance.cls) is Class else instance.slots
    for name in sorted((stored & run.library.called_as) - held.keys()):
        run.store.write(instance, name, Symbol(Reason.CALL, name=name))
    for name in sorted(changing & held.keys()):
        old = held[name]
        is_part = isinstance(old, Instance) or getattr(old, "is_parameter", False)
        is_forgotten = isinstance(old, Symbol) and not old.kind and old.default is None
        if not is_forgotten and (name in stored or not is_part):
            run.store.write(instance, name, replacement(old, name))


def _rewrite(run: Run, tensor: Tensor) -> None:
    now = current(tensor)
    assert isinstance(now, Tensor)
    run.store.update(
        now,
        shape=UNKNOWN_SHAPE,
        dtype=None,
        device=now.device if now.device is Place.GPU else None,
        requires_grad=None,
        is_leaf=now.is_leaf if now.is_parameter else None,
        order=None,
    )
