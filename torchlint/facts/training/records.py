"""Variables that keep the best value so far."""

import re

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import Const, Value, kind_of, number_kind
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import Trace, identity
from torchlint.facts.training.metrics import (
    ORDERINGS,
    orderings_in,
    plain_values,
    without_margin,
)
from torchlint.syntax import ir

_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_FINITE = re.compile(r"[+-]?\d+\.?\d*(e[+-]?\d+)?", re.IGNORECASE)
_SPELLINGS = ("operator.{}", "torch.{}", "numpy.ndarray.__{}__")
ORDERING_OPS = [spelling.format(name) for spelling in _SPELLINGS for name in ORDERINGS]


def direction_of(update: Event, new: Value, old: Value) -> bool | None:
    """Whether the assignment keeps the least value, or the greatest, if it does either."""
    made = origin(new)
    if made and made.op in ("min", "max") and any(each is old for each in operands_of(made)):
        return made.op == "min"
    for lesser, greater in orderings_in(update):
        if _is_or_shifts(greater, old, update) and _is_same(lesser, new):
            return True
        if _is_or_shifts(lesser, old, update) and _is_same(greater, new):
            return False
    return None


def _is_or_shifts(value: Value, old: Value, update: Event) -> bool:
    """`best` itself, or `best - delta`, which may have been folded into one constant."""
    written = value.node if isinstance(value, Const) else None
    is_folded = (
        isinstance(written, ir.Binary)
        and written.operator in "+-"
        and written.left.text == update.node.text
    )
    return is_folded or without_margin(value) is old or value is old


def candidate_of(new: Value, old: Value) -> Value:
    made = origin(new)
    others = [each for each in operands_of(made) if each is not old] if made else []
    return others[0] if made and made.op in ("min", "max") and others else new


def _is_same(first: Value, second: Value) -> bool:
    """The same number, or the same expression evaluated twice."""
    left, right = plain_values(first), plain_values(second)
    if set(map(identity, left)) == set(map(identity, right)):
        return True
    made, again = origin(first), origin(second)
    return made is not None and again is not None and made.node.text == again.node.text


def is_set_elsewhere(trace: Trace, update: Event, start: Const) -> bool:
    """Whether another statement may give it a real start, as under `if epoch == 0`."""
    return any(
        each["name"] == update["name"] and each["owner"] is update["owner"]
        for each in trace.find(ASSIGN)
        if each.node is not update.node and each["value"] is not start
        if not isinstance(each["value"], Const)
    )


def is_number_as_text(start: Const, other: Value, *, is_certain: bool) -> bool:
    if not isinstance(start.value, str):
        return False
    if _INFINITE.fullmatch(start.value):
        return kind_of(other) != "str"
    is_number = number_kind(other) or isinstance(other, (Tensor, Array))
    return bool(is_certain and is_number and _FINITE.fullmatch(start.value))
