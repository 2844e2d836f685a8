"""Where a value came from."""

from collections.abc import Callable, Collection, Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import is_joined, members
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import Symbol, Value
from torchlint.facts.effort import spend
from torchlint.facts.trace import identity
from torchlint.syntax import ir

# Operations whose result holds the same numbers as their first argument.
KEEPS_VALUES = frozenset(
    """view view_as reshape flatten squeeze unsqueeze permute transpose t T contiguous clone expand
    expand_as to cuda cpu float double half type_as __getitem__""".split()
)
_TRACED = (Tensor, Symbol, Array)
_SHARE_MEMORY = ("detach", "data")


def origin(value: Value) -> Event | None:
    """The event that made or last changed a value, unless it is one of several."""
    spend()
    return value.origin if isinstance(value, _TRACED) else None


def roots(value: Value, through: Collection[str] = KEEPS_VALUES) -> list[Value]:
    """Each thing that a value might be, looking back past the operations named in `through`."""
    found, pending, seen, opened = [], [value], set(), set[int]()
    while pending:
        for each in members(pending.pop(), opened):
            if id(each) not in seen:
                seen.add(id(each))
                event = origin(each)
                if event and event.name in through and not event.fault:
                    pending.append(event.receiver)
                else:
                    found.append(each)
    return found


def is_part_of_a_guess(tensor: Tensor) -> bool:
    """Whether it is, or was picked from, what only its use or an annotation makes a tensor."""
    wholes = roots(tensor, ("__iter__", "__getitem__"))
    return any(isinstance(each, Tensor) and each.is_inferred for each in (tensor, *wholes))


def produced_by(
    value: Value, ops: Collection[str], through: Collection[str] = KEEPS_VALUES
) -> Event | None:
    """The event that made the value, if on every path it is one of `ops`."""
    events = [origin(each) for each in roots(value, through)]
    return events[0] if events and all(each and each.op in ops for each in events) else None


def upstream(value: Value, follow: Callable[[Value], bool] = lambda _: True) -> Iterator[Value]:
    """The value and all that it may be computed from. `follow` says what to look behind."""
    pending, seen, opened = [value], set(), set[int]()
    while pending:
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        yield each
        if follow(each):
            if is_joined(each):
                pending += members(each, opened)
            elif event := origin(each):
                pending += event.inputs


def made_at(value: Value | None, use: Event) -> list[ir.Node]:
    """Where a value was made, for the story of a finding; nothing if that is the line of `use`."""
    event = origin(value) if value else None
    node = event.node if event else getattr(value, "node", None)
    is_elsewhere = node and (node.source is not use.node.source or node.line != use.node.line)
    return [node] if node and is_elsewhere else []


def operands_of(event: Event) -> list[Value]:
    return event.passed.values() if event.passed else []


def subject_node(event: Event) -> ir.Node | None:
    """How the first argument of an event was written."""
    return event.given.get(next(iter(event.args), ""))


def method_of(event: Event) -> ir.Attribute | None:
    """`x.view` in `x.view(-1)`; nothing if the operation was written in another way."""
    callee = event.node.callee if isinstance(event.node, ir.Call) else None
    is_method = isinstance(callee, ir.Attribute) and callee.value is event.given.get("input")
    return callee if isinstance(callee, ir.Attribute) and is_method else None


def memory_of(value: Value) -> Value:
    """The tensor that it is, or that it was detached from."""
    while isinstance(value, Tensor) and (made := value.origin):
        if made.mutates:
            value = made.mutates
        elif made.name in _SHARE_MEMORY:
            value = made.receiver
        else:
            break
    return identity(value)
