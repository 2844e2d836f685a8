"""What the model says autograd saves, and the shapes of distributions, against real torch."""

import pytest

from tests.linting import findings, printed
from torchlint.libraries.pytorch import distributions, saved

torch = pytest.importorskip("torch")

SET_UP = """
import torch
import torch.nn.functional as F
leaf = torch.rand(4, 4, requires_grad=True)
x = (leaf + torch.eye(4) * 4).reshape({shape}) * 0.15
other = torch.rand({other}, requires_grad=True) * 0.9
"""
SQUARE, IMAGE, VOLUME = "4, 4", "1, 4, 2, 2", "1, 2, 2, 2, 2"
# The call, and the shapes of its operands, where `F.name(x)` or `torch.name(x)` will not do.
CALLS = {
    "pow": ("x.pow(3)", SQUARE, SQUARE),
    "clamp": ("x.clamp(0.1, 0.5)", SQUARE, SQUARE),
    "vector_norm": ("torch.linalg.vector_norm(x)", SQUARE, SQUARE),
    "prelu": ("F.prelu(x, other)", SQUARE, "4"),
    "batch_norm": ("F.batch_norm(x, None, None, other, training=True)", SQUARE, "4"),
    "layer_norm": ("F.layer_norm(x, (4,), other)", SQUARE, "4"),
    "group_norm": ("F.group_norm(x, 2, other, other * 2)", SQUARE, "4"),
    "mv": ("torch.mv(x, other)", SQUARE, "4"),
    "dot": ("torch.dot(x, other)", "16", "16"),
    "bmm": ("torch.bmm(x, other)", "1, 4, 4", "1, 4, 4"),
    "linear": ("F.linear(x, other)", SQUARE, SQUARE),
}
CALLS |= {
    name: (f"torch.{name}(x, 1)", SQUARE, SQUARE)
    for name in ("softmax", "log_softmax", "logsumexp", "amax", "amin")
}
CALLS |= {
    name: (f"torch.{name}(x, other)", SQUARE, SQUARE) for name in ("mul", "div", "mm", "matmul")
}
CALLS |= {name: (f"F.{name}(x, other)", SQUARE, SQUARE) for name in saved.LOSSES}
for rank, shape in enumerate(("1, 4, 4", IMAGE, VOLUME), 1):
    kernel = ("2, 2" if rank == 3 else SQUARE) + ", 1" * rank
    for name in (f"conv{rank}d", f"conv_transpose{rank}d"):
        CALLS[name] = (f"F.{name}(x, other)", shape, kernel)
    for name in (f"max_pool{rank}d", f"avg_pool{rank}d"):
        CALLS[name] = (f"F.{name}(x, 2)", shape, SQUARE)

LISTED = saved.SAVES_RESULT | saved.SAVES_INPUT | saved.LOSSES | saved.CONVOLUTIONS | saved.PRODUCTS


def program(name, changed):
    package = "torch" if hasattr(torch.Tensor, name) else "F"
    call, shape, other = CALLS.get(name, (f"{package}.{name}(x)", SQUARE, SQUARE))
    body = f"result = {call}\n{changed}.mul_(1)\nresult.sum().backward()\n"
    return SET_UP.format(shape=shape, other=other) + body


def is_refused(text):
    try:
        printed(text)
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return True
    return False


@pytest.mark.parametrize("name", sorted(LISTED | {"div"}))
def test_a_listed_operation_is_reported_and_only_where_torch_raises(name, tmp_path):
    programs = [program(name, changed) for changed in ("x", "other", "result")]
    reported = [each for each in programs if findings(tmp_path / "saved.py", each, ["TL221"])]
    assert reported
    assert all(map(is_refused, reported))


@pytest.mark.parametrize(
    "step",
    ["x *= other", "x.pow_(2)", "x.clamp_(0, 1)", "x.log_()", "F.relu6(x, inplace=True)"]
    + [
        f"F.{name}(x, inplace=True)"
        for name in ("relu", "silu", *sorted(saved.SAVES_RESULT_IN_PLACE))
    ],
    ids=str,
)
def test_what_an_in_place_operation_saves(step, tmp_path):
    text = SET_UP.format(shape=SQUARE, other=SQUARE) + f"{step}\nx += 1\nx.sum().backward()\n"
    assert bool(findings(tmp_path / "saved.py", text, ["TL221"])) is is_refused(text)


def constructors():
    for name, (_, form) in distributions.ELEMENTWISE.items():
        is_pair = "," in form and "=" not in form
        yield f"{name}(p, p[0] + 1)" if is_pair else f"{name}(p)"
    yield "Categorical(logits=p)"


@pytest.mark.parametrize("constructor", list(constructors()))
@pytest.mark.parametrize(
    "use", ["sample()", "sample((5,))", "rsample()", "entropy()", "log_prob(d.sample())"]
)
def test_a_distribution_has_the_shape_and_graph_of_the_real_one(constructor, use, tmp_path):
    text = (
        "import torch\np = torch.rand(2, 3, requires_grad=True)\n"
        f"d = torch.distributions.{constructor}\nout = d.{use}\n"
    )
    real = {}
    try:
        exec(text, real)
    except NotImplementedError:
        pytest.skip("it has no reparameterised sample")
    (found,) = findings(tmp_path / "d.py", text + "out.backward()\n", ["TL210", "TL231"])
    out = real["out"]
    assert (f"shape {tuple(out.shape)}" if out.requires_grad else "no graph") in found.message
