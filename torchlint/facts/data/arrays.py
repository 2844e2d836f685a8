"""What NumPy arrays are like when they become tensors."""

import re

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.tensors import Array, Device
from torchlint.domain.values import Api, Const, Guard, Symbol, Value
from torchlint.facts.provenance import KEEPS_VALUES, origin
from torchlint.libraries.pytorch.arrays.layout import FLIPS, index_parts, steps_backward
from torchlint.libraries.pytorch.arrays.values import is_from_table
from torchlint.libraries.pytorch.collation import stacked_sample
from torchlint.libraries.stdlib.containers import is_slice

_VIEWS = frozenset({"transpose", "T", "swapaxes", "moveaxis", "expand_dims", "squeeze", "asarray"})
_GIVES_ARRAY = re.compile(r"(numpy|scipy)\.(?!.*tolist)")
_MAX_STEPS = 200
CONVERSIONS = frozenset({"from_numpy", "tensor", "as_tensor"})
_KEEPS_DTYPE = KEEPS_VALUES - {"float", "double", "half", "type_as"} | CONVERSIONS | {"getitem"}


def _is_array(value: Value) -> bool:
    made = origin(value)
    callee = made and made.args.get("callee", Api(made.op))
    is_numeric = isinstance(callee, Api) and bool(_GIVES_ARRAY.match(callee.name))
    return isinstance(value, Array) or is_numeric


def is_surely_array(value: Value) -> bool:
    return isinstance(value, Array) or (isinstance(value, Symbol) and not value.merged)


def _reverses(event: Event, needs_array: bool) -> bool | None:
    """True where it reverses an array, False where it keeps the strides, else None."""
    if event.op in FLIPS or event.op == "numpy.rot90":
        return True
    if event.name in ("getitem", "__getitem__") and "index" in event.args:
        parts = index_parts(event["index"])
        if not all(is_slice(each) or getattr(each, "value", 0) in (None, ...) for each in parts):
            return None
        is_array = needs_array or len(parts) > 1 or _is_array(event.receiver)  # and not a list
        return (is_array or None) if any(map(steps_backward, parts)) else False
    return False if event.name in _VIEWS and "dtype" not in event.given else None


def reversal_of(value: Value, use: Event) -> Event | None:
    """The one reversal that some path leads through, with only views after it."""
    pending: list[tuple[Value, Guard, Event | None]] = [(value, use.guard, None)]
    for _ in range(_MAX_STEPS):
        if not pending:
            break
        each, path, found = pending.pop()
        alternatives, made = getattr(each, "merged", ()), getattr(each, "origin", None)
        effect = _reverses(made, use.op == "torch.from_numpy") if made else None
        if alternatives:
            possible = (one for one in alternatives if guards.compatible(one[0], path))
            pending += ((member, {**path, **held}, found) for held, member in possible)
        elif effect is None or made is None:
            if found:
                return found
        elif not (effect and found and _undoes(made, found)):
            pending.append((made.receiver, path, found or (made if effect else None)))
    return None


def _undoes(first: Event, second: Event) -> bool:
    """Two reversals may cancel, unless one can happen without the other."""
    return guards.implies(second.guard, first.guard)


def steps_from_table(value: Value) -> list[Event]:
    """The steps back to a table, if none of them can have changed the dtype."""
    steps: list[Event] = []
    while len(steps) < _MAX_STEPS and (made := origin(value)):
        steps.append(made)
        if isinstance(value, Array):
            return steps if is_from_table(value) else []
        if sample := stacked_sample(value):
            value = sample
        elif made.name in _KEEPS_DTYPE and _keeps_dtype(made):
            value = made.receiver
        else:
            break
    return []


def _keeps_dtype(event: Event) -> bool:
    names_a_device = event.name != "to" or isinstance(event.args.get("target"), (Device, Const))
    return names_a_device and "dtype" not in event.given
