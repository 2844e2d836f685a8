"""Joining tensors, cutting them up, and repeating them."""

from collections.abc import Sequence
from functools import partial, reduce

from torchlint.domain import shapes
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape, as_dim, product, unknown_dim
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import NONE, Items, Value, items_of, number_kind
from torchlint.libraries.pytorch import dtypes, layout, shaping
from torchlint.libraries.pytorch.operands import as_tensor, tensor, tensors
from torchlint.libraries.pytorch.operation import operation, tensor_row
from torchlint.libraries.pytorch.ops.indexing import along, subscript
from torchlint.libraries.pytorch.ops.views import NO_EXPAND, view
from torchlint.libraries.pytorch.placement import check_devices, require_cpu
from torchlint.libraries.pytorch.results import derive

NO_JOIN = "shapes do not join"  # facts: `left` and `right`, two tensors, and `dim` for `cat`
NOT_A_SEQUENCE = "not a sequence of tensors"
WRONG_SPLIT = "split does not add up"  # facts: `shape`, `dim` and `total`

_MAX_PIECES = 16  # more than these are told apart no longer


def _is_exact(call: Call) -> bool:
    items = call["tensors"]
    return isinstance(items, Items) and items.exact


def _check_sequence(call: Call) -> None:
    """Operands are iterated before this, so only the arguments as passed still show a tensor."""
    passed = call.event.passed.positional if call.event.passed else []
    if passed and isinstance(first := passed[0].value, Tensor) and not first.is_inferred:
        call.fail(NOT_A_SEQUENCE, "tensors")


def _common(call: Call, parts: Sequence[Tensor], dim: int | None) -> Shape:
    """The shape that all parts have, but for the size along `dim`, which is arbitrary."""
    if not _is_exact(call):  # the list may hold only some of them
        return reduce(Shape.join, (each.shape for each in parts))
    first = max(parts, key=lambda each: (not each.shape.open, len(each.shape.dims)))
    dims, free = list(first.shape.dims), first.shape.axis(dim)
    if dim is not None and free is None:
        shaping.axis_of(call, first.shape, dim)
        return first.shape.blurred()
    for each in parts:
        other, offset = each.shape, len(dims) - len(each.shape.dims)
        clashes = offset < 0 or (offset > 0 and not other.open)
        for axis, size in enumerate(() if clashes else other.dims, offset):
            clashes |= axis != free and shapes.differ(dims[axis], size)
            dims[axis] = size if isinstance(size, int) else dims[axis]
        if clashes:
            left, right = sorted((first, each), key=parts.index)
            call.fail_on_sizes(NO_JOIN, "tensors", left=left, right=right, dim=dim)
    return Shape(tuple(dims), first.shape.open)


def _may_be_skipped(shape: Shape) -> bool:
    """`cat` leaves out an empty tensor of one dimension, whatever the others are like."""
    return shape.rank == 1 and not (shape.dims[0] == 1 or shapes.exceeds_one(shape.dims[0]))


def _concatenated(call: Call, dim: int | None) -> Shape:
    parts = tensors(call)
    for each in parts:
        if each.shape.rank == 0:
            needs = "at least 1 dimension"
            call.fail_on_sizes(shaping.WRONG_RANK, "tensors", shape=each.shape, needs=needs)
    if not all(each.shape.rank == 1 for each in parts):
        parts = [each for each in parts if not _may_be_skipped(each.shape)]
    elif dim not in (0, -1) and all(_may_be_skipped(each.shape) for each in parts):
        return UNKNOWN_SHAPE
    if not parts or dim is None:
        return UNKNOWN_SHAPE
    shape = _common(call, parts, dim)
    axis = shaping.axis_of(call, shape, dim)
    if axis is None:
        return shape.blurred()
    sizes = [each.shape.size(axis - len(shape.dims)) for each in parts]
    return shape.spliced(axis, axis + 1, shaping.total(sizes) if _is_exact(call) else unknown_dim())


def _joined(call: Call, shape: Shape) -> Tensor:
    parts = tensors(call)
    kinds = {each.dtype for each in parts}
    dtype = kinds.pop() if len(kinds) == 1 else None
    if len(kinds) > 1 and _is_exact(call) and all(each.shape.dims for each in parts):
        dtype = dtypes.promote(call, parts)
    is_plain = shape.rank in (1, 2, 3) or all(each.order == () for each in parts)
    return derive(call, shape, dtype, order=() if is_plain else None)


@tensor_row("torch.cat torch.concat torch.concatenate", "tensors:tensors, dim=0")
def _cat(call: Call) -> Value:
    _check_sequence(call)
    return _joined(call, _concatenated(call, call.integer("dim")))


@tensor_row("torch.stack", "tensors:tensors, dim=0")
def _stack(call: Call) -> Value:
    _check_sequence(call)
    parts, dim, items = tensors(call), call.integer("dim"), call["tensors"]
    old = _common(call, parts, None) if parts else UNKNOWN_SHAPE
    count = (items.count if isinstance(items, Items) else None) or unknown_dim()
    axis = shaping.axis_of(call, old, dim, added=1)
    if axis is None:
        return _joined(call, old if dim == 0 else old.spliced(0, 0, 1).blurred())
    return _joined(call, old.spliced(axis, axis, count))


def _stacking(dim: int) -> Transfer:
    """For tensors with enough dimensions, `hstack` and its kin are `cat`."""

    def transfer(call: Call) -> Value:
        is_cat = all(len(each.shape.dims) >= max(dim + 1, 2) for each in tensors(call))
        return _joined(call, _concatenated(call, dim) if is_cat else UNKNOWN_SHAPE)

    return transfer


for _name, _dim in {"vstack": 0, "hstack": 1, "column_stack": 1, "dstack": 2}.items():
    tensor_row(f"torch.{_name}", "tensors:tensors")(_stacking(_dim))


def _pieces(call: Call, sizes: Sequence[Dim] | None, typical: Dim | None = None) -> Items:
    """Views along `dim`. Without `sizes`, an unknown number of them."""
    source, dim = tensor(call), call.integer("dim")
    axis, order = shaping.axis_of(call, source.shape, dim), source.order
    if axis is not None and sizes and len(sizes) > 1 and 0 not in sizes and not source.shape.open:
        order = layout.rearranged(source, range(len(source.shape.dims)), cut=[axis])
    if sizes is None or len(sizes) > _MAX_PIECES:
        shape = shaping.resized(call, source.shape, dim, typical or unknown_dim())
        return Items((view(call, source, shape, order),), False, (sizes and len(sizes)) or None)
    found = (shaping.resized(call, source.shape, dim, each) for each in sizes)
    return Items(tuple(view(call, source, each, order) for each in found), node=call.node)


def _cut_into(size: int, step: int) -> list[Dim] | None:
    count, rest = divmod(size, step)
    return [*[step] * count, *[rest] * bool(rest)] if 0 < size <= step * 1024 else None


@tensor_row("chunk", "input:tensor, chunks, dim=0")
def _chunk(call: Call) -> Value:
    size, count = tensor(call).shape.size(call.integer("dim")), call.integer("chunks")
    if count is None or not 0 < count <= _MAX_PIECES or size == 0:
        return _pieces(call, None)
    if isinstance(size, int):
        return _pieces(call, _cut_into(size, -(-size // count)))
    # A size that is not known is taken to yield all the chunks, as the code that unpacks them does.
    share = size and shaping.quotient([size], [count])
    return _pieces(call, [share or unknown_dim() for _ in range(count)])


@tensor_row("split split_with_sizes", "input:tensor, split_size, dim=0")
def _split(call: Call) -> Value:
    old, dim = tensor(call).shape, call.integer("dim")
    wanted = call.event.args.get("split_size_or_sections", call["split_size"])
    size, listed, step = old.size(dim), items_of(wanted), as_dim(wanted)
    if listed and listed.exact and listed.values:
        sizes = [as_dim(each) for each in listed.values]
        if shapes.differ(total := shaping.total(sizes), size):
            call.fail_on_sizes(WRONG_SPLIT, shape=old, dim=dim, total=total)
        return _pieces(call, sizes)
    if isinstance(size, int) and isinstance(step, int) and step > 0:
        return _pieces(call, _cut_into(size, step), None if size % step else step)
    count = shaping.quotient([size], [step]) if size and not listed else None
    if isinstance(count, int) and 0 < count <= _MAX_PIECES:
        return _pieces(call, [step] * count)
    return _pieces(call, None, 1 if step == 1 else None)


@tensor_row("tensor_split", "input:tensor, sections, dim=0")
def _split_at(call: Call) -> Value:
    require_cpu(call, "sections")
    return _pieces(call, None)


@tensor_row("unbind", "input:tensor, dim=0")
def _unbind(call: Call) -> Value:
    source, dim = tensor(call), call.integer("dim")
    if dim is None or shaping.axis_of(call, source.shape, dim) is None:
        return Items((view(call, source, UNKNOWN_SHAPE),), exact=False)
    size, index = source.shape.size(dim), along(dim, unknown_dim())
    if isinstance(size, int) and size <= _MAX_PIECES:
        return Items(tuple(subscript(call, source, index) for _ in range(size)), node=call.node)
    return Items((subscript(call, source, index),), False, size if isinstance(size, int) else None)


def _tiled(old: Shape, counts: Shape) -> Shape:
    pad = len(counts.dims) - len(old.dims)
    dims = (*(unknown_dim() if old.open else 1 for _ in range(pad)), *old.dims)
    return Shape(tuple(map(product, zip(dims, counts.dims, strict=True))))


@tensor_row("Tensor.repeat", "input:tensor, *size")
def _repeat(call: Call) -> Value:
    old, counts = shaping.same(call), shaping.sizes_in(call, "size")
    if not counts.open and len(counts.dims) < len(old.dims):
        call.fail_on_sizes(NO_EXPAND, shape=old, target=counts)
    shape = UNKNOWN_SHAPE if counts.open else _tiled(old, counts)
    return derive(call, shape, dtypes.same(call), order=())


@tensor_row("tile", "input:tensor, *dims")
def _tile(call: Call) -> Value:
    old, counts = shaping.same(call), shaping.sizes_in(call, "dims")
    padded = counts.spliced(0, 0, *[1] * (len(old.dims) - len(counts.dims)))
    shape = UNKNOWN_SHAPE if old.open or counts.open else _tiled(old, padded)
    return derive(call, shape, dtypes.same(call), order=())


def _interleaved(call: Call) -> Shape:
    old, repeats, dim = shaping.same(call), call["repeats"], call.integer("dim")
    times = as_dim(repeats) if number_kind(repeats) else unknown_dim()
    if call.is_none("dim"):
        return Shape((unknown_dim() if old.open else product([*old.dims, times]),))
    size = old.size(dim)
    return shaping.resized(
        call, old, dim, unknown_dim() if size is None else product([size, times])
    )


operation("repeat_interleave", "input:tensor, repeats:operand, dim=None", _interleaved)
operation("flip", "input:tensor, *dims")
operation("roll", "input:tensor, shifts, dims=None")
for _name in ("fliplr", "flipud"):
    operation(_name)
operation("rot90", "input:tensor, k=1, dims=None", lambda call: shaping.same(call).blurred())


def _operands(call: Call) -> list[Tensor] | None:
    """The tensors of a `*tensors` parameter, given one by one or as a list."""
    items = items_of(call["tensors"])
    if items and items.count == 1 and not presumed(items.values[0]):
        items = items_of(items.values[0])
    return [as_tensor(call.host, v) for v in items.values] if items and items.exact else None


@LIBRARY.row("torch.meshgrid", "*tensors, indexing=None")
def _meshgrid(call: Call) -> Value:
    if not (parts := _operands(call)):
        return Items((derive(call),), exact=False)
    check_devices(call, parts)
    dims = [unknown_dim() if each.shape.open else product(each.shape.dims) for each in parts]
    if call.text("indexing") == "xy":
        dims[:2] = reversed(dims[:2])
    shape = Shape(tuple(dims))
    if call["indexing"] != NONE and call.text("indexing") is None:
        shape = shape.blurred()
    return Items(tuple(view(call, each, shape) for each in parts), node=call.node)


def _combined(call: Call) -> Value:
    check_devices(call, _operands(call) or [])
    return derive(call)


for _name in ("block_diag", "cartesian_prod", "linalg.multi_dot"):
    LIBRARY.add(f"torch.{_name}", "*tensors", _combined)


@LIBRARY.row("torch.broadcast_tensors", "*tensors")
def _broadcast_tensors(call: Call) -> Value:
    if not (parts := _operands(call)):
        return Items((derive(call),), exact=False)
    shape = reduce(partial(shaping.broadcast, call), (each.shape for each in parts))
    return Items(tuple(view(call, each, shape) for each in parts), node=call.node)
