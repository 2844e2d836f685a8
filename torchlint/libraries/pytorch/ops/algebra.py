"""Products and decompositions of matrices."""

from dataclasses import replace

from torchlint.domain import shapes
from torchlint.domain.library import Call, Transfer
from torchlint.domain.shapes import SCALAR, UNKNOWN_SHAPE, Dim, Shape, unknown_dim
from torchlint.domain.tensors import Place, Tensor, is_integral
from torchlint.domain.values import Items, Value
from torchlint.libraries.pytorch import dtypes, shaping
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import operation, tensor_row, with_in_place
from torchlint.libraries.pytorch.ops.reductions import named
from torchlint.libraries.pytorch.results import derive, under_autocast

NO_PRODUCT = "matrices do not multiply"  # facts: tensors `left` and `right`, and their two `sizes`
INTEGER_PRODUCT = "product of integers on the GPU"  # facts: `dtype`
NOT_SQUARE = "not square"  # facts: `shape`


def factor_dtype(call: Call, left: Tensor, right: Tensor) -> str | None:
    """Products do not promote. Autocast converts their factors, though."""
    if under_autocast(call):
        dtype = (
            left.dtype if {left.dtype, right.dtype} <= {"float32", "float16", "bfloat16"} else None
        )
    else:
        dtype = dtypes.agreed(call, left, right)
    is_dense = call.event.op != "torch.sparse.mm"
    if (
        is_integral(left.dtype)
        and left.dtype == right.dtype
        and is_dense
        and left.device is Place.GPU
    ):
        call.fail_on_gpu(INTEGER_PRODUCT, "input", dtype=left.dtype)
    return dtype


def _match(call: Call, left: Tensor, right: Tensor, one: Dim | None, other: Dim | None) -> None:
    if shapes.differ(one, other):
        call.fail_on_sizes(NO_PRODUCT, left=left, right=right, sizes=(one, other))


@tensor_row("matmul __matmul__ torch.linalg.matmul", "input:operand, other:operand")
def _matmul(call: Call) -> Value:
    left, right = tensor(call), tensor(call, "other")
    one, other = left.shape, right.shape
    for name, each in (("input", one), ("other", other)):
        if each.rank == 0:
            call.fail_on_sizes(shaping.WRONG_RANK, name, shape=each, needs="at least 1 dimension")
    _match(call, left, right, one.size(-1), other.size(-1 if other.rank == 1 else -2))
    shape = UNKNOWN_SHAPE
    if other.rank == 1:
        shape = Shape(one.dims[:-1], one.open)
    elif len(other.dims) >= 2 and one.rank == 1:
        shape = Shape((*other.dims[:-2], other.dims[-1]), other.open)
    elif len(other.dims) >= 2 and len(one.dims) >= 2:
        batches = Shape(one.dims[:-2], one.open), Shape(other.dims[:-2], other.open)
        batch = shaping.broadcast(call, *batches)
        shape = Shape((*batch.dims, one.dims[-2], other.dims[-1]), batch.open)
    elif len(other.dims) >= 2:
        shape = Shape(other.dims[-1:], open=True)
    return derive(call, shape, factor_dtype(call, left, right), order=())


def _product(first: str, second: str, ranks: tuple[int, int]) -> Transfer:
    """`mm`, `bmm`, `mv`, `dot`, and those that add to such a product."""

    def transfer(call: Call) -> Value:
        if call.event.passed and len(call.event.passed.positional) > 3:  # old, with scales first
            return derive(call)
        left, right = tensor(call, first), tensor(call, second)
        one = shaping.with_rank(call, left.shape, ranks[0], first).dims
        other = shaping.with_rank(call, right.shape, ranks[1], second).dims
        _match(call, left, right, one[-1], other[-min(2, len(other))])
        if len(other) == 3:
            _match(call, left, right, one[0], other[0])
        shape = Shape((*one[:-1], *other[1:][-1:]))
        return derive(call, shape, factor_dtype(call, left, right), order=())

    return transfer


for _names, _second, _ranks in (
    ("mm", "mat2", (2, 2)),
    ("bmm", "mat2", (3, 3)),
    ("mv", "vec", (2, 1)),
    ("dot vdot", "tensor", (1, 1)),
):
    tensor_row(_names, f"input:tensor, {_second}:tensor")(_product("input", _second, _ranks))
for _name, _first, _second, _ranks in (
    ("addmm", "mat1", "mat2", (2, 2)),
    ("baddbmm", "batch1", "batch2", (3, 3)),
    ("addmv", "mat", "vec", (2, 1)),
):
    _signature = f"input:tensor, {_first}:operand, {_second}:operand, *, beta=1, alpha=1"
    tensor_row(with_in_place(_name), _signature)(_product(_first, _second, _ranks))


@tensor_row("torch.sparse.mm torch.spmm", "input:tensor, mat2:tensor")
def _sparse_product(call: Call) -> Value:
    result = _product("input", "mat2", (2, 2))(call)
    return replace(result, order=None) if isinstance(result, Tensor) else result


@tensor_row("outer ger", "input:tensor, vec2:tensor")
def _outer(call: Call) -> Value:
    sides = [shaping.with_rank(call, tensor(call, n).shape, 1, n) for n in ("input", "vec2")]
    shape = Shape((sides[0].dims[0], sides[1].dims[0]))
    return derive(call, shape, dtypes.promote(call, (call["input"], call["vec2"])))


@tensor_row("torch.cdist", "x1:tensor, x2:tensor, p=2")
def _cdist(call: Call) -> Value:
    left, right = tensor(call, "x1"), tensor(call, "x2")
    one, other = left.shape, right.shape
    _match(call, left, right, one.size(-1), other.size(-1))
    batch = shaping.broadcast(
        call, Shape(one.dims[:-2], one.open), Shape(other.dims[:-2], other.open)
    )
    rows = (each.size(-2) or unknown_dim() for each in (one, other))
    return derive(call, Shape((*batch.dims, *rows), batch.open), left.dtype)


_PAIR = "input:tensor, other:tensor"
operation("cross torch.linalg.cross", _PAIR, shaping.broadcasting("input", "other"))
for _name in ("inner", "kron", "torch.tensordot"):
    operation(_name, _PAIR, shaping.unknown, dtypes.promoted)
operation("torch.linalg.vecdot", _PAIR, shaping.unknown, dtypes.promoted)
operation("addr", "input:tensor, vec1:operand, vec2:operand", shaping.unknown, dtypes.always(None))


def _matrices(call: Call) -> Shape:
    """The shape of the input, with its last two dimensions spelt out."""
    shape = shaping.same(call)
    if len(shape.dims) < 2 and not shape.open:
        call.fail_on_sizes(shaping.WRONG_RANK, "input", shape=shape, needs="at least 2 dimensions")
    return shape.spliced(0, 0, *(unknown_dim() for _ in range(2 - len(shape.dims))))


def _square(call: Call) -> Shape:
    shape = _matrices(call)
    if shapes.differ(*shape.dims[-2:]):
        call.fail_on_sizes(NOT_SQUARE, "input", shape=shape)
    return shape


def _for_each_square(call: Call) -> Shape:
    return shaping.without(_square(call), [-2, -1], keep=False)


def _spectrum(call: Call) -> Shape:
    return shaping.without(_square(call), [-1], keep=False)


def _transposed(call: Call) -> Shape:
    shape = _matrices(call)
    return Shape((*shape.dims[:-2], shape.dims[-1], shape.dims[-2]), shape.open)


for _names in ("det torch.linalg.det", "logdet"):
    operation(_names, shape=_for_each_square, dtype=dtypes.only_floats)
for _names in (
    "inverse torch.linalg.inv",
    "torch.linalg.cholesky cholesky",
    "cholesky_inverse",
    "matrix_exp torch.linalg.matrix_exp",
):
    operation(_names, shape=_square, dtype=dtypes.only_floats)
operation("matrix_power torch.linalg.matrix_power", shape=_square)
operation("pinverse torch.linalg.pinv", shape=_transposed, dtype=dtypes.only_floats)
operation("torch.linalg.eigvalsh", shape=_spectrum, dtype=dtypes.real(dtypes.only_floats))
operation("torch.linalg.eigvals", shape=_spectrum, dtype=dtypes.complex_of)
for _name in ("torch.linalg.svdvals", "cov", "corrcoef"):
    operation(_name, shape=shaping.unknown, dtype=dtypes.always(None))
operation("torch.linalg.matrix_rank", shape=shaping.unknown, dtype=dtypes.always("int64"))
operation("cholesky_solve", "input:tensor, input2:tensor", shaping.unknown)
for _name in ("solve", "solve_triangular"):
    operation(f"torch.linalg.{_name}", "input:tensor, B:tensor", shaping.unknown)


@tensor_row("slogdet torch.linalg.slogdet", "input:tensor")
def _slogdet(call: Call) -> Value:
    shape = _for_each_square(call)
    sign = derive(call, shape, dtypes.only_floats(call))
    return named(call, sign=sign, logabsdet=derive(call, shape, dtypes.real()(call)))


@tensor_row("torch.linalg.eigh", "input:tensor")
def _eigh(call: Call) -> Value:
    vectors = derive(call, _square(call), dtypes.only_floats(call))
    values = derive(call, _spectrum(call), dtypes.real()(call))
    return named(call, eigenvalues=values, eigenvectors=vectors)


def _factorised(*fields: str) -> Transfer:
    def transfer(call: Call) -> Value:
        _matrices(call)
        return Items(tuple(derive(call) for _ in fields), fields=fields, node=call.node)

    return transfer


for _names, _fields in {
    "svd": "U S V",
    "torch.linalg.svd": "U S Vh",
    "torch.linalg.qr": "Q R",
    "torch.linalg.eig": "eigenvalues eigenvectors",
}.items():
    tensor_row(_names, "input:tensor")(_factorised(*_fields.split()))


def _diagonal_of(call: Call, rows: Dim, columns: Dim, offset: str) -> Dim:
    if call.integer(offset) == 0 and isinstance(rows, int) and isinstance(columns, int):
        return min(rows, columns)
    return rows if call.integer(offset) == 0 and shapes.same(rows, columns) else unknown_dim()


def _diag(call: Call) -> Shape:
    shape = shaping.same(call)
    if shape.rank == 2:
        return Shape((_diagonal_of(call, shape.dims[0], shape.dims[1], "diagonal"),))
    if shape.rank == 1:
        return Shape(shape.dims * 2) if call.integer("diagonal") == 0 else Shape((1, 1)).blurred()
    if not shape.open:
        call.fail_on_sizes(shaping.WRONG_RANK, "input", shape=shape, needs="1 or 2 dimensions")
    return UNKNOWN_SHAPE


def _diagonal(call: Call) -> Shape:
    shape, dims = shaping.same(call), [call.integer("dim1"), call.integer("dim2")]
    rows, columns = (shape.size(each) for each in dims)
    if rows is None or columns is None:
        return UNKNOWN_SHAPE
    rest = shaping.without(shape, dims, keep=False)
    return Shape((*rest.dims, _diagonal_of(call, rows, columns, "offset")), rest.open)


def _embedded(call: Call) -> Shape:
    shape = shaping.same(call)
    is_plain = len(call.event.given) == 1 and shape.dims
    return Shape((*shape.dims, shape.dims[-1]), shape.open) if is_plain else UNKNOWN_SHAPE


def _traced(call: Call) -> Shape:
    shaping.with_rank(call, shaping.same(call), 2)
    return SCALAR


operation("diag", "input:tensor, diagonal=0", _diag)
operation("diagonal", "input:tensor, offset=0, dim1=0, dim2=1", _diagonal, view=True)
operation("diag_embed", "input:tensor, offset=0, dim1=-2, dim2=-1", _embedded)
operation("trace", shape=_traced, dtype=dtypes.summed)
for _name in ("tril", "triu"):
    operation(with_in_place(_name), "input:tensor, diagonal=0", _matrices)
