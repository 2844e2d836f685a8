"""What the rules say of compiled code, against real Dynamo."""

import textwrap

import pytest

from tests.linting import findings

torch = pytest.importorskip("torch")

PROGRAM = """\
import torch


class Net(torch.nn.Module):
    def forward(self, x):
{}
        return x


{}
"""
USES = {
    "fullgraph": 'torch.compile(Net(), fullgraph=True, backend="eager")(torch.rand(4))',
    "export": "torch.export.export(Net(), (torch.rand(4),))",
}
BODIES = [
    "if x.sum() > 0:\n    x = x + 1",
    "if x.sum().item() > 0:\n    x = x + 1",
    "if not torch.isfinite(x).all():\n    x = x + 1",
    "while x.max() > 2:\n    x = x / 2",
    "print('step')",
    "if x.shape[0] > 1 and x.dim() == 1:\n    x = x + 1",
    "if x is not None and self.training:\n    x = x + 1",
    "x = x[x > 0.5]",
    "x = x + x.nonzero().sum()",
    "x = x * x.sum().item()",
    "x = torch.where(x.sum() > 0, x, -x)",
]


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch._dynamo.reset()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("body", BODIES)
def test_what_is_reported_is_what_dynamo_refuses(body, use, tmp_path):
    program = PROGRAM.format(textwrap.indent(body, " " * 8), USES[use])
    is_reported = bool(findings(tmp_path / "main.py", program, ["TL730"]))
    try:
        exec(program, {"__name__": "traced"})
    except RuntimeError:
        assert is_reported
    else:
        assert not is_reported


@pytest.mark.parametrize(
    "start", ["self.calls = 0", 'self.register_buffer("calls", torch.zeros(()))']
)
def test_only_an_integer_attribute_recompiles(start, tmp_path):
    program = f"""\
import torch


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        {start}

    def forward(self, x):
        self.calls += 1
        return x * self.calls


gate = torch.compile(Gate(), backend=count)
for step in range(12):
    gate(torch.rand(4))
"""
    graphs = []
    exec(program, {"__name__": "traced", "count": lambda graph, _: graphs.append(0) or graph})
    assert len(graphs) in (1, 8)
    assert bool(findings(tmp_path / "main.py", program, ["TL731"])) is (len(graphs) == 8)
