"""Functions that make tensors."""

from math import ceil

from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import (
    SCALAR,
    UNKNOWN_SHAPE,
    Dim,
    Shape,
    as_dim,
    exceeds_one,
    unknown_dim,
)
from torchlint.domain.tensors import Array, Place, Tensor, current, data_in, is_integral, presumed
from torchlint.domain.values import (
    NONE,
    Const,
    Reason,
    Symbol,
    Value,
    as_number,
    items_of,
    kind_of,
    number_kind,
)
from torchlint.libraries.pytorch import devices, dtypes, layout, shaping
from torchlint.libraries.pytorch.arrays.values import as_array
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import operation, tensor_row
from torchlint.libraries.pytorch.placement import check_generator, may_be_on_a_device
from torchlint.libraries.pytorch.results import derive

UNEVEN_DATA = "uneven data"  # facts: a `row` that is a tensor, or the `lengths` of the rows
OPTIONS = "dtype=None, device=None, requires_grad=False"

_MAX_NESTING = 6


def fresh(call: Call, shape: Shape, dtype: str | None, like: Tensor | None = None) -> Tensor:
    """A new leaf. `dtype`, and the device of `like`, hold unless `OPTIONS` say otherwise."""
    place = like.device if like else devices.factory_place(call)
    made = call.tensor(
        shape=shape,
        dtype=dtypes.requested(lambda _: dtype)(call),
        device=place if call.is_none("device") else devices.place_of(call, call["device"]),
        requires_grad=call.flag("requires_grad") if "requires_grad" in call.event.args else False,
        is_leaf=True,
        order=None if like else (),
    )
    if isinstance(out := call.get("out"), Tensor):
        return call.store.update(out, shape=shape, order=None)
    check_generator(call, made.device)
    if made.requires_grad and is_integral(made.dtype):
        call.fail(dtypes.NEEDS_FLOATS, "requires_grad", dtype=made.dtype)
    return made


def _number_dtype(call: Call, *numbers: Value) -> str | None:
    kinds = {number_kind(each) for each in numbers}
    if "float" in kinds and None not in kinds:
        return dtypes.default_float(call)
    return "bool" if kinds == {"bool"} else "int64" if kinds and kinds <= {"bool", "int"} else None


def _leaves(data: Value, found: list[Value], depth: int = 0) -> Shape:
    """The shape of nested data. What it holds at the bottom is added to `found`."""
    items = items_of(data)
    if items is None or depth > _MAX_NESTING:
        data = current(data)
        if isinstance(data, Instance):  # a column of a table
            data = as_array(data) or data
        found.append(data)
        is_nested_tensor = depth and not isinstance(data, Array) and not number_kind(data)
        return UNKNOWN_SHAPE if is_nested_tensor else shaping.shape_of(data)
    if not items.values:
        return Shape((0,)) if items.exact else UNKNOWN_SHAPE
    inner = [_leaves(each, found, depth + 1) for each in items.values]
    shape = inner[0]
    for each in inner[1:]:
        shape = shape.join(each)
    return shape if shape.open else shape.spliced(0, 0, items.count or unknown_dim())


def _check_rows(call: Call, data: Value) -> None:
    items = items_of(data)
    rows = [current(each) for each in items.values] if items else []
    is_exact = items is not None and items.exact
    wide = [isinstance(t, Tensor) and any(map(exceeds_one, t.shape.dims)) for t in rows]
    is_nested = bool(rows and items_of(rows[0]))  # after a list, a tensor is read as one too
    if any(wide) and not is_nested and (is_exact or all(wide)):
        call.fail_on_sizes(UNEVEN_DATA, "data", row=rows[wide.index(True)])
    counts = {inner.count for each in rows if is_exact and (inner := items_of(each))}
    lengths = sorted(each for each in counts if each)
    if len(lengths) > 1 and (first := items_of(rows[0])) and first.count:
        call.fail_on_sizes(UNEVEN_DATA, "data", lengths=lengths)


def data_facts(call: Call, data: Value) -> tuple[Shape, str | None]:
    """The shape and the dtype that `torch.tensor` gives to Python data."""
    if not isinstance(data, Tensor) and presumed(data):
        return UNKNOWN_SHAPE, None  # it may be an array, whose methods differ
    found: list[Value] = []
    shape = _leaves(data, found)
    if not found and shape.rank:  # an empty list
        return shape, dtypes.default_float(call)
    if found and all(isinstance(each, (Tensor, Array)) for each in found):
        kinds = {each.dtype for each in found if isinstance(each, (Tensor, Array))}
        return shape, kinds.pop() if len(kinds) == 1 else None
    return shape, _number_dtype(call, *found)


@LIBRARY.row("torch.tensor", f"data, *, {OPTIONS}")
def _tensor(call: Call) -> Value:
    data = call["data"]
    _check_rows(call, data)
    made = fresh(call, *data_facts(call, data), like=presumed(data))
    made.order = () if items_of(data) else None
    if call.is_none("device") and _may_come_with_a_batch(call, data):
        made.device = None  # the copy of a tensor stays where that is
    return made


def _may_come_with_a_batch(call: Call, data: Value) -> bool:
    """Whether it is computed in a module, or from what is on a GPU, so that it may be no list."""
    if not isinstance(data, Symbol) or data.kind or presumed(data):
        return False
    if any(map(presumed, members(data))):
        return True
    is_in_module = is_module(call.event.region.receiver or NONE)
    return (is_in_module and data.reason is Reason.COMPUTED) or may_be_on_a_device(data)


@LIBRARY.row("torch.as_tensor torch.asarray", "data, dtype=None, device=None")
def _as_tensor(call: Call) -> Value:
    """A tensor passes through with its graph, and so may what is not known."""
    made, data = _tensor(call), call["data"]
    if isinstance(made, Tensor) and not (
        items_of(data) or isinstance(data, Array) or kind_of(data)
    ):
        like = presumed(data)
        made.requires_grad = derive(call, dtype=made.dtype).requires_grad
        made.is_leaf = True if like and like.requires_grad is False else None
        if call.is_none("device") and like is None:
            made.device = None
    return made


@LIBRARY.row("torch.from_numpy", "ndarray")
def _from_numpy(call: Call) -> Value:
    array = call["ndarray"]
    made = call.tensor(device=Place.CPU, requires_grad=False, is_leaf=True)
    if isinstance(array, Array):
        made.shape, made.dtype = array.shape, array.dtype
    return made


def _sized(call: Call) -> Value:
    return fresh(call, shaping.sizes_in(call, "size"), dtypes.default_float(call))


def _like(call: Call) -> Value:
    source = tensor(call)
    made = fresh(call, source.shape, source.dtype, source)
    made.order = layout.copied(source) if call.is_none("memory_format") else None
    if is_integral(made.dtype) and call.event.name in ("rand_like", "randn_like"):
        call.fail(dtypes.NEEDS_FLOATS, "input", dtype=made.dtype)
    return made


def _new(call: Call) -> Value:
    source, args = tensor(call), call.event.args
    shape = data_facts(call, args["data"])[0] if "data" in args else shaping.sizes_in(call, "size")
    made = fresh(call, shape, source.dtype, source)
    made.order = None if "data" in args else ()
    if "data" in args:
        call.event.inputs = data_in([args["data"]])  # the receiver only lends its type
    return made


for _name in ("zeros", "ones", "empty", "rand", "randn"):
    LIBRARY.add(f"torch.{_name}", f"*size, {OPTIONS}", _sized)
for _name in ("zeros", "ones", "empty", "rand", "randn", "randint"):
    tensor_row(f"torch.{_name}_like", f"input:tensor, *, {OPTIONS}")(_like)
tensor_row("torch.full_like", f"input:tensor, fill_value, *, {OPTIONS}")(_like)
for _name, _parameters in {
    "zeros": "*size", "ones": "*size", "empty": "*size", "full": "size, fill_value, *",
    "tensor": "data, *",
}.items():  # fmt: skip
    tensor_row(f"Tensor.new_{_name}", f"input:tensor, {_parameters}, {OPTIONS}")(_new)


@LIBRARY.row("torch.full", f"size, fill_value, *, {OPTIONS}")
def _full(call: Call) -> Value:
    return fresh(call, shaping.sizes_in(call, "size"), _number_dtype(call, call["fill_value"]))


@LIBRARY.row("torch.randint", f"low=0, high=None, size=None, *, {OPTIONS}")
def _randint(call: Call) -> Value:
    if call.is_none("size"):  # `randint(high, size)`
        args = call.event.args
        args["low"], args["high"], args["size"] = Const(0), args["low"], args["high"]
    elif call.is_none("high"):
        call.event.args.update(low=Const(0), high=call["low"])
    return fresh(call, shaping.sizes_in(call, "size"), "int64")


@LIBRARY.row("torch.arange", f"start=0, end=None, step=1, *, {OPTIONS}")
def _arange(call: Call) -> Value:
    bounds = [call["start"], call["end"], call["step"]]
    if call.is_none("end"):
        bounds[:2] = Const(0), bounds[0]
    start, end, step = map(as_number, bounds)
    size: Dim = unknown_dim()
    if start is not None and end is not None and step and abs((end - start) / step) < 2**53:
        size = max(ceil((end - start) / step), 0)
    elif start == 0 and step == 1 and number_kind(bounds[1]) in ("int", None):
        size = as_dim(bounds[1])
    return fresh(call, Shape((size,)), _number_dtype(call, *bounds))


def _vector(length: str, dtype: dtypes.DtypePolicy) -> Transfer:
    return lambda call: fresh(call, Shape((as_dim(call[length]),)), dtype(call))


LIBRARY.add("torch.randperm", f"n, *, {OPTIONS}", _vector("n", dtypes.always("int64")))
for _name in ("linspace", "logspace"):
    _signature = f"start, end, steps, *, {OPTIONS}"
    LIBRARY.add(f"torch.{_name}", _signature, _vector("steps", dtypes.default_float))
for _name in ("hann", "hamming", "blackman", "bartlett"):
    _signature = f"window_length, *, {OPTIONS}"
    LIBRARY.add(f"torch.{_name}_window", _signature, _vector("window_length", dtypes.default_float))


@LIBRARY.row("torch.eye", f"n, m=None, *, {OPTIONS}")
def _eye(call: Call) -> Value:
    rows = as_dim(call["n"])
    shape = Shape((rows, rows if call.is_none("m") else as_dim(call["m"])))
    return fresh(call, shape, dtypes.default_float(call))


@LIBRARY.row("torch.scalar_tensor", f"s, *, {OPTIONS}")
def _scalar(call: Call) -> Value:
    return fresh(call, SCALAR, dtypes.default_float(call))


for _name in ("tril", "triu"):
    LIBRARY.add(
        f"torch.{_name}_indices",
        f"row, col, offset=0, *, {OPTIONS}",
        lambda call: fresh(call, Shape((2, unknown_dim())), "int64"),
    )


@tensor_row("torch.normal", f"mean:operand, std:operand=1.0, size=None, *, {OPTIONS}")
def _normal(call: Call) -> Value:
    if not call.is_none("size"):
        return _sized(call)
    like = presumed(call["mean"]) or presumed(call["std"])
    return derive(call, shaping.broadcasting("mean", "std")(call), like.dtype if like else None)


operation("Tensor.to_sparse")
operation("bernoulli")
operation("torch.poisson")
