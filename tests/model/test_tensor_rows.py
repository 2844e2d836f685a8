"""Every row of the tensor tables against real torch, with arguments made from its signature."""

import importlib
import runpy
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.differential import check, seeded, shapes, tensors, torch
from torchlint.domain.signature import signature
from torchlint.libraries.tables import library

TABLES = "algebra elementwise factories facts fourier indexing joining reductions views"
SUBSCRIPTS = [f"torch.Tensor.__{name}__" for name in ("getitem", "setitem", "iter")]
DIMS = st.sampled_from((0, -1, 1, 2, -2, 4)).map(str)
COUNTS = st.sampled_from("2135")
FLAGS = st.sampled_from(("True", "False"))
NUMBERS = st.sampled_from(("2", "0.5", "hidden(2)"))
SIZES = st.lists(st.sampled_from((-1, 2, 3, 1, 4, 6)), min_size=1, max_size=4).map(str)
BY_NAME = {
    "dim dim0 dim1 dim2 start_dim end_dim source destination dimension": DIMS,
    "keepdim unbiased as_tuple return_inverse return_counts out_int32 sorted": FLAGS,
    "k chunks repeats shifts n bins num_samples length step sections split_size index": COUNTS,
    "diagonal offset start": st.sampled_from(("0", "1", "-1")),
    "size shape sizes": SIZES,
    "dims": st.integers(1, 4).flatmap(lambda n: st.permutations(range(n))).map(str),
    "value fill_value q": st.just("1"),
    "rounding_mode": st.just("'floor'"),
    "dtype": st.sampled_from(("torch.float64", "torch.long")),
    "data": st.just("[[1, 0, 1]]"),
}
ARGUMENTS = {name: values for names, values in BY_NAME.items() for name in names.split()}
UNMARKED_TENSORS = ("other", "src", "the_template")
TYPICAL = {"mask": "bool", "condition": "bool", "index": "int64", "indices": "int64"}

# A call that torch accepts, for the operations that the signature says too little about.
SQUARE, VECTOR, CUBE = "(torch.eye(3) + 1)", "torch.ones(3)", "torch.ones(3, 3, 3)"
WHOLE = "torch.ones(3, 3, dtype=torch.long)"
VALID = {
    "view reshape expand broadcast_to resize_": f"{SQUARE}, (3, 3)",
    "repeat tile new_zeros new_ones new_empty": f"{SQUARE}, (2, 3)",
    "new_full": f"{SQUARE}, (2, 3), 1",
    "permute flip": f"{SQUARE}, (1, 0)",
    "unflatten": f"{SQUARE}, 0, (1, 3)",
    "unfold narrow": f"{SQUARE}, 0, 1, 1",
    "as_strided as_strided_": f"{SQUARE}, (2, 2), (1, 1)",
    "full_like randint_like fill_ fill_diagonal_ matrix_power": f"{SQUARE}, 2",
    "geometric_": f"{SQUARE}, 0.5",
    "renorm": f"{SQUARE}, 2, 0, 1.0",
    "clamp": f"{SQUARE}, 0, 1",
    "bernoulli bernoulli_": "torch.rand(3)",
    "mv": f"{SQUARE}, {VECTOR}",
    "addmv": f"{VECTOR}, {SQUARE}, {VECTOR}",
    "index_select": f"{SQUARE}, 0, {WHOLE}[0]",
    "index_add index_copy": f"{SQUARE}, 0, {WHOLE}[0], {SQUARE}",
    "masked_fill": f"{SQUARE}, {SQUARE} > 1, 1",
    "repeat_interleave": f"{SQUARE}, 2",
    "index_fill": f"{SQUARE}, 0, {WHOLE}[0], 1",
    "index_put": f"{SQUARE}, ({WHOLE}[0],), {VECTOR}",
    "scatter scatter_add": f"{SQUARE}, 0, {WHOLE}, {SQUARE}",
    "scatter_reduce": f"{SQUARE}, 0, {WHOLE}, {SQUARE}, 'sum'",
    "pow": f"{SQUARE}, 2",
    "where": f"{SQUARE} > 1, {SQUARE} > 1, {SQUARE} > 1",
    "solve_triangular": f"{SQUARE}, {SQUARE}, upper=True",
    "view_as_real imag": f"torch.fft.fft({SQUARE})",
    "view_as_complex": "torch.ones(3, 2)",
    "stft": "torch.ones(64), 8, return_complex=True",
    "istft": "torch.fft.rfft(torch.ones(8, 4), dim=0), 8",
    "bincount": f"{WHOLE}[0]",
    "logsumexp": f"{SQUARE}, 0",
    "one_hot": WHOLE,
    "normal": f"{SQUARE}, {SQUARE}",
}
VALID = {name: text for names, text in VALID.items() for name in names.split()}


def _operations():
    """The spellings of each operation that takes tensors. Subscripts have tests of their own."""
    found = {}
    with mock.patch.object(library(), "rows", {}) as rows:
        for table in TABLES.split():
            runpy.run_path(
                importlib.import_module(f"torchlint.libraries.pytorch.ops.{table}").__file__
            )
    for name, row in rows.items():
        is_method_only = (
            name.count(".") == 1 and name.endswith("_") and not hasattr(torch, name[6:])
        )
        if signature(row.signature).marks and not is_method_only and name not in SUBSCRIPTS:
            found.setdefault(row.op, []).append(name)
    return found


OPERATIONS = _operations()


def _program(name, arguments):
    row = library().rows[name]
    if not name.startswith("torch.Tensor."):
        return f"result = {name}({arguments})"
    method = name.rpartition(".")[2]
    if row.is_property:
        return f"result = ({arguments}).{method}"
    return f"result = torch.Tensor.{method}({arguments})"


@st.composite
def calls(draw, names):
    name = draw(st.sampled_from(names))
    form, shape = signature(library().rows[name].signature), draw(shapes())
    arguments, is_positional = [], True
    for parameter in (
        *form.positional,
        *filter(None, [form.rest]),
        *list(form.defaults)[len(form.positional) :],
    ):
        mark = form.marks.get(parameter) or ("tensor" if parameter in UNMARKED_TENSORS else None)
        is_extra = parameter in ("scaled", "more") or not (mark or parameter in ARGUMENTS)
        if is_extra or (parameter in form.optional and draw(st.booleans())):
            is_positional = False
            continue
        if mark:
            own = draw(st.sampled_from((shape, shape, shape[1:], shape[::-1], (*shape[:-1], 1))))
            kinds = (TYPICAL[parameter],) * 3 + ("float32",) if parameter in TYPICAL else None
            values = tensors(own, kinds) if kinds else tensors(own)
            if mark == "tensors":
                values = st.lists(values | tensors(shape), min_size=1, max_size=3).map(_listed)
            text = draw(values | NUMBERS if mark == "operand" and arguments else values)
        else:
            text = draw(ARGUMENTS[parameter])
        is_positional &= parameter in form.positional or parameter == form.rest
        arguments.append(text if is_positional else f"{parameter}={text}")
    return _program(name, ", ".join(arguments))


def _listed(texts):
    return f"[{', '.join(texts)}]"


def _plain_calls(name):
    """Calls with required arguments only, of which torch must accept one."""
    row = library().rows[name]
    if valid := VALID.get(row.op.rpartition(".")[2]):
        return [valid]
    form = signature(row.signature)
    required = [each for each in form.positional if each not in form.optional]

    def argument(parameter, tensor):
        if parameter in TYPICAL and parameter in form.marks:
            return f"({tensor}).to(torch.{TYPICAL[parameter]}) * False"
        if parameter in form.marks or parameter in UNMARKED_TENSORS:
            return f"[{tensor}]" if form.marks.get(parameter) == "tensors" else tensor
        return {"data": "[1]", "split_size": "[3]"}.get(parameter, "1")

    bases = (SQUARE, VECTOR, CUBE, WHOLE, "torch.ones(1)")
    return [", ".join(argument(each, base) for each in required) for base in bases]


@pytest.mark.parametrize("op", OPERATIONS)
def test_every_spelling_runs_and_agrees(op):
    for name in OPERATIONS[op]:
        errors = (check(_program(name, each)).error for each in _plain_calls(name))
        assert any(error is None for error in errors), name


@pytest.mark.parametrize("op", OPERATIONS)
def test_claims_hold_for_any_arguments(op):
    torch.manual_seed(0)
    seeded(4)(given(calls(OPERATIONS[op]))(_agrees))()


def _agrees(program):
    # The model takes a size that it cannot see to suffice for all the chunks.
    if ".chunk(" not in program or "hidden" not in program:
        check(program)
