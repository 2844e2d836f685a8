"""What the model knows, in the form from which the child makes stand-ins."""

from typing import Any

from torchlint.confirm.child.plan import Fact
from torchlint.domain.shapes import BATCH, Dim
from torchlint.domain.tensors import Place, Tensor, presumed
from torchlint.domain.values import Const, Guard, Items, Predicate, Reason, Symbol, Value, kind_of

_PLAIN = (bool, int, float, str, type(None))
_TRUE_OF_KIND = {"int": 1, "float": 0.5, "str": "stand-in"}
_LONGEST_TUPLE = 8


def fact_of(value: Value, depth: int = 2) -> Fact:
    if isinstance(value, Const) and isinstance(value.value, _PLAIN):
        return {"kind": "constant", "value": value.value}
    if isinstance(value, Items) and value.exact and depth and len(value.values) <= _LONGEST_TUPLE:
        return {"kind": "tuple", "items": [fact_of(each, depth - 1) for each in value.values]}
    if isinstance(value, Symbol) and value.default is not None:
        return fact_of(value.default)
    if kind_of(value) in ("int", "float"):
        return {"kind": kind_of(value)}
    tensor = presumed(value)
    if tensor is None:
        return {}
    on_gpu = tensor.device in (Place.GPU, Place.MODULE)
    return {
        "kind": "tensor" if isinstance(value, Tensor) else None,
        "shape": [_size(each) for each in tensor.shape.dims],
        "open": tensor.shape.open,
        "dtype": tensor.dtype,
        "device": "gpu" if on_gpu else tensor.device and "cpu",
        "requires_grad": tensor.requires_grad,
    }


def _size(dim: Dim) -> int | str | None:
    return dim if isinstance(dim, int) else "batch" if dim.name == BATCH else None


def choices_under(guard: Guard, reason: Reason) -> dict[str, Any]:
    """The values of the options, or of the parameters, that put the program on a path."""
    options = {}
    for test, outcome in guard.items():
        option = test.operands[0] if isinstance(test, Predicate) else test
        if not isinstance(option, Symbol) or option.reason is not reason:
            continue
        default = option.default.value if isinstance(option.default, Const) else None
        if test is option and bool(default) != outcome:
            options[option.name] = outcome and _TRUE_OF_KIND.get(option.kind or "", True)
        elif isinstance(test, Predicate) and test.operator == "in":
            listed = [each.value for each in test.operands[1:] if isinstance(each, Const)]
            if outcome and listed and default not in listed and isinstance(listed[0], _PLAIN):
                options[option.name] = listed[0]
    return options
