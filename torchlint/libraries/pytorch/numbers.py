"""The numbers in a short vector, such as the rates from `linspace`, found from how it was made.

Models are configured with such vectors. Only a run that sizes a model asks for them.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.shapes import Shape
from torchlint.domain.values import Const, Items, Value, as_number, items_of
from torchlint.libraries.pytorch.arrays import values as arrays
from torchlint.libraries.pytorch.arrays.values import converted
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.libraries.stdlib.containers import as_slice, is_slice
from torchlint.libraries.stdlib.exact import MAX_ITEMS, abstract
from torchlint.libraries.stdlib.scalars import NUMBER_IN

Number = int | float
Numbers = Number | list[Number]
_MAX_DEPTH = 24
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **{
        name: getattr(operator, name)
        for name in "add sub mul truediv floordiv mod eq ne lt le gt ge".split()
    },
    "div": operator.truediv,
    "divide": operator.truediv,
    "pow": lambda base, power: base**power if abs(power) < 64 else math.pow(base, power),
    "remainder": operator.mod,
    "floor_divide": operator.floordiv,
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "sqrt": math.sqrt, "log2": math.log2, "log": math.log, "abs": abs, "int": int, "long": int,
    "round": lambda x: float(round(x)), "exp": math.exp,
    "ceil": lambda x: float(math.ceil(x)), "floor": lambda x: float(math.floor(x)),
}  # fmt: skip
_REDUCTIONS: dict[str, Callable[[Any], Any]] = {
    "prod": math.prod,
    "sum": sum,
    "any": any,
    "all": all,
    "max": max,
    "min": min,
}
_OF_VECTORS: dict[str, Callable[[Any], Any]] = {
    "atleast_1d": list,
    "diff": lambda numbers: [after - before for before, after in pairwise(numbers)],
    "cumsum": lambda numbers: list(accumulate(numbers)),
}
_CONVERSIONS = ("array", "asarray", "tensor", "as_tensor", "numpy", "cpu", "clone", "copy")


def numbers_in(value: Value, depth: int = 0) -> Numbers | None:
    if isinstance(value, Const):
        return as_number(value)
    if items := items_of(value):
        found = [numbers_in(each, depth + 1) for each in items.values if depth < _MAX_DEPTH]
        plain = [each for each in found if isinstance(each, (int, float))]
        return plain if len(plain) == items.count and items.exact else None
    made = getattr(value, "origin", None)
    if made is None or not made.passed or made.mutates or depth > _MAX_DEPTH:
        return None
    with suppress(ArithmeticError, ValueError, TypeError, IndexError):
        return _computed(made, value, depth + 1)
    return None


def _computed(made: Event, value: Value, depth: int) -> Numbers | None:
    name, placed = (
        _name_of(made),
        [each.value for each in made.passed.positional] if made.passed else [],
    )
    if name == "getitem" and is_slice(placed[1]):
        whole, part = numbers_in(placed[0], depth), as_slice(placed[1])
        return whole[part] if isinstance(whole, list) and part else None
    if name == "split":
        return _piece(made, value, depth)
    if name == "linspace":
        placed[2:] = [made.args.get("steps") or made["num"]]
    given: list[Any] = [numbers_in(each, depth) for each in placed]
    if None in given or not given or (made.given.keys() & {"dtype", "axis", "dim", "endpoint"}):
        return None
    if name == "linspace" and given[2] <= MAX_ITEMS:
        return [
            given[0] + (given[1] - given[0]) * n / max(given[2] - 1, 1) for n in range(given[2])
        ]
    if name == "arange" and len(range(*given)) <= MAX_ITEMS:
        return list(range(*given))
    first = given[0] if isinstance(given[0], list) else [given[0]]
    if name in _BINARY and len(given) == 2:
        return _paired(_BINARY[name], *given)
    if name in _UNARY:
        return _paired(lambda each, _: _UNARY[name](each), given[0], 0)
    if name in _CONVERSIONS or name == "getitem":
        result: Numbers | None = first[given[1]] if name == "getitem" else given[0]
    else:
        function = (_OF_VECTORS | _REDUCTIONS).get(name)
        result = function(first) if function else None
    return result


def _name_of(made: Event) -> str:
    name = getattr(made.args["callee"], "name", "") if made.op == UNKNOWN_CALL else made.op
    return (
        name.rpartition(".")[2].strip("_")
        if name.startswith(("torch.", "numpy.", "operator."))
        else ""
    )


def _paired(function: Callable[[Any, Any], Any], left: Numbers, right: Numbers) -> Numbers:
    if not isinstance(left, list) and not isinstance(right, list):
        result: Number = function(left, right)
        return result
    sides = [each if isinstance(each, list) else [each] for each in (left, right)]
    count = max(map(len, sides))
    return [
        function(*pair)
        for pair in zip(*(e * count if len(e) == 1 else e for e in sides), strict=True)
    ]


def _piece(split: Event, value: Value, depth: int) -> Numbers | None:
    whole, pieces = numbers_in(split.receiver, depth), getattr(split.result, "values", ())
    sizes = [shape_of(each).size(0) for each in pieces]
    known = [each for each in sizes if isinstance(each, int)]
    if not isinstance(whole, list) or value not in pieces or len(known) < len(sizes):
        return None
    position = pieces.index(value)
    return whole[sum(known[:position]) : sum(known[: position + 1])]


@LIBRARY.row(NUMBER_IN, "value")
def _number_in(call: Call) -> Value:
    found = numbers_in(call["value"])
    found = found[0] if isinstance(found, list) and len(found) == 1 else found
    return Const(found, call.node) if isinstance(found, (int, float)) else call["value"]


def spelt_out(call: Call, result: Value) -> Value:
    """Plain numbers in place of what is unknown, where they leave a vector."""
    name, source = _name_of(call.event), call.receiver
    if name in ("item", "tolist", "iter") and (found := numbers_in(source)) is not None:
        if name != "iter":
            return abstract(call, found[0] if name == "item" and isinstance(found, list) else found)
        if isinstance(found, list):
            picks = (
                call.host.operate("[]", source, Const(n), call.node) for n in range(len(found))
            )
            return Items(tuple(picks))
    is_numpy = call.event.op.startswith("numpy.") and (
        name in _REDUCTIONS or name in _UNARY or name == "getitem"
    )
    if is_numpy and isinstance(found := numbers_in(result), (int, float)):
        return Const(found, call.node)
    return result


@LIBRARY.row("numpy.atleast_1d", "value")
def _at_least_1d(call: Call) -> Value:
    source = converted(call["value"])
    return arrays.made(call, Shape((1,)) if source.shape.rank == 0 else source.shape, source.dtype)


LIBRARY.on_exact_result.append(spelt_out)
