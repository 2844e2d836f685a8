"""Forms from before torch 0.4: typed constructors, `Variable`, and `.data` on unknown values."""

from dataclasses import replace

from torchlint.domain.library import LIBRARY, Call, Row, Transfer
from torchlint.domain.shapes import UNKNOWN_SHAPE, Shape, as_dim, unknown_dim
from torchlint.domain.slots import PRESUMED
from torchlint.domain.tensors import Array, Place, Tensor, is_integral, presumed
from torchlint.domain.values import (
    Cell,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    as_int,
    items_of,
    number_kind,
)
from torchlint.libraries.pytorch import devices, dtypes
from torchlint.libraries.pytorch.operands import as_tensor, likeness, tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.syntax import ir

# The event of every typed constructor has the extra arguments `type` (its dotted name) and
# `form`: "nothing", "sizes", "element" (an integer taken from an array), "data" or "unknown".
CONSTRUCTOR = "torch.Tensor"
DATA = "torch.Tensor.data"
REFUSED = "a legacy constructor refuses it"  # fact `what`: "scalar", "dtype", "device", "keyword"

_DTYPES = {
    "Float": "float32", "Double": "float64", "Half": "float16", "BFloat16": "bfloat16",
    "Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8",
    "Bool": "bool",
}  # fmt: skip
LEGACY_TYPES = {
    f"{package}.{prefix}Tensor": (dtype, place)
    for package, place in (("torch", Place.CPU), ("torch.cuda", Place.GPU))
    for prefix, dtype in _DTYPES.items()
}
_MAX_NESTING = 8


def _nested_shape(value: Value, depth: int = 0) -> Shape:
    items = items_of(value) if depth < _MAX_NESTING else None  # a list may hold itself
    if items is None:
        if isinstance(value, (Array, Tensor)):
            return value.shape
        return Shape(()) if number_kind(value) else UNKNOWN_SHAPE
    inner = {_nested_shape(each, depth + 1) for each in items.values} or {Shape(())}
    if len(inner) > 1 or (shape := inner.pop()).open or any(map(presumed, items.values)):
        return Shape((unknown_dim(),), open=True)
    return shape.spliced(0, 0, unknown_dim() if items.count is None else items.count)


def _form(call: Call, given: Items) -> tuple[str, Shape]:
    if not given.exact:
        return "unknown", UNKNOWN_SHAPE
    if len(given.values) != 1:
        sizes = Shape(tuple(map(as_dim, given.values)) or (0,))
        return "sizes" if given.values else "nothing", sizes
    value, written = given.values[0], call.event.given.get("args")
    is_scalar = isinstance(value, Array) and value.shape.rank == 0
    if (
        (isinstance(value, Const) and (as_int(value) or 0) < 0)
        or number_kind(value) in ("float", "bool")
        or (isinstance(value, Array) and value.is_scalar and "float" in (value.dtype or ""))
    ):
        call.fail(REFUSED, "args", what="scalar")
    if number_kind(value) == "int" or (
        isinstance(value, Array) and is_scalar and is_integral(value.dtype)
    ):
        is_element = is_scalar and isinstance(written, (ir.Subscript, ir.Name))
        return "element" if is_element else "sizes", Shape((as_dim(value),))
    if isinstance(value, Items) and not isinstance(value.node, ir.Display):
        if not value.is_size:
            return "unknown", UNKNOWN_SHAPE
        return "sizes", Shape(tuple(map(as_dim, value.values))) if value.exact else UNKNOWN_SHAPE
    if (
        items_of(value)
        or isinstance(value, Tensor)
        or (isinstance(value, Array) and value.shape.dims)
    ):
        return "data", _nested_shape(value)
    return "unknown", UNKNOWN_SHAPE


def _check_keywords(call: Call, place: Place | None) -> None:
    for keyword in ("dtype", "requires_grad"):
        if keyword in call.event.given:
            call.fail(REFUSED, keyword, what="keyword")
    wanted = None if call.is_none("device") else devices.place_of(call, call["device"])
    if place is Place.CPU and wanted in (Place.GPU, Place.MODULE):
        call.fail_on_gpu(REFUSED, "device", what="keyword")


def _constructor(name: str) -> Transfer:
    def transfer(call: Call) -> Value:
        args, given = call.event.args, call.iterate(call["args"])
        args["type"], args["form"] = Const(name), Const("unknown")
        dtype, place = LEGACY_TYPES.get(name) or (
            dtypes.default_float(call),
            devices.default_place(call),
        )
        _check_keywords(call, place)
        named = [name for name in ("size", "data") if name in call.event.given]
        form, shape = ("unknown", UNKNOWN_SHAPE) if named else _form(call, given)
        args["form"] = Const(form)
        source = given.values[0] if given.count == 1 else None
        if not isinstance(source, Tensor):
            if name == CONSTRUCTOR and form == "unknown":  # a tensor would keep its own
                dtype = dtype if isinstance(source, Array) else None
            return call.tensor(
                shape=shape, dtype=dtype, device=place, requires_grad=False, is_leaf=True
            )
        if name != CONSTRUCTOR and source.dtype not in (None, dtype):
            call.fail(REFUSED, "args", what="dtype")
        if name != CONSTRUCTOR and {source.device, place} == {Place.CPU, Place.GPU}:
            call.fail_on_gpu(REFUSED, "args", what="device")
        return replace(
            source,
            identity=call.store.new(Cell()),
            origin=call.event,
            merged=(),
            base=source.base or source,
            is_parameter=False,
            is_leaf=None,
        )

    return transfer


@tensor_row("Tensor.new", "input:tensor, *args")
def _new(call: Call) -> Value:
    like = tensor(call)
    return call.tensor(dtype=like.dtype, device=like.device, requires_grad=False, is_leaf=True)


@LIBRARY.row("torch.autograd.Variable", "data, requires_grad=False, volatile=False")
def _variable(call: Call) -> Value:
    source = as_tensor(call.host, call.receiver)
    return call.tensor(
        shape=source.shape,
        dtype=source.dtype,
        device=source.device,
        order=source.order,
        requires_grad=call.flag("requires_grad"),
        is_leaf=True,
        base=source.base or source,
    )


@LIBRARY.row("?.data", "input", is_property=True)
def _data_of_unknown(call: Call) -> Value:
    owner, result = call.owner, Symbol(Reason.ATTRIBUTE, name="data", origin=call.event)
    call.event.op = DATA
    if presumed(owner):
        like = likeness(owner, Cell())
        result.slots[PRESUMED] = replace(
            like, requires_grad=False, is_leaf=True, is_parameter=False
        )
    elif isinstance(owner, Symbol) and owner.origin is None:
        owner.slots["data"] = result  # an object's own attribute, most likely
    return result


for _name in (CONSTRUCTOR, *LEGACY_TYPES):
    LIBRARY.rows[_name] = Row(CONSTRUCTOR, "*args, device=None", _constructor(_name))
LIBRARY.stands_for["torch.autograd.Variable"] = "torch.Tensor"
