"""What becomes of a tensor that shares the memory of another."""

import re

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor, data_in, presumed
from torchlint.domain.values import Value, number_kind
from torchlint.facts.caller_inputs import runs_at
from torchlint.facts.provenance import KEEPS_VALUES
from torchlint.facts.trace import MUTATION, Trace
from torchlint.facts.variables import readers_of
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_COMPUTES = re.compile(r"torch\.(Tensor\.|nn\.functional\.)?[_a-zT]\w*|print|float|int|len")
_SAVES_NOTHING = frozenset(
    {"add", "sub", "eq", "ne", "lt", "le", "gt", "ge", "cat", "stack", "print"}
)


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
            return all(is_only_read(trace, each, seen) for each in readers_of(trace.module, name))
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
            if not runs or not all(_only_reads(each, node) for each in runs):
                return False
            return not any(map(_may_alias, runs)) or is_only_read(trace, use, seen)
    return False


def _only_reads(use: Event, operand: ir.Node) -> bool:
    if use.fault or "out" in use.given or not _COMPUTES.fullmatch(use.op):
        return False
    if use.mutates and operand is next(iter(use.given.values()), None):
        return False
    may_record = use.grad_enabled is not False and (use.layer or any(map(_may_train, use.inputs)))
    return use.name in _SAVES_NOTHING or not may_record


def _may_train(value: Value) -> bool:
    return not number_kind(value) and getattr(value, "requires_grad", None) is not False


def _may_alias(use: Event) -> bool:
    if use.name in KEEPS_VALUES - {"clone"} or use.name in ("as_tensor", "type", "long", "int"):
        return True
    made = (each for each in data_in([use.result]) if isinstance(each, Tensor))
    return not use.mutates and any(each.base for each in made)
