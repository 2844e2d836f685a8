"""A fix is safe where it is proven, unsafe where a caller has a say, and absent where it harms."""

from textwrap import dedent

import pytest

from tests.linting import FIXTURES, findings

SETUP = "import torch\nimport torch.nn.functional as F\nx = torch.rand(2, 3)\n"
SAFE = {
    "TL101": """
        class Samples(torch.utils.data.Dataset):
            def __init__(self, rows):
                self.rows = rows
            def __getitem__(self, index):
                return torch.FloatTensor(self.rows[index])
        Samples(x.double())[0]
        """,
    "TL107": "def f(a):\n    p = torch.softmax(a, 1)\n    return p.data.max(1)[1]\nf(x)",
    "TL110": "def f(a, b):\n    loss = F.mse_loss(a, b)\n    return loss.data[0]\nf(x, x)",
    "TL112": "def f(a):\n    total = 0\n    total += a.sum().item()\n    return total.item()\nf(x)",
    "TL119": "def f(a, mask):\n    return a.masked_fill(mask, 0)\nf(x, x.byte())",
    "TL120": "def f(a, b):\n    return torch.relu(a)[b.byte()]\nf(x, x)",
    "TL130": "def f(a):\n    F.relu(a).sum().backward(retain_variables=True)\nf(x)",
    "TL133": "def f(a):\n    with torch.cuda.amp.autocast():\n        return a @ a",
    "TL138": "def f(rate):\n    return torch.zeros(2).add_(-rate, torch.ones(2))",
    "TL139": "def f():\n    from torch.autograd import Variable",
    "TL544": "def f(a, b):\n    return (torch.argmax(a, 1) == b).mean()\nf(x, torch.arange(2))",
    "TL565": "def f(width):\n    return torch.nn.Linear(width / 2, 1)\nf(4)",
    "TL905": "def f(a):\n    return torch.zeros(2).to(a.device)\nf(x.cuda())",
}
UNSAFE = {
    "TL101": "def f(n):\n    return torch.FloatTensor(n / 2)\nf(4)",
    "TL107": "def f(a):\n    return torch.tanh(a).data\nf(x)",
    "TL120": """
        def f(is_mask):
            index = torch.arange(2)
            if is_mask:
                index = index.byte()
            return x[index]
        f(True)
        """,
    "TL130": "def f(loss):\n    loss.backward(retain_variables=True)",
    "TL137": "def f(p):\n    return p.multinomial()",
    "TL139": "def f(h=None):\n    return torch.autograd.Variable(h)",
}
WITHHELD = [
    ("TL114", "total = x.sum\ntorch.save({'total': total}, 'x.pt')\ntotal()"),
    ("TL116", "def f():\n    x.unsqueeze(0)\n    return x\nf()"),
    ("TL116", "def f(rows):\n    for row in rows:\n        row.to(torch.float64)\nf([x])"),
    ("TL116", "x.unsqueeze(0)\ntorch.mm(x, x.t())"),
    ("TL116", "x.T.clamp(0, 1)"),
    ("TL141", "# torch-version: 2.4\ntorch.load('model.pt').eval()"),
    ("TL143", "import torchvision\ntorchvision.models.get_model(name, pretrained=True)"),
    ("TL301", "float = torch.float\nbest = 'inf'\nprint(x.sum().item() < best)"),
    ("TL527", "def flat(a):\n    return a.t().view(-1)\nflat(x).zero_()"),
    ("TL527", "torch.nn.init.zeros_(x.t().view(-1))"),
    ("TL545", "for row in [x.long()]:\n    row /= 2"),
    ("TL570", "# torch-version: 1.6\nF.cross_entropy(torch.rand(2, 3, 5), x.long())"),
]


def fixes(folder, code, text):
    return [each.fix for each in findings(folder / "lib.py", SETUP + dedent(text), [code])]


@pytest.mark.parametrize("code", SAFE)
def test_proven_fix_is_safe(code, tmp_path):
    assert [each and each.safe for each in fixes(tmp_path, code, SAFE[code])] == [True]


@pytest.mark.parametrize("code", UNSAFE)
def test_fix_that_rests_on_a_caller_is_unsafe(code, tmp_path):
    assert [each and each.safe for each in fixes(tmp_path, code, UNSAFE[code])] == [False]


@pytest.mark.parametrize(("code", "text"), WITHHELD)
def test_harmful_fix_is_withheld(code, text, tmp_path):
    assert fixes(tmp_path, code, text) == [None]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("TL107", "# torch-version: 0.3\nprint((x * 2).data)"),
        ("TL110", "# torch-version: 0.4\nprint(x.sum()[0])"),
        ("TL135", "from __future__ import annotations\ndef f(model: torch.Module): ..."),
        ("TL542", "# torch-version: 1.1\nprint(1.0 - (x > 0))"),
        ("TL909", "y = x.to('cuda' if torch.cuda.is_available() else 'cpu')\nx.cuda()"),
    ],
)
def test_what_needs_no_repair_is_not_reported(code, text, tmp_path):
    assert fixes(tmp_path, code, text) == []


@pytest.mark.parametrize(
    "case",
    [
        "data-attribute-read",
        "from-numpy-scalar-label",
        "item-on-python-float",
        "legacy-constructor-double-tensor",
        "loss-data-index",
        "retain-variables",
    ],
)
def test_founding_case_has_a_safe_fix(case):
    found = findings(
        FIXTURES / "cases/founding" / case / "bug/main.py", codes=["TL10", "TL11", "TL13"]
    )
    assert any(each.fix and each.fix.safe and each.code != "TL104" for each in found)
