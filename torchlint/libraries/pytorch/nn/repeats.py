"""A block that is just like one which has run in this pass of the model is not run again.

The first copy shows all that happens inside. A later one is an unseen module with a known result.
A prediction, with autograd off and outside train mode, also serves later passes.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache

from torchlint.domain import guards
from torchlint.domain.join import members
from torchlint.domain.library import Call
from torchlint.domain.objects import Class, Instance
from torchlint.domain.shapes import Shape
from torchlint.domain.slots import NOW, PRESUMED
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import (
    FALSE,
    Api,
    Cell,
    Choice,
    Const,
    Container,
    Items,
    Reason,
    Symbol,
    Value,
    as_int,
)
from torchlint.libraries.pytorch.nn.module import MODULE, TRAINING, parameters
from torchlint.syntax import ir

_WORTHWHILE_EVENTS = 20
_MODEL_PASS = "<model pass>"  # a slot of `Store.lasting`, while a module runs
_PREDICTIONS = "<predictions>"  # another, for the results that hold in later passes too


@dataclass
class _Outline:
    """Describes values so that those which differ only in their identities are equal."""

    call: Call
    numbers: dict[Value, int] = field(default_factory=dict)  # of each cell, as it was met
    read: set[str] = field(default_factory=set)  # the names in the methods of those cells

    def of(self, value: Value) -> Hashable:
        if type(value) is Const:
            return value
        value = self.call.store.view(value)
        if type(value) is Items:
            return value.exact, value.length, *map(self.of, value.values)
        if type(value) is Choice:
            return tuple((*guard.items(), self.of(each)) for guard, each in value.alternatives)
        cell = value.identity if type(value) is Tensor else value
        if type(value) not in (Tensor, Symbol, Instance, Container):
            return value
        if cell in self.numbers:
            return self.numbers[cell]
        self.numbers[cell] = len(self.numbers)
        return self._inside(value)

    def _inside(self, value: Value) -> Hashable:
        if isinstance(value, Tensor):
            sizes = (each if isinstance(each, int) else self.of(each) for each in value.shape.dims)
            facts = value.dtype, value.device, value.requires_grad, value.is_parameter, value.order
            return facts, value.shape.open, *sizes
        if isinstance(value, Symbol):
            like, ways = value.slots.get(PRESUMED), (each for _, each in value.merged)
            return value.kind, value.default, like and self.of(like), *map(self.of, ways)
        assert isinstance(value, Cell)
        kind, held = getattr(value, "cls", None), value.slots.items()
        if isinstance(value, Instance) and isinstance(kind, Class) and _is_plain(value):
            self.read.update(*(_read_by(e.node) for e in value.lineage if isinstance(e, Class)))
            # A block often keeps its number in the stack, and never looks at it.
            held = {
                k: v for k, v in held if k in self.read or as_int(v) is None or k[:1] == "<"
            }.items()
        return kind, *((name, self.of(each)) for name, each in held)


@lru_cache(maxsize=256)
def _read_by(cls: ir.Class) -> frozenset[str]:
    methods = (each for each in cls.body if isinstance(each, ir.Function))
    return frozenset(name for each in methods if each.name != "__init__" for name in each.mentions)


def _is_plain(block: Instance) -> bool:
    """Whether no layer of torch's among its bases has settings of its own."""
    return all(isinstance(each, Class) or each == Api(MODULE) for each in block.lineage)


@dataclass
class _Result:
    value: Value
    cells: list[Value]  # of the call that gave it, in the order of its outline


class _Results(Value):
    def __init__(self) -> None:
        self.costly: set[Value] = set()  # the classes of the blocks in `by_key`
        self.by_key: dict[Hashable, _Result] = {}


def unless_repeated(call: Call, run: Callable[[], Value]) -> Value:
    store, block = call.store, call.receiver
    known = store.lasting.slots.get(_MODEL_PASS)
    if store.is_exact or not isinstance(block, Instance):
        return run()
    if not isinstance(known, _Results):
        store.lasting.slots[_MODEL_PASS] = _Results()
        try:
            return run()
        finally:
            del store.lasting.slots[_MODEL_PASS]
    if _only_predicts(call):
        known = store.lasting.slots.setdefault(_PREDICTIONS, _Results())
        assert isinstance(known, _Results)
    if block.cls in known.costly:
        outline = _Outline(call)
        if earlier := known.by_key.get(_key(outline)):
            call.event.inputs = (*call.event.inputs, *parameters(block))
            twins = dict(zip(earlier.cells, outline.numbers, strict=True))
            return _copied(call, earlier.value, twins)
    position, epoch = store.fork(), store.epoch
    result = run()
    if call.host.now - call.event.index > _WORTHWHILE_EVENTS and _is_new(result, call.event.index):
        outline = _Outline(call)
        key = _key(outline)
        changed = (slot for slot, (old, new) in store.changes(position).items() if old != new)
        if not any(
            cell.epoch < epoch and _is_effect(cell, name, outline) for cell, name in changed
        ):
            known.by_key[key] = _Result(result, list(outline.numbers))
            known.costly.add(block.cls)
    return result


def _only_predicts(call: Call) -> bool:
    """Then it leaves no graph and draws no dropout, which rules would look for in each pass."""
    mode = call.event.args[TRAINING]
    return call.event.grad_enabled is False and (mode == FALSE or isinstance(mode, Symbol))


def _key(outline: _Outline) -> Hashable:
    call = outline.call
    passed, context = call.rest, call.store.ambient.slots
    values = Items((call.receiver, *passed.values(), *context.values()))
    described = outline.of(values), tuple(passed.keywords), passed.open, tuple(context)
    path = frozenset(
        (test, held)
        for test, held in call.event.guard.items()
        for each in guards.subjects(test)
        if each in outline.numbers or getattr(each, "reason", None) is Reason.OPTION
    )
    return described, path, call.event.speculative, call.event.region.entry


def _is_effect(cell: Cell, slot: str, outline: _Outline) -> bool:
    """What use has shown of an unknown value is none. Nor is a change to a tensor of its own."""
    if isinstance(cell, Symbol) and slot in (NOW, PRESUMED):
        return False
    now = cell.slots.get(slot)
    if slot == NOW and isinstance(now, Tensor) and not _is_written(now, outline.call.event.index):
        return False  # the outline has the new facts, so a call that matches it changes none
    is_data = isinstance(cell, Symbol) or slot == NOW
    return not is_data or cell in outline.numbers


def _is_written(tensor: Tensor, start: int) -> bool:
    ways = (getattr(each, "origin", None) for each in members(tensor))
    return any(made is not None and made.index > start for made in ways)


def _is_new(result: Value, start: int) -> bool:
    if isinstance(result, Items):
        return result.exact and all(type(e) is Const or _is_new(e, start) for e in result.values)
    if isinstance(result, Tensor) and result.base:
        return _is_new(result.base, start)
    if not isinstance(result, (Tensor, Symbol)) or getattr(result, "reason", "") is Reason.FAULT:
        return False
    if result.merged:
        return all(_is_new(each, start) for _, each in result.merged)
    return result.origin is not None and result.origin.index > start and not result.origin.mutates


def _copied(call: Call, value: Value, twins: dict[Value, Value]) -> Value:
    if isinstance(value, Items):
        return Items(tuple(_copied(call, e, twins) for e in value.values), fields=value.fields)
    if isinstance(value, Symbol):
        made = call.unknown(value.kind)
        if like := value.slots.get(PRESUMED):
            made.slots[PRESUMED] = _copied(call, like, twins)
        return made
    if not isinstance(value, Tensor):
        return value
    dims = (each if isinstance(each, int) else _twin(each, twins) for each in value.shape.dims)
    return call.tensor(
        shape=Shape(tuple(dims), value.shape.open),
        dtype=value.dtype,
        device=value.device,
        requires_grad=value.requires_grad,
        is_leaf=value.is_leaf,
        order=value.order,
        assumes=value.assumes,
    )


def _twin(size: Symbol, twins: dict[Value, Value]) -> Symbol:
    twin = twins.setdefault(size, Symbol(Reason.COMPUTED, "int"))
    return twin if isinstance(twin, Symbol) else Symbol(Reason.COMPUTED, "int")
