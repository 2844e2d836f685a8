"""Functions that give numbers and text."""

import math
from collections.abc import Callable
from typing import Any

from torchlint.domain import guards
from torchlint.domain.join import inexact
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.values import Const, Items, Predicate, Symbol, Value, kind_of, number_kind
from torchlint.libraries.stdlib.operators import computed, text_after


def _conversion(function: Callable[..., Any], kind: str) -> Transfer:
    def transfer(call: Call) -> Value:
        operands = call.iterate(call["operands"]).values
        if len(operands) == 1 and kind_of(operands[0]) == kind and function in (int, float, str):
            return operands[0]
        return computed(call, function, kind, *operands)

    return transfer


def _like_operand(function: Callable[..., Any]) -> Transfer:
    def transfer(call: Call) -> Value:
        if own := call.host.method(call.receiver, f"__{function.__name__}__"):
            return call.invoke(own)
        kind = "number" if number_kind(call.receiver) else None
        return computed(call, function, kind, call.receiver, *call.iterate(call["others"]).values)

    return transfer


def _gives(kind: str) -> Transfer:
    return lambda call: call.unknown(kind)


def _text_method(name: str, kind: str) -> Transfer:
    def transfer(call: Call) -> Value:
        text, operands = call.receiver, call.iterate(call["operands"]).values
        if isinstance(text, Symbol) and name in ("lower", "strip"):
            return text  # so that tests of an option still agree
        if isinstance(text, Symbol) and kind == "bool":
            return Predicate(name, (text, *operands))
        return computed(call, getattr(str, name), kind, text, *operands)

    return transfer


@LIBRARY.row("str.split", "self")
def _split(call: Call) -> Value:
    return call.container("list", inexact([call.unknown("str")]))


@LIBRARY.row("str.format", "self")
def _format(call: Call) -> Value:
    return text_after(call, (call.text("self") or "").partition("{")[0])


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
for _name in ("sqrt", "log", "log2", "log10", "exp", "pow", "cos", "sin", "tanh", "floor", "ceil"):
    _kind = "int" if _name in ("floor", "ceil") else "float"
    LIBRARY.add(f"math.{_name}", "*operands", _conversion(getattr(math, _name), _kind))
for _name in ("lower", "upper", "strip", "replace", "startswith", "endswith"):
    _kind = "bool" if _name.endswith("with") else "str"
    LIBRARY.add(f"str.{_name}", "self, *operands", _text_method(_name, _kind))
for _kind, _names in {
    "str": "repr format input os.path.join os.path.dirname os.path.abspath "
    "os.path.basename os.path.expanduser os.getcwd",
    "float": "time.time time.perf_counter time.monotonic random.random random.uniform random.gauss",
    "int": "random.randint random.randrange ord id hash list.count list.index str.count",
    "bool": "callable issubclass os.path.exists os.path.isfile os.path.isdir",
}.items():
    for _name in _names.split():
        LIBRARY.add(_name, "self" if _name.startswith(("str.", "list.")) else "", _gives(_kind))
LIBRARY.constants.update(
    {f"math.{name}": Const(getattr(math, name)) for name in ("pi", "e", "inf")}
)
LIBRARY.constants.update({"sys.maxsize": Const(2**63 - 1), "Ellipsis": Const(...)})
LIBRARY.constants["typing.TYPE_CHECKING"] = Const(False)
