"""What stands for many elements, and for the state after any number of passes."""

from dataclasses import replace
from functools import lru_cache
from itertools import starmap, zip_longest

from torchlint.domain.join import any_of, blur, inexact, join, replacement, widen
from torchlint.domain.objects import Instance, Scope
from torchlint.domain.shapes import differ
from torchlint.domain.slots import CONTENT, NOW, PRESUMED
from torchlint.domain.store import GRADIENTS, Changes
from torchlint.domain.tensors import Tensor, current
from torchlint.domain.values import (
    ALWAYS,
    MISSING,
    NONE,
    Cell,
    Choice,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    items_of,
    kind_of,
)
from torchlint.interp.state import Run
from torchlint.syntax import ir


def is_counting(items: Items) -> bool:
    """Whether these are the numbers of a `range`: mostly epochs or steps, which are all alike."""
    return len(items.values) > 1 and all(kind_of(each) == "int" for each in items.values)


def representative(items: Items) -> Value:
    """One value that stands for each element in turn."""
    element = any_of(map(current, items.values))
    if isinstance(element, Choice) and is_counting(items):
        return blur(element.alternatives)
    return _marked_each(element) if len(items.values) > 1 else element


def _marked_each(element: Value) -> Value:
    if isinstance(element, Items):
        return replace(element, values=tuple(map(_marked_each, element.values)))
    if isinstance(element, Tensor) and element.merged:
        return replace(element, stands_for_each=True)
    return element


def another(run: Run, element: Value) -> Value:
    """A different element with the same facts."""
    if isinstance(element, Items):
        return replace(element, values=tuple(another(run, each) for each in element.values))
    if isinstance(element, Tensor) and element.requires_grad is False and not element.is_parameter:
        return replace(element, identity=run.store.new(Cell()))
    if isinstance(element, Symbol):
        twin = Symbol(element.reason, element.kind, origin=element.origin, merged=element.merged)
        twin.assumes = element.assumes
        if PRESUMED in element.slots:
            twin.slots[PRESUMED] = element.slots[PRESUMED]
        return twin
    return element


def widen_all(run: Run, changes: Changes, is_steady: bool) -> None:
    """After a steady pass, whatever has changed once more may go on changing."""
    for (cell, key), (old, new) in changes.items():
        if key == CONTENT and isinstance(old, Items) and isinstance(new, Items):
            wide = _widen_content(old, new, keyed=getattr(cell, "kind", None) == "dict")
        elif is_steady and have_other_facts(old, new):
            wide = _either(key, old, new)
        elif isinstance(old, Tensor) and isinstance(new, Tensor):
            wide = _widen_tensor(old, new)
        else:
            wide = widen(old, new)
        if wide is not new:
            run.store.write(cell, key, wide)


def unsettled(changes: Changes, scope: Scope, loop: ir.Node, is_first: bool) -> Changes:
    """The changes of a pass that the next one could read, and that make a difference to it."""
    return {
        (cell, key): (old, new)
        for (cell, key), (old, new) in changes.items()
        if cell is not scope or key in _carried_by(loop)
        if key not in (GRADIENTS, PRESUMED)
        if key != CONTENT or (not is_first and getattr(old, "exact", False))  # most lists only grow
        if _is_less_known(old, new) or have_other_facts(old, new)
    }


@lru_cache(maxsize=512)
def _carried_by(loop: ir.Node) -> frozenset[str]:
    """The variables that a pass may read before it has set them."""
    carried, fresh = set[str](), set[str]()
    if isinstance(loop, (ir.For, ir.Clause)):
        fresh.update(_names_in(loop.target))
    for statement in (getattr(loop, "test", None), *getattr(loop, "body", ())):
        is_plain = isinstance(statement, ir.Assign) and all(
            isinstance(each, (ir.Name, ir.Display)) for each in statement.targets
        )
        if is_plain and isinstance(statement, ir.Assign):
            carried |= _names_in(statement.value) - fresh
            fresh.update(*map(_names_in, statement.targets))
        else:
            carried |= _names_in(statement) - fresh
    return frozenset(carried)


def _names_in(node: ir.Node | None) -> set[str]:
    return {each.name for each in (ir.walk(node) if node else ()) if isinstance(each, ir.Name)}


def _is_less_known(old: Value, new: Value) -> bool:
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        facts = ((t.shape.rank, t.dtype, t.device, t.requires_grad, t.is_leaf) for t in (old, new))
        return any(was is not None and now is None for was, now in zip(*facts, strict=True))
    if (before := items_of(old)) and (after := items_of(new)) and before is not after:
        pairs = zip(before.values, after.values, strict=False)
        return before.exact and any(type(a) is Const and a != b for a, b in pairs)
    return isinstance(old, Const) and isinstance(new, (Symbol, Choice))


def forget_all(run: Run, changes: Changes) -> None:
    for (cell, key), (old, new) in changes.items():
        if key == NOW and isinstance(new, Tensor):
            run.store.write(cell, key, Tensor(new.identity, is_parameter=new.is_parameter))
        elif not key.startswith("<"):
            kind = blur(((ALWAYS, old), (ALWAYS, new))).kind
            run.store.write(
                cell, key, Symbol(Reason.MERGE, kind) if kind else replacement(new, key)
            )


def have_other_facts(old: Value, new: Value) -> bool:
    """Whether something is known of both that tells them apart."""
    if old is MISSING or isinstance(old, (Symbol, Choice)) or isinstance(new, (Symbol, Choice)):
        return False
    if isinstance(old, Tensor) and isinstance(new, Tensor):
        facts = ((t.shape.rank, t.dtype, t.device, t.requires_grad, t.is_leaf) for t in (old, new))
        sizes = map(differ, reversed(old.shape.dims), reversed(new.shape.dims))
        return any(sizes) or any(None not in p and p[0] != p[1] for p in zip(*facts, strict=True))
    if isinstance(old, Items) and isinstance(new, Items):
        return old.count != new.count or any(map(have_other_facts, old.values, new.values))
    if isinstance(old, Instance) and isinstance(new, Instance):
        return old.cls != new.cls
    return type(old) is not type(new) or (isinstance(old, Const) and old != new)


def _either(key: str, old: Value, new: Value) -> Value:
    both = ((ALWAYS, old), (ALWAYS, new))
    joined = join(both)
    if isinstance(joined, Tensor) and isinstance(new, Tensor):
        # It keeps the story of the latest pass, which rules about loops read.
        story = new if key == NOW else new.but(identity=Cell(), origin=None, merged=both[1:])
        return joined.but(identity=story.identity, origin=story.origin, merged=story.merged)
    return blur(both) if isinstance(joined, Choice) else joined


def _widen_content(old: Items, new: Items, keyed: bool) -> Value:
    is_as_long = old.exact and new.exact and len(old.values) == len(new.values)
    if keyed:
        entries = zip_longest(old.values[: len(new.values)], new.values, fillvalue=NONE)
        return Items(tuple(starmap(_widen_entry, entries)), exact=is_as_long)
    return Items(tuple(map(widen, old.values, new.values))) if is_as_long else inexact(new.values)


def _widen_entry(old: Value, new: Value) -> Value:
    """A dict keeps its order, so a key that was there before is mostly in the same place."""
    if old is new or not (isinstance(old, Items) and isinstance(new, Items)):
        return new
    return Items((new.values[0], widen(old.values[1], new.values[1])))


def _widen_tensor(old: Tensor, new: Tensor) -> Value:
    """A size that changes in one pass may change in every pass, if the tensor feeds itself."""
    if old.shape == new.shape or not _feeds(old, new):
        return new
    shape = old.shape.join(new.shape) if old.shape.rank == new.shape.rank else new.shape.blurred()
    return replace(new, identity=Cell(), shape=shape, origin=None, merged=((ALWAYS, new),))


def _feeds(old: Tensor, new: Tensor) -> bool:
    floor = old.origin.index if old.origin else -1
    pending: list[Value] = [new]
    seen = set()
    while pending:
        each = pending.pop()
        if each is old:
            return True
        if id(each) not in seen and isinstance(each, (Tensor, Symbol)):
            seen.add(id(each))
            pending += (value for _, value in each.merged)
            if each.origin and each.origin.index > floor:
                pending += each.origin.inputs
    return False
