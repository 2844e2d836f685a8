"""Reading a tensor's sizes, dtype and values."""

from dataclasses import replace
from functools import partial

from torchlint.domain.library import LIBRARY, Call, Row, Transfer
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import Shape, as_dim, dim_value, product, unknown_dim
from torchlint.domain.slots import AT_LEAST, PRESUMED
from torchlint.domain.tensors import Tensor, current, is_floating, is_integral, presumed
from torchlint.domain.values import NONE, Api, Cell, Const, Items, Reason, Symbol, Value, as_int
from torchlint.libraries.pytorch import dtypes, shaping
from torchlint.libraries.pytorch.doubts import note_inspection
from torchlint.libraries.pytorch.operands import likeness, tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.stdlib.containers import as_slice, get_item, is_slice

SIZES = ("torch.Tensor.size", "torch.Tensor.shape")
UNPACK = "tuple.<unpack>"  # `self`, a tuple that is not known to have `count` items


def size_along(source: Tensor, index: int | None) -> Value:
    size = source.shape.size(index)
    if size is None:  # kept, so that two reads agree
        key = f"size {index} after {source.origin.index if source.origin else None}"
        return (
            unknown_dim() if index is None else source.identity.slots.setdefault(key, unknown_dim())
        )
    return dim_value(size)


@tensor_row("Tensor.size", "input:tensor, dim=None")
@tensor_row("Tensor.shape", "input:tensor", is_property=True)
def _size(call: Call) -> Value:
    source = tensor(call)
    if not call.is_none("dim"):
        shaping.axis_of(call, source.shape, call.integer("dim"))
        return size_along(source, call.integer("dim"))
    if source.shape.open:  # two, so that no pick from them passes for the same size as another
        sizes = (call.unknown("int"), call.unknown("int"))
        return Items(sizes, exact=False, node=call.node, is_size=True)
    return Items(tuple(map(dim_value, source.shape.dims)), node=call.node, is_size=True)


@LIBRARY.row("?.shape", "self", is_property=True)
def _shape_of_unknown(call: Call) -> Value:
    """Arrays have a shape too, so the value stays unknown."""
    subject = call.owner
    if not isinstance(subject, Symbol) or subject.kind or subject.reason is Reason.OPTION:
        return Symbol(Reason.ATTRIBUTE, name="shape")
    call.become(LIBRARY.rows["torch.Tensor.shape"])
    call.event.args["input"] = likeness(subject, subject)
    sizes = _size(call)
    return replace(sizes, is_size=False) if isinstance(sizes, Items) else sizes


@LIBRARY.row("?.ndim", "self", is_property=True)
def _rank_of_unknown(call: Call) -> Value:
    like = presumed(call.owner)
    if like and like.shape.rank is not None:
        return Const(like.shape.rank)
    return call.owner.slots.setdefault("ndim", Symbol(Reason.ATTRIBUTE, name="ndim"))


def _measured(sizes: Value) -> Tensor | None:
    """The tensor of unknown rank whose sizes these are."""
    if not isinstance(sizes, Items) or sizes.exact or not sizes.values:
        return None
    event = sizes.values[0].origin if isinstance(sizes.values[0], Symbol) else None
    source = event.receiver if event and event.op in SIZES and event.node is sizes.node else None
    return source if isinstance(source, Tensor) else None


def _pick_size(call: Call) -> Value:
    source, index = _measured(call.receiver), call["index"]
    if source and not is_slice(index):
        return size_along(source, as_int(index))
    bounds = as_slice(index) if source else None
    if (
        source
        and bounds
        and (bounds.start or 0) < 0
        and (bounds.stop or 0) <= 0 == (bounds.step or 0)
    ):
        last = range(max(bounds.start, -8), 0)[: bounds.stop]
        return Items(tuple(size_along(source, each) for each in last))
    if source and bounds and bounds.start is None is bounds.step and 0 < (bounds.stop or 0) <= 8:
        return Items(tuple(size_along(source, each) for each in range(bounds.stop)))
    return get_item(call)


LIBRARY.rows["tuple.__getitem__"] = Row("operator.getitem", "self, index", _pick_size)


@LIBRARY.row(UNPACK, "self, count")
def _unpack(call: Call) -> Value:
    """`b, t, c = x.shape` tells the rank of `x` from there on."""
    source, count = _measured(call.receiver), call.integer("count")
    if source is None or count is None or count < len(source.shape.dims):
        return call.receiver
    known = source.shape.dims
    leading = (as_dim(size_along(source, n)) for n in range(count - len(known)))
    shape = Shape((*leading, *known))
    now = current(source.identity if source.is_inferred else source)
    if isinstance(now, Tensor) and now.shape is source.shape:
        call.store.update(now, shape=shape)
    elif isinstance(now, Symbol):
        call.store.write(now, PRESUMED, replace(source, shape=shape))
    return Items(tuple(map(dim_value, shape.dims)))


@tensor_row("Tensor.dim Tensor.ndimension", "input:tensor")
@tensor_row("Tensor.ndim", "input:tensor", is_property=True)
def _rank(call: Call) -> Value:
    return _rank_of(call, tensor(call))


def _rank_of(call: Call, source: Tensor) -> Value:
    if source.shape.rank is not None:
        return Const(source.shape.rank)
    rank = call.unknown("int")
    rank.slots[AT_LEAST] = Const(len(source.shape.dims))
    return rank


@LIBRARY.row("tuple.__len__", "self")
def _count_of_items(call: Call) -> Value:
    if source := _measured(call.receiver):
        return _rank_of(call, source)
    count = getattr(call.receiver, "count", None)
    return call.unknown("int") if count is None else Const(count)


@tensor_row("numel Tensor.nelement", "input:tensor")
def _count(call: Call) -> Value:
    shape = tensor(call).shape
    return call.unknown("int") if shape.open else dim_value(product(shape.dims))


@tensor_row("Tensor.dtype", "input:tensor", is_property=True)
def _dtype(call: Call) -> Value:
    note_inspection(call, tensor(call))
    dtype = tensor(call).dtype
    return Api(f"torch.{dtype}") if dtype else call.unknown("dtype")


@tensor_row("Tensor.item", "input:tensor")
def _item(call: Call) -> Value:
    dtype = tensor(call).dtype
    return call.unknown(
        "float" if is_floating(dtype) else "int" if is_integral(dtype) else "number"
    )


@LIBRARY.row("torch.is_tensor", "value")
def _is_tensor(call: Call) -> Value:
    return call.invoke("isinstance", call["value"], Api("torch.Tensor"))


@LIBRARY.row("torch.overrides.is_tensor_like", "value")
def _is_tensor_like(call: Call) -> Value:
    """Any object with a `__torch_function__` counts too."""
    return call.unknown("bool") if isinstance(call["value"], Instance) else _is_tensor(call)


tensor_row("__len__", "input:tensor")(lambda call: size_along(tensor(call), 0))
tensor_row("Tensor.tolist", "input:tensor")(Call.unknown)


@tensor_row("is_floating_point", "input:tensor")
def _is_floating_point(call: Call) -> Value:
    dtype = tensor(call).dtype
    return Const(is_floating(dtype)) if dtype else call.unknown("bool")


@LIBRARY.row("torch.Size", "sizes=()")
def _make_size(call: Call) -> Value:
    sizes = call.invoke("tuple", call["sizes"])
    return replace(sizes, is_size=True) if isinstance(sizes, Items) else sizes


@LIBRARY.row("tuple.numel", "self")
def _count_of_sizes(call: Call) -> Value:
    shape = shaping.as_shape(call.receiver)
    return call.unknown("int") if shape.open else dim_value(product(shape.dims))


for _names, _kind in {
    "is_complex": "bool", "Tensor.element_size": "int",
    "Tensor.data_ptr": "int", "Tensor.stride": None,
}.items():  # fmt: skip
    tensor_row(_names, "input:tensor")(partial(Call.unknown, kind=_kind))
for _names in ("equal", "allclose"):
    tensor_row(_names, "input:tensor, other:tensor")(partial(Call.unknown, kind="bool"))


@tensor_row("Tensor.is_contiguous", "input:tensor")
def _is_contiguous(call: Call) -> Value:
    note_inspection(call, tensor(call))
    return call.unknown("bool")


@LIBRARY.row("torch.Tensor.data=", "self, value")
def _set_data(call: Call) -> Value:
    """The tensor takes on the new data's facts. A parameter keeps a shape or dtype not seen."""
    target, new = call.receiver, presumed(call["value"]) or Tensor(Cell())
    if isinstance(target, Tensor) and not target.stands_for_each:
        keeps = target.is_parameter and 0 not in target.shape.dims
        shape = target.shape if keeps and new.shape.open else new.shape
        dtype = new.dtype or (target.dtype if keeps else None)
        call.store.update(target, shape=shape, dtype=dtype, device=new.device, order=None)
    elif isinstance(target, Tensor):
        facts = {"dtype": new.dtype or target.dtype, "device": new.device}
        if changed := {name: fact for name, fact in facts.items() if fact != getattr(target, name)}:
            call.store.update(target, **changed)
    return NONE


def _limits(kind: str, *names: str) -> Transfer:
    def transfer(call: Call) -> Value:
        limits = call.unknown()
        limits.slots.update({name: call.unknown(kind) for name in names})
        if kind == "float" and (largest := dtypes.LARGEST.get(dtypes.as_dtype(call["type"]) or "")):
            limits.slots.update(min=Const(-largest, call.node), max=Const(largest, call.node))
        return limits

    return transfer


LIBRARY.add("torch.finfo", "type=None", _limits("float", "min", "max", "eps", "tiny"))
LIBRARY.add("torch.iinfo", "type", _limits("int", "min", "max"))
