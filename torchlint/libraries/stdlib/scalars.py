"""Functions that give numbers."""

import math
from collections.abc import Callable
from typing import Any

from torchlint.domain import guards
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.slots import AS_INT
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import Const, Items, Value, kind_of, number_kind
from torchlint.libraries.stdlib.exact import exactly, giving, with_small_numbers
from torchlint.libraries.stdlib.operators import computed

NUMBER_IN = "<number_in>"  # the one number in a tensor or an array, or else that itself


def _conversion(function: Callable[..., Any], kind: str) -> Transfer:
    def transfer(call: Call) -> Value:
        operands = call.iterate(call["operands"]).values
        if len(operands) == 1 and kind_of(operands[0]) == kind and function in (int, float, str):
            return operands[0]
        if function is int and operands and AS_INT in getattr(operands[0], "slots", ()):
            return call.store.view(getattr(operands[0], "slots", {})[AS_INT])
        if call.store.is_exact:
            operands = tuple(
                call.invoke(NUMBER_IN, e) if isinstance(e, (Tensor, Array)) else e for e in operands
            )
        return computed(call, function, kind, *operands)

    return transfer


def _like_operand(function: Callable[..., Any]) -> Transfer:
    def transfer(call: Call) -> Value:
        if own := call.host.method(call.receiver, f"__{function.__name__}__"):
            return call.invoke(own)
        kind = "number" if number_kind(call.receiver) else None
        return computed(call, function, kind, call.receiver, *call.iterate(call["others"]).values)

    return transfer


@LIBRARY.row("math.prod", "iterable, *, start=1")
def _product(call: Call) -> Value:
    items, total = call.iterate(call["iterable"]), call["start"]
    for each in items.values if items.exact else ():
        total = call.host.operate("*", total, each, call.node)
    return total if items.exact else call.unknown()


@LIBRARY.row("divmod", "left, right")
def _divmod(call: Call) -> Value:
    parts = (
        call.host.operate(each, call["left"], call["right"], call.node) for each in ("//", "%")
    )
    return Items(tuple(parts))


for _type in (int, float):
    LIBRARY.add(_type.__name__, "*operands", _conversion(_type, _type.__name__))
LIBRARY.add("str", "*operands", _conversion(str, "str"))
LIBRARY.add("bool", "value=False", lambda call: guards.condition(call["value"]))
LIBRARY.add("abs", "operand, *others", _like_operand(abs))
LIBRARY.add("round", "operand, *others", _like_operand(round))
for _name in (
    "sqrt",
    "erf",
    "log",
    "log2",
    "log10",
    "exp",
    "pow",
    "cos",
    "sin",
    "tanh",
    "floor",
    "ceil",
):
    _kind = "int" if _name in ("floor", "ceil") else "float"
    LIBRARY.add(f"math.{_name}", "*operands", _conversion(getattr(math, _name), _kind))
for _name in ("gcd", "lcm", "trunc", "isqrt"):
    LIBRARY.add(f"math.{_name}", "", exactly(getattr(math, _name), giving("int")))
for _name in ("comb", "factorial"):
    _bounded = with_small_numbers(getattr(math, _name))
    LIBRARY.add(f"math.{_name}", "", exactly(_bounded, giving("int")))
LIBRARY.add("int.bit_length", "self", exactly(int.bit_length, giving("int")))
for _name in ("list.index", "list.count", "tuple.index", "tuple.count"):
    _method = getattr(list if _name.startswith("list") else tuple, _name.partition(".")[2])
    LIBRARY.add(_name, "self", exactly(_method, giving("int")))
for _kind, _names in {
    "str": "format input",
    "float": "time.time time.perf_counter time.monotonic random.random random.uniform random.gauss",
    "int": "random.randint random.randrange ord id hash",
    "bool": "os.path.isdir",
}.items():
    for _name in _names.split():
        LIBRARY.add(_name, "", giving(_kind))
LIBRARY.constants.update(
    {f"math.{name}": Const(getattr(math, name)) for name in ("pi", "e", "inf")}
)
LIBRARY.constants.update({"sys.maxsize": Const(2**63 - 1), "Ellipsis": Const(...)})
LIBRARY.constants["typing.TYPE_CHECKING"] = Const(False)
