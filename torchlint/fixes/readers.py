"""What the code around an expression asks of its value, which a fix must still give it."""

import re

from torchlint.facts.bindings import reads_of, target_of
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

_FIELD = re.compile(r"%[-+ #0-9.]*([a-zA-Z%])")
_INTEGER_SPEC = re.compile(r"\s*=?:[^{}]*[bcdoxX]\}")
_ROUNDING = ("int", "round", "range", "floor", "ceil")
_NO_METHODS_OF_ARRAYS = frozenset(
    "numpy cpu cuda to detach clone float double long size dim unsqueeze permute abs".split()
)


def places_of(module: ir.Module, value: ir.Node) -> list[ir.Node]:
    """An expression, and the reads of the variable that it is assigned to."""
    target = target_of(module, value)
    return [value, *(reads_of(module, target) if target else ())]


def parent_of(module: ir.Module, node: ir.Node) -> ir.Node:
    return ancestors(module, node)[0]


def is_deleted(code: ir.Node, *names: str) -> bool:
    deletions = (each for each in ir.walk(code) if isinstance(each, ir.Delete))
    return any(each.text in names for each in ir.walk(*deletions))


def needs_tensor(module: ir.Module, place: ir.Node) -> bool:
    """Whether an array in its place would be refused."""
    match ancestors(module, place):
        case [ir.Attribute(name=name) as method, ir.Call(callee=callee), *_] if callee is method:
            return name in _NO_METHODS_OF_ARRAYS
        case [ir.Argument(), ir.Call() as call, *_]:
            package, _, name = (names_in(module).called(call) or "").rpartition(".")
            is_torch = package in ("torch", "torch.nn.functional")
            return is_torch and not name.lower().endswith(("tensor", "from_numpy", "asarray"))
    return False


def needs_integer(module: ir.Module, place: ir.Node) -> bool:
    """Whether it is rounded, or formatted as a whole number."""
    match ancestors(module, place):
        case [ir.Argument(), ir.Call(callee=callee, arguments=[_]), *_]:
            return getattr(callee, "name", "") in _ROUNDING
        case [ir.FormattedText(), *_]:
            return _INTEGER_SPEC.match(place.source.text, place.end) is not None
        case [ir.Binary(operator="%", left=ir.Literal(value=str() as text)), *_]:
            return _is_integer_field(text, 0)
        case [ir.Display() as values, ir.Binary(left=ir.Literal(value=str() as text)), *_]:
            return _is_integer_field(text, values.items.index(place))
    return False


def _is_integer_field(template: str, position: int) -> bool:
    kinds = [each for each in _FIELD.findall(template) if each != "%"]
    return position < len(kinds) and kinds[position] in "diouxX"
