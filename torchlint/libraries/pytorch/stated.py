"""Shapes that a program states: jaxtyping's annotations, and asserts on sizes."""

import re

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import Event, Fault
from torchlint.domain.library import LIBRARY, Call, Host
from torchlint.domain.objects import Scope
from torchlint.domain.shapes import (
    UNKNOWN_SHAPE,
    Dim,
    Shape,
    as_dim,
    differ,
    dim_value,
    unknown_dim,
)
from torchlint.domain.slots import PRESUMED
from torchlint.domain.tensors import Tensor, current, is_floating, is_integral, presumed
from torchlint.domain.values import (
    FALSE,
    NONE,
    Api,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    as_int,
    as_text,
    items_of,
    kind_of,
)
from torchlint.libraries.pytorch.operands import as_tensor
from torchlint.libraries.pytorch.ops.facts import SIZES
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.syntax import ir

NOT_AS_STATED = "not as stated"  # facts: `subject`, what it `has`, what is `stated`, a `clash`
FAILED_ASSERT = "failed assert"  # facts: each `measured` tensor, as written and with its shape
_STATED = "<stated shape>"
_RANKS = ("torch.Tensor.dim", "torch.Tensor.ndim")
_EXACT_DTYPES = {
    name: name.lower()
    for name in "Bool BFloat16 Float16 Float32 Float64 UInt8 Int8 Int16 Int32 Int64".split()
}
_FAMILIES = ("Float", "Int", "Integer", "UInt", "Shaped", "Num", "Real", "Inexact", "Complex")
_MAX_RANK = 16
_AXIS = re.compile(r"(?:\w+=)?([#*_?]*)(.*)")


def _annotation(call: Call) -> Value:
    parts = call["index"].values if isinstance(call["index"], Items) else ()
    if len(parts) != 2 or parts[0] != Api("torch.Tensor") or as_text(parts[1]) is None:
        return call.unknown()
    return call.instance(_STATED, axes=parts[1], family=Const(call.event.name.removesuffix("[]")))


@LIBRARY.row("<held_to>", "value, stated, scope, subject")
def _hold(call: Call) -> Value:
    value, slots = call["value"], getattr(call["stated"], "slots", {})
    text, family = as_text(slots.get("axes", NONE)), as_text(slots.get("family", NONE)) or ""
    if text is None or not isinstance(value, (Tensor, Symbol)) or kind_of(value):
        return NONE
    tensor = as_tensor(call.host, value)
    shape = _as_stated(call, tensor.shape, text)
    if _is_other_dtype(tensor.dtype, family):
        call.fail(NOT_AS_STATED, subject=call.text("subject"), has=tensor.dtype, stated=family)
    dtype = tensor.dtype or _EXACT_DTYPES.get(family)
    if (shape, dtype) != (tensor.shape, tensor.dtype):
        call.assume(Assumption.STATED_SHAPE, (call.text("subject") or "").strip("`"))
        call.store.update(tensor, shape=shape, dtype=dtype)
    return NONE


def _is_other_dtype(dtype: str | None, family: str) -> bool:
    if dtype is None or family in _EXACT_DTYPES:
        return dtype not in (None, _EXACT_DTYPES.get(family))
    if family == "Float":
        return is_integral(dtype)
    return family in ("Int", "Integer", "UInt") and (is_floating(dtype) or dtype == "bool")


def _as_stated(call: Call, shape: Shape, text: str) -> Shape:
    """The shape with each unknown size filled in. One axis may stand for any number."""
    axes = text.split()
    many = next((n for n, e in enumerate(axes) if e == "..." or "*" in _marks(e)[0]), None)
    head, tail = ([], axes) if many is None else (axes[:many], axes[many + 1 :])
    count, dims = len(head) + len(tail), list(shape.dims)
    facts = {"subject": call.text("subject"), "has": shape, "stated": f'"{text.strip()}"'}
    is_long = many is None and len(dims) > count
    if is_long or (not shape.open and len(dims) < count):
        call.fail_on_sizes(NOT_AS_STATED, None, **facts)
    if shape.open:
        dims, head = [*(unknown_dim() for _ in range(len(tail) - len(dims))), *dims], []
    for position, axis in (*enumerate(head), *enumerate(tail, -len(tail))):
        size = _size_of(call, axis, dims[position])
        if differ(size, dims[position]):
            clash = None if axis.isdecimal() else (_marks(axis)[1], size)
            call.fail_on_sizes(NOT_AS_STATED, None, clash=clash, **facts)
        if isinstance(dims[position], Symbol) and (shape.open or isinstance(size, int)):
            dims[position] = size
    return Shape(tuple(dims), shape.open and many is not None)


def _marks(axis: str) -> tuple[str, str]:
    marks, name = (_AXIS.findall(axis) or [("", "")])[0]
    return marks, name


def _size_of(call: Call, axis: str, seen: Dim) -> Dim:
    """What an axis must be. The first use of a name in a call settles it."""
    (marks, name), scope = _marks(axis), call["scope"]
    if marks or not isinstance(scope, Scope) or not (name.isdecimal() or name.isidentifier()):
        return seen
    if name.isdecimal():
        return int(name)
    key, is_call = f"<axis {name}>", scope.parent is not None
    if is_call and key in scope.slots:
        return as_dim(scope.slots[key])
    if isinstance(seen, Symbol) and not seen.name:
        seen.name = name
    if is_call:
        call.store.write(scope, key, dim_value(seen))
    return seen


def _on_assert(host: Host, events: list[Event]) -> None:
    """The last event is the comparison. Past the assert, it holds."""
    compared = events[-1]
    measures = [each for each in events if each.op in (*SIZES, *_RANKS) and presumed(each.receiver)]
    if not measures or not compared.op.startswith("operator."):
        return
    test = guards.condition(compared.result)
    is_usual = guards.follows_defaults(compared.guard)
    is_measured = any(shape_of(each.receiver) != UNKNOWN_SHAPE for each in measures)
    if is_measured and (test == FALSE or (is_usual and guards.by_defaults(test) is False)):
        measured = {
            written.text: getattr(each.receiver, "shape", None)
            for each in measures
            if (written := each.given.get("input") or _owner_in(each.node))
        }
        compared.fault = Fault(FAILED_ASSERT, None, {"measured": measured})
        for each in events:
            compared.assume(each.assumes)
        if not is_usual:
            compared.assume(host.store.premises.mask(Assumption.PAIRED_CHOICES))
    elif compared.name == "eq" and isinstance(compared.node, ir.Binary):
        sides = compared.node.left, compared.node.right
        for side, other in zip(sides, reversed(compared.args.values()), strict=False):
            _learn(host, side, other, measures, events)


def _owner_in(node: ir.Node) -> ir.Node | None:
    return node.value if isinstance(node, ir.Attribute) else None


def _learn(
    host: Host, side: ir.Node, other: Value, measures: list[Event], events: list[Event]
) -> None:
    """Only of a sure tensor: given a shape, an array's methods would be judged as torch's."""
    inner = side.value if isinstance(side, ir.Subscript) else side
    if (
        isinstance(side, ir.Call)
        and side.callee.text in ("len", "tuple", "list")
        and side.arguments
    ):
        inner = side.arguments[0].value
    measure = next((each for each in measures if each.node is inner), None)
    subject = current(measure.passed.values()[0]) if measure and measure.passed else NONE
    if measure and isinstance(subject, Symbol) and isinstance(inner, ir.Call):
        subject = as_tensor(host, subject)  # an array has no method `size` or `dim`
    like = presumed(subject)
    if not measure or not like or not (subject is like or like.device):
        return
    is_rank = measure.op in _RANKS or (side is not inner and side.text.startswith("len"))
    index = measure.args.get("dim", NONE)
    if isinstance(side, ir.Subscript):
        index = next(
            (e.args.get("index", e.args.get("right", NONE)) for e in events if e.node is side), NONE
        )
        index = index if as_int(index) is not None else Symbol(Reason.COMPUTED)
    shape = _asserted(like.shape, is_rank, index, other)
    if shape and isinstance(subject, Symbol):
        host.store.write(subject, PRESUMED, like.but(shape=shape))
    elif shape:
        host.store.update(like, shape=shape).assumes |= host.store.premises.of_values(
            events[-1].assumes
        )


def _asserted(shape: Shape, is_rank: bool, index: Value, other: Value) -> Shape | None:
    dims = list(shape.dims)
    if is_rank:
        rank = as_int(other) if isinstance(other, Const) else None
        if not shape.open or rank is None or not len(dims) <= rank <= _MAX_RANK:
            return None
        return Shape((*(unknown_dim() for _ in range(rank - len(dims))), *dims))
    if index == NONE:
        listed = items_of(other)
        if not listed or not listed.exact or len(listed.values) < len(dims):
            return None
        known = [None] * (len(listed.values) - len(dims)) + dims
        if not shape.open and None in known:
            return None
        sizes = zip(known, map(as_dim, listed.values), strict=True)
        return Shape(
            tuple(
                new if old is None or (isinstance(new, int) and not isinstance(old, int)) else old
                for old, new in sizes
            )
        )
    position, size = as_int(index), as_int(other)
    if shape.open and position is not None and -_MAX_RANK <= position < -len(dims):
        shape = shape.spliced(0, 0, *(unknown_dim() for _ in range(-position - len(dims))))
    axis = shape.axis(position)
    if axis is None or size is None or isinstance(shape.dims[axis], int):
        return None
    return shape.spliced(axis, axis + 1, size)


for _name in (*_EXACT_DTYPES, *_FAMILIES):
    LIBRARY.add(f"jaxtyping.{_name}[]", "family, index", _annotation)
    LIBRARY.stating.add(_name)
LIBRARY.bases[_STATED] = None
LIBRARY.on_assert.append(_on_assert)
