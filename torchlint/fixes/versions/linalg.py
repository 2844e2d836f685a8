"""The moves to `torch.linalg` and `torch.fft`, where argument order and results differ."""

from functools import partial

from torchlint.fixes import build
from torchlint.fixes.versions.rewrite import Codemod, Declined, Rewrite, choice, flag
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_FFT_IS_A_MODULE = (1, 8)


def _solve(code: Rewrite) -> None:
    given = code.bind("input A", reorders=True)
    solution = code.calling("torch.linalg.solve", given["A"], given["input"])
    code.replace_first_result(solution, "solution")


def _least_squares(code: Rewrite) -> None:
    given = code.bind("input A")
    code.safe = False  # the old solution had the residuals in its extra rows
    result = code.calling("torch.linalg.lstsq", given["A"], given["input"])
    code.replace_first_result(f"{result}.solution", "solution")


def _triangular_solve(code: Rewrite) -> None:
    given = code.bind("input A upper? transpose? unitriangular?", reorders=True)
    matrix, upper = given["A"].text, _or(given.get("upper"), "True")
    if flag(given.get("transpose"), False):
        matrix, upper = f"{build.operand(given['A'])}.mT", str(not flag(given.get("upper"), True))
    # The successor refuses a sparse matrix, and gives no copy of it that another file could import.
    code.safe &= code.use.name.endswith(".trtrs")
    solution = code.calling(
        "torch.linalg.solve_triangular",
        matrix,
        given["input"],
        upper=upper,
        unitriangular=given.get("unitriangular"),
    )
    code.replace_first_result(solution, "solution")


def _symmetric_eigenvalues(code: Rewrite) -> None:
    given = code.bind("input eigenvectors? upper?")
    triangle = choice(given.get("upper"), True, '"U"', '"L"')
    code.replace(code.call, code.calling("torch.linalg.eigh", given["input"], UPLO=triangle))


def _eigenvalues(code: Rewrite) -> None:
    """The old eigenvalues were pairs of reals, and the old eigenvectors were real."""
    given = code.bind("input eigenvectors?")
    match ancestors(code.module, code.call)[0]:
        case ir.Assign(targets=[ir.Display(items=[ir.Name() as left, ir.Name() as right])]) if (
            code.is_read(right)
        ):
            code.safe = False  # the vectors of a complex pair were its real and imaginary parts
            code.replace(code.call, code.calling("torch.linalg.eig", given["input"]))
            pairs = code.calling("torch.view_as_real", left)
            as_reals = f"{left.name}, {right.name} = {pairs}, {right.name}.real"
            code.edits.append(build.insert_after(code.module, code.call, as_reals))
            return
    values = code.calling("torch.linalg.eigvals", given["input"])
    code.replace_first_result(code.calling("torch.view_as_real", values), "eigenvalues")


def _singular_values(code: Rewrite) -> None:
    given = code.bind("input some? compute_uv?")
    match ancestors(code.module, code.call)[0]:
        case (ir.Subscript(index=ir.Literal(value=1)) | ir.Attribute(name="S")) as values:
            # Without the vectors, another algorithm runs, which rounds differently.
            code.safe &= _or(given.get("compute_uv"), "True") == "False"
            code.replace(values, code.calling("torch.linalg.svdvals", given["input"]))
        case ir.Assign(targets=[ir.Display(items=[_, _, ir.Name() as right])]) as statement:
            if not flag(given.get("compute_uv"), True):
                raise Declined
            full = str(not flag(given.get("some"), True))
            factors = code.calling("torch.linalg.svd", given["input"], full_matrices=full)
            code.replace(code.call, factors)
            if code.is_read(right) or code.is_exported(right):
                adjoint = f"{right.name} = {right.name}.transpose(-2, -1).conj()"
                code.edits.append(build.insert_after(code.module, statement, adjoint))
        case _:
            raise Declined


def _qr(code: Rewrite) -> None:
    given = code.bind("input some?")
    mode = choice(given["some"], True, '"reduced"', '"complete"') if "some" in given else None
    code.replace(code.call, code.calling("torch.linalg.qr", given["input"], mode=mode))


def _moved(old: str, new: str, order: str, code: Rewrite, **defaults: str) -> None:
    """A call whose arguments only move. `order` lists them anew, as `name` or `keyword=name`."""
    reorders = old.split()[0] != order.split()[0]
    given: dict[str, ir.Node | str] = {**defaults, **code.bind(old, reorders=reorders)}
    values = [given[word] for word in order.split() if "=" not in word and word in given]
    pairs = (word.split("=") for word in order.split() if "=" in word)
    named = {keyword: given.get(name) for keyword, name in pairs}
    code.replace(code.call, code.calling(new, *values, **named))


def _lu(code: Rewrite) -> None:
    given = code.bind("A pivot? get_infos?")
    name = "torch.linalg.lu_factor" + "_ex" * flag(given.get("get_infos"), False)
    code.safe = False  # unlike some releases of `lu`, `lu_factor` raises at a singular matrix
    code.replace(code.call, code.calling(name, given["A"], pivot=given.get("pivot")))


def _chain_matmul(code: Rewrite) -> None:
    arguments = code.call.arguments
    if any(each.keyword or each.star == "**" for each in arguments):
        raise Declined
    if sum(not each.star for each in arguments) < 2:  # `multi_dot` refuses one matrix
        if not any(each.star for each in arguments):
            raise Declined
        code.safe = False
    matrices = ", ".join(each.text for each in arguments)
    code.replace(code.call, code.calling("torch.linalg.multi_dot", f"[{matrices}]"))


def _transform(
    code: Rewrite, given: dict[str, ir.Node], name: str, signal: ir.Node | str, **size: str | None
) -> str:
    """A call into `torch.fft` over the last `signal_ndim` dimensions."""
    rank = given["signal_ndim"]
    if code.use.version < _FFT_IS_A_MODULE:
        raise Declined
    if not isinstance(rank, ir.Literal) or rank.value not in (1, 2, 3):
        raise Declined
    norm = choice(given.get("normalized"), False, '"ortho"', "None")
    return code.calling(
        f"torch.fft.{name}" + {1: "", 2: "2", 3: "n"}[rank.value],
        signal,
        **size,
        dim="(-3, -2, -1)" if rank.value == 3 else None,
        norm=None if norm == "None" else norm,
    )


def _as_complex(code: Rewrite, pairs: ir.Node) -> str:
    return code.calling("torch.view_as_complex", f"{build.operand(pairs)}.contiguous()")


def _complex_fft(name: str, code: Rewrite) -> None:
    given = code.bind("input signal_ndim normalized?")
    spectrum = _transform(code, given, name, _as_complex(code, given["input"]))
    code.replace(code.call, code.calling("torch.view_as_real", spectrum))


def _real_fft(code: Rewrite) -> None:
    given = code.bind("input signal_ndim normalized? onesided?")
    name = "rfft" if flag(given.get("onesided"), True) else "fft"
    spectrum = _transform(code, given, name, given["input"])
    code.replace(code.call, code.calling("torch.view_as_real", spectrum))


def _inverse_real_fft(code: Rewrite) -> None:
    given = code.bind("input signal_ndim normalized? onesided? signal_sizes?")
    spectrum, sizes = _as_complex(code, given["input"]), given.get("signal_sizes")
    if not flag(given.get("onesided"), True):
        code.safe = False  # the same only where the spectrum is symmetric
        code.replace(code.call, _transform(code, given, "ifft", spectrum) + ".real")
        return
    if sizes is None:  # the length of the signal cannot be told from its spectrum
        raise Declined
    size = {"s": sizes.text}
    if given["signal_ndim"].text == "1":
        is_single = isinstance(sizes, ir.Display) and len(sizes.items) == 1
        size = {"n": sizes.children()[0].text if is_single else f"{build.operand(sizes)}[0]"}
    code.replace(code.call, _transform(code, given, "irfft", spectrum, **size))


def _or(node: ir.Node | None, default: str) -> str:
    return node.text if node else default


_CHOLESKY = partial(_moved, "input upper?", "torch.linalg.cholesky", "input upper=upper")


# By the last word of the name: each was both a function and a method.
OPERATIONS: dict[str, Codemod] = {
    "btrifact": _lu,
    "chain_matmul": _chain_matmul,
    "cholesky": _CHOLESKY,
    "eig": _eigenvalues,
    "fft": partial(_complex_fft, "fft"),
    "gels": _least_squares,
    "ger": partial(_moved, "input vec2", "torch.outer", "input vec2"),
    "gesv": _solve,
    "ifft": partial(_complex_fft, "ifft"),
    "irfft": _inverse_real_fft,
    "lstsq": _least_squares,
    "lu": _lu,
    "lu_solve": partial(
        _moved, "input LU_data LU_pivots", "torch.linalg.lu_solve", "LU_data LU_pivots input"
    ),
    "matrix_rank": partial(
        _moved,
        "input tol? symmetric?",
        "torch.linalg.matrix_rank",
        "input tol=tol hermitian=symmetric",
    ),
    "potrf": partial(_CHOLESKY, upper="True"),
    "potri": partial(_moved, "u upper?", "torch.cholesky_inverse", "u upper=upper", upper="True"),
    "potrs": partial(_moved, "b u upper?", "torch.cholesky_solve", "b u upper=upper", upper="True"),
    "qr": _qr,
    "rfft": _real_fft,
    "solve": _solve,
    "svd": _singular_values,
    "symeig": _symmetric_eigenvalues,
    "triangular_solve": _triangular_solve,
    "trtrs": _triangular_solve,
}
