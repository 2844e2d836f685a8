"""Run a small program on real torch and in the model, and compare.

A fact that the model claims must match, and a violation that it claims must raise. In a program,
`hidden(value)` is the value itself, which the model cannot see. Set TORCHLINT_EFFORT=20 to try
twenty times as many examples.
"""

import math
import os
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from torchlint.domain.events import ASSIGN
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Api, Const, Items, Symbol, number_kind
from torchlint.engine.analysis import trace_of
from torchlint.libraries.pytorch.layout import GAP
from torchlint.project.loader import Project
from torchlint.syntax import parsing, reading

torch = pytest.importorskip("torch")

EFFORT = int(os.environ.get("TORCHLINT_EFFORT", "1"))
HEADER = "import torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"
DTYPES = ("float32", "float32", "float32", "float64", "int64", "int32", "bool", "uint8")
SIZES = st.sampled_from((2, 3, 1, 4, 6))


def seeded(examples):
    """Settings under which a property test is quick, and the same on every run."""
    return settings(
        max_examples=examples * EFFORT,
        derandomize=True,
        database=None,
        deadline=None,
        phases=(Phase.explicit, Phase.generate),
        suppress_health_check=list(HealthCheck),
    )


def shapes(min_rank=0, max_rank=4):
    return st.lists(SIZES, min_size=min_rank, max_size=max_rank).map(tuple)


@st.composite
def tensors(draw, shape=None, dtypes=DTYPES):
    """The source of a tensor: plain, laid out in another order, or only partly known."""
    shape = draw(shapes()) if shape is None else shape
    dtype = draw(st.sampled_from(dtypes))
    options = f"dtype=torch.{dtype}"
    if "float" in dtype and draw(st.booleans()):
        options += ", requires_grad=True"
    form = draw(st.sampled_from(("plain", "plain", "permuted", "cut", "symbolic", "open")))
    if form == "permuted" and shape:
        order = draw(st.permutations(range(len(shape))))
        stored = [shape[order.index(n)] for n in range(len(shape))]
        return f"torch.ones({stored}, {options}).permute({order})"
    if form == "cut" and shape:
        return f"torch.ones({[*shape[:-1], shape[-1] + 1]}, {options})[..., 1:]"
    if form == "symbolic" and shape and shape[0] > 1:
        return f"torch.ones([int(hidden({shape[0]})), *{shape[1:]}], {options})"
    if form == "open":
        unknown = f"torch.ones(hidden({shape}), {options})"
        return f"({unknown} * torch.ones({shape[-2:]}, {options}))"
    return f"torch.ones({shape}, {options})"


class Outcome(NamedTuple):
    claimed: object  # what the model takes `result` for
    fault: str | None  # the violation that it claims
    error: Exception | None  # what torch raised


def check(program):
    """Compare the variable `result` of a program. `torch`, `nn` and `F` are imported for it."""
    text = f"{HEADER}{program}\nresult = result\n"  # named anew, in case it changed in place
    trace = trace_of(parsing.parse(reading.from_bytes(Path("p.py"), text.encode())), Project())
    faults = [event.fault.kind for event in trace.events if event.fault and not event.speculative]
    named = [event for event in trace.find(ASSIGN) if event["name"] == Const("result")]
    outcome = Outcome(named[-1]["value"], next(iter(faults), None), None)
    scope = {"hidden": lambda value: value}
    try:
        with warnings.catch_warnings(), torch.enable_grad():
            warnings.simplefilter("ignore")
            exec(text, scope)
    except Exception as error:
        return outcome._replace(error=error)
    if scope["result"] is NotImplemented:  # an operator then raises
        return outcome._replace(error=TypeError())
    assert not faults, f"torch accepts what the model calls {faults[0]!r}:\n{program}"
    wrong = list(_disagreements(outcome.claimed, scope["result"], {}))
    assert not wrong, f"{'; '.join(wrong)}:\n{program}"
    return outcome


def _disagreements(claimed, real, sizes):
    if isinstance(claimed, Tensor):
        if not isinstance(real, torch.Tensor):
            yield f"a {type(real).__name__} is no tensor"
        else:
            yield from tensor_disagreements(claimed, real, sizes)
    elif isinstance(claimed, Items):
        if claimed.count not in (None, len(real)):
            yield f"{len(real)} items, not {claimed.count}"
        elif claimed.exact:
            for each, other in zip(claimed.values, real, strict=True):
                yield from _disagreements(each, other, sizes)
        elif len(claimed.values) == 1:
            for other in real:
                yield from _disagreements(claimed.values[0], other, {})
        yield from (f"no field {name}" for name in claimed.fields if not hasattr(real, name))
    elif isinstance(claimed, Const) and claimed.value != real:
        yield f"{real!r}, not {claimed.value!r}"
    elif isinstance(claimed, Api) and claimed.name != str(real):
        yield f"{real}, not {claimed.name}"
    elif number_kind(claimed) in ("int", "float") and isinstance(real, float) != (
        number_kind(claimed) == "float"
    ):
        yield f"{real!r} is no {number_kind(claimed)}"


def tensor_disagreements(claimed, real, sizes):
    dims = claimed.shape.dims
    if real.ndim < len(dims) or claimed.shape.rank not in (None, real.ndim):
        yield f"shape {tuple(real.shape)}, not {claimed.shape}"
        return
    pairs = zip(reversed(dims), reversed(real.shape), strict=False)
    if not all(_size_fits(dim, size, sizes) for dim, size in pairs):
        yield f"shape {tuple(real.shape)}, not {claimed.shape}"
    facts = {"dtype": str(real.dtype).removeprefix("torch.")}
    facts |= {"requires_grad": real.requires_grad, "is_leaf": real.is_leaf}
    if not (real.is_floating_point() or real.is_complex()):  # a write can leave a graph on integers
        facts = {"dtype": facts["dtype"]} if real.requires_grad else facts
    for name, fact in facts.items():
        if getattr(claimed, name) not in (None, fact):
            yield f"{name} {fact}, not {getattr(claimed, name)}"
    if claimed.order is not None and real.numel():
        order = [each for each in claimed.order or range(real.ndim) if each != GAP]
        strides = [real.stride(axis) for axis in order if real.size(axis) > 1]
        if len(order) != real.ndim or strides != sorted(strides, reverse=True):
            yield f"strides {real.stride()}, not in the order {claimed.order}"


def _size_fits(dim, size, sizes):
    """A symbol may be any size, but the same one wherever it stands."""
    if not isinstance(dim, Symbol):
        return dim == size
    number, symbols = dim.factors or (1, (dim,))
    if all(each in sizes for each in symbols):
        return size == number * math.prod(sizes[each] for each in symbols)
    return size % number == 0 and sizes.setdefault(dim, size) == size
