"""Fixes for devices and precision, where a line has several callers or its result is reused."""

import subprocess
import sys

import pytest

from tests.linting import FIXTURES, findings, fixed, printed

SET_UP = """\
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
loader = torch.utils.data.DataLoader([(torch.randn(4), 0)] * 8, batch_size=4)
"""
NO_FIX = {
    "TL501 result written to a buffer": """
a = torch.ones(4).to(device)
buf = torch.empty(4)
torch.add(a, a, out=buf)
print(buf)
""",
    "TL501 either side left behind": """
def dist(u, v):
    return (u - v).abs().sum().item()
a = torch.ones(4, device=device)
print(dist(a, torch.ones(4)), dist(torch.ones(4), a))
""",
    "TL503 input deleted": """
class N(nn.Module):
    def forward(self, x):
        y = x.relu()
        del x
        z = torch.ones(4)
        return y + z
print(N().to(device)(torch.ones(2, 4).to(device)))
""",
    "TL505 written through the array": """
w = torch.zeros(4).to(device)
w.numpy()[0] = 1
print(w)
""",
    "TL574 also a list": """
def pack(x, n):
    return nn.utils.rnn.pack_padded_sequence(x, n, batch_first=True)
pack(torch.ones(2, 4).to(device), torch.tensor([4, 2]).to(device))
pack(torch.ones(2, 4).to(device), [4, 2])
""",
    "TL740 also a list": """
def show(t):
    return np.asarray(t)
print(show(torch.ones(2).bfloat16()), show([1, 2]))
""",
    "TL740 also integers": """
def show(t):
    return t.numpy()
print(show(torch.ones(2).bfloat16()), np.arange(3)[show(torch.ones(2).long())])
""",
    "TL741 also integers": """
def hide(s, m):
    return s.masked_fill(m, -1e9)
s = torch.rand(2, 4)
print(hide(s.half(), s > .5), hide(s.long(), s > .5))
""",
    "TL745 also a text": """
def run(dev):
    with torch.autocast(dev):
        return torch.ones(2, 2) @ torch.ones(2, 2)
print(run("cpu"), run(torch.device("cpu")))
""",
    "TL746 also no mask": """
def att(x, mask=None):
    return F.scaled_dot_product_attention(x, x, x, attn_mask=mask)
x = torch.rand(1, 2, 3, 4)
print(att(x).sum(), att(x, torch.ones(3, 3).tril()).sum())
""",
    "TL746 also an additive mask": """
def att(x, mask):
    return F.scaled_dot_product_attention(x, x, x, attn_mask=mask)
x = torch.rand(1, 2, 3, 4)
att(x, nn.Transformer.generate_square_subsequent_mask(3))
att(x, torch.ones(3, 3).tril())
""",
    "TL746 upper triangle": """
x = torch.rand(1, 2, 3, 4)
print(F.scaled_dot_product_attention(x, x, x, attn_mask=torch.ones(3, 3).triu(1)).sum())
""",
}
REPAIRED = {
    "TL501 also a model on the CPU": """
def ev(model):
    for x, y in loader:
        print(model(x).sum().item())
ev(nn.Linear(4, 2))
ev(nn.Linear(4, 2).to(device))
""",
    "TL501 model moved back": """
model = nn.Linear(4, 2).to(device)
def predict(x):
    return model(x)
print(predict(torch.ones(2, 4)))
model.cpu()
print(predict(torch.ones(2, 4)))
""",
    "TL505 method of tensors": """
model = nn.Linear(4, 2).to(device)
for x, y in loader:
    x = x.to(device)
    print((np.exp(x) * 2).sum().item(), np.abs(x).numpy())
""",
    "TL505 passed on to torch": """
x = torch.rand(4).to(device)
print(torch.sum(np.log(x)))
""",
}


@pytest.mark.parametrize("name", NO_FIX)
def test_finding_has_no_fix(name, tmp_path):
    found = findings(tmp_path / "train.py", SET_UP + NO_FIX[name], [name[:5]])
    assert {each.fix for each in found} == {None}


@pytest.mark.parametrize("name", REPAIRED)
def test_fixed_program_runs_on_the_cpu(name, tmp_path):
    pytest.importorskip("torch")
    path, text = tmp_path / "train.py", SET_UP + REPAIRED[name]
    after = fixed(path, text, [name[:5]])
    assert not findings(path, after, ["TL50"])
    printed(after)


def test_fixed_programs_run_on_the_simulated_gpu(tmp_path):
    pytest.importorskip("torch")
    texts = [fixed(tmp_path / "a.py", SET_UP + text, ["TL50"]) for text in REPAIRED.values()]
    code = f"import record\nrecord.simulate()\nfor each in {texts!r}:\n    exec(each, {{}})"
    subprocess.run([sys.executable, "-c", code], cwd=FIXTURES.parent / "scripts/cuda", check=True)
