"""Where `.data` is taken, and what becomes of the tensor that it gives."""

import re

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.tensors import Tensor, data_in, presumed
from torchlint.domain.values import Const, Value, number_kind
from torchlint.facts.caller_inputs import is_handed_in, is_known_tensor, runs_at
from torchlint.facts.control import may_coincide
from torchlint.facts.order import during
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots, upstream
from torchlint.facts.trace import MUTATION, Trace, identity
from torchlint.facts.variables import home_of, readers_of
from torchlint.libraries.pytorch.legacy import DATA
from torchlint.libraries.pytorch.nn.recurrent import RECURRENT
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_BACKWARD = "torch.Tensor.backward"
SUBSCRIPTS = ("torch.Tensor.__getitem__", "operator.getitem")
_COMPUTES = re.compile(r"torch\.(Tensor\.|nn\.functional\.)?[_a-zT]\w*|print|float|int|len")
_SAVES_NOTHING = frozenset(
    {"add", "sub", "eq", "ne", "lt", "le", "gt", "ge", "cat", "stack", "print"}
)


def is_activation(event: Event, trace: Trace) -> bool:
    """Whether `.data` is taken of a computed tensor: no parameter, gradient or other object."""
    value = event.receiver
    like = presumed(value)
    if like is None:
        return is_backpropagated(value, trace)
    if like.is_parameter or (like.is_leaf and like.requires_grad is not False):
        return False
    made = [origin(each) for each in roots(value)]
    if any(each and each.op in RECURRENT and not is_known_tensor(each.receiver) for each in made):
        return False  # a packed sequence comes out packed
    if isinstance(value, Tensor) and value.is_inferred and is_backpropagated(value, trace):
        return True
    return all(
        each and each.op.startswith("torch.") and each.name not in ("grad", "data", "Parameter")
        for each in made
    )


def is_backpropagated(value: Value, trace: Trace) -> bool:
    """Whether `backward()` is called on it, on a sum that holds it, or on its like."""
    made = origin(value)
    for backward in trace.find(_BACKWARD):
        if "gradient" not in backward.given:
            for term in upstream(backward.receiver, _is_arithmetic):
                is_whole = term is backward.receiver or not _is_arithmetic(term)
                if identity(term) is identity(value) or (
                    is_whole and _same_callee(made, origin(term))
                ):
                    return True
    return False


def _is_arithmetic(value: Value) -> bool:
    made = origin(value)
    return made is not None and made.name in ("add", "sub", "mul", "div", "truediv", "neg")


def _same_callee(first: Event | None, second: Event | None) -> bool:
    if first is None or second is None or first.op != second.op:
        return False
    return first.name in ("__call__", UNKNOWN_CALL) and first.receiver == second.receiver


def behind_data(tensor: Value) -> Event | None:
    """The `.data` through which a tensor, or a view of it, was reached."""
    while made := origin(tensor):
        if made.op == DATA:
            return made
        if not (isinstance(tensor, Tensor) and tensor.base):
            break
        tensor = made.receiver
    return None


def written_through(trace: Trace) -> dict[ir.Node, Event]:
    """Each `.data` that is changed in place, with the change."""
    found = ((behind_data(each.mutates), each) for each in trace.find(MUTATION) if each.mutates)
    return {access.node: change for access, change in found if access}


def indexed_as_scalar(event: Event, trace: Trace) -> Value | None:
    """The 0-dim tensor that a subscript such as `loss.data[0]` is applied to."""
    if event.args.get("index") != Const(0) or not isinstance(event.node, ir.Subscript):
        return None
    value = event.receiver
    access = origin(value)
    if access and access.op == DATA:
        value = access.receiver
    like = presumed(value)
    if like and (like.shape.dims or not like.shape.open):
        return value if like.shape.rank == 0 else None
    return value if access and access.op == DATA and is_backpropagated(value, trace) else None


def is_changed_later(trace: Trace, alias: Event) -> bool:
    """Whether the memory behind `x.data` is written to afterwards, by either name."""
    shared = presumed(alias.receiver)
    later = (each.mutates for each in trace.find(MUTATION) if each.index > alias.index)
    return shared is not None and any(each and each.storage is shared.storage for each in later)


def is_only_read(trace: Trace, node: ir.Node, seen: frozenset[ir.Node] = frozenset()) -> bool:
    """Whether a tensor and its views are never changed, handed on, or saved by autograd."""
    if node in seen:
        return True
    seen |= {node}
    match ancestors(trace.module, node):
        case [ir.Assign(), ir.Class(), *_]:
            return False
        case [ir.Assign(targets=[ir.Name() as name]), *_]:
            home, readers = home_of(trace.module, name), readers_of(trace.module, name)
            is_only_exported = not readers and (home is None or home.node is trace.module)
            return not is_only_exported and all(is_only_read(trace, e, seen) for e in readers)
        case [ir.FormattedText() | ir.Expression() | ir.If() | ir.Assert(), *_]:
            return True
        case [ir.AugmentedAssign(target=target), *_] if target is node:
            return False
        case (
            [ir.Attribute() | ir.Argument(), ir.Call() as use, *_]
            | [ir.Attribute() as use, *_]
            | [ir.Binary() | ir.Unary() | ir.Subscript() | ir.AugmentedAssign() as use, *_]
        ):
            runs = runs_at(trace, use)
            if not runs or not all(_only_reads(trace, each, node) for each in runs):
                return False
            return not any(map(_may_alias, runs)) or is_only_read(trace, use, seen)
    return False


def _only_reads(trace: Trace, use: Event, operand: ir.Node) -> bool:
    if use.fault or "out" in use.given or not _COMPUTES.fullmatch(use.op):
        return False
    if use.mutates and operand is next(iter(use.given.values()), None):
        return False
    if use.name in _SAVES_NOTHING or use.grad_enabled is False:
        return True
    others = (e for name, e in use.given.items() if e and e is not operand and presumed(use[name]))
    may_train = any(map(_may_train, use.inputs)) or any(is_handed_in(trace, e) for e in others)
    return not (use.layer or may_train)


def _may_train(value: Value) -> bool:
    return not number_kind(value) and getattr(value, "requires_grad", None) is not False


def _may_alias(use: Event) -> bool:
    if use.name in KEEPS_VALUES - {"clone"} or use.name in ("as_tensor", "type", "long", "int"):
        return True
    made = (each for each in data_in([use.result]) if isinstance(each, Tensor))
    return not use.mutates and any(each.base for each in made)


def corrupted_by(trace: Trace, change: Event) -> tuple[Tensor, Event, Event] | None:
    """The tensor behind a write through `.data`, what has saved it, and the pass that uses it."""
    access = behind_data(change.mutates) if change.mutates else None
    victim = access.receiver if access else None
    if not isinstance(victim, Tensor) or victim.is_parameter:
        return None
    for backward in during(trace.find(_BACKWARD), change.stop, change.region.entry.stop):
        graph = upstream(backward.receiver, lambda v: getattr(v, "requires_grad", 0) is not False)
        for saver in filter(None, map(origin, graph)) if may_coincide(change, backward) else ():
            if saver.index < change.index and any(t.storage is victim.storage for t in saver.saves):
                return victim, saver, backward
    return None
