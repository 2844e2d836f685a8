"""Parameters, shapes and activations of whole models, against the same models on real torch."""

import pytest

from torchlint.engine.inspection import inspect
from torchlint.engine.settings import Settings
from torchlint.syntax.reading import from_text

torch = pytest.importorskip("torch")

HEAD = """
import torch
import torch.nn.functional as F
from torch import nn

class First(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)[0]

class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.parts = nn.ModuleDict(dict(norm=nn.LayerNorm(width), qkv=nn.Linear(width, 3 * width)))

    def forward(self, x):
        B, T, C = x.shape
        parts = self.parts.qkv(self.parts.norm(x)).split(C, dim=2)
        q, k, v = (each.view(B, T, self.heads, -1).transpose(1, 2) for each in parts)
        return x + F.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(B, T, C)
"""
IMAGES, SEQUENCES = "torch.randn(4, 3, 16, 16)", "torch.randn(4, 10, 32)"
MODELS = {
    "nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Dropout(), nn.Linear(64, 8))": SEQUENCES,
    "nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))": IMAGES,
    "nn.Sequential(nn.Unfold(4, stride=4), nn.Linear(16, 4), nn.Tanh())": IMAGES,
    "nn.Sequential(nn.utils.weight_norm(nn.Conv1d(10, 6, 3)), nn.Sigmoid())": SEQUENCES,
    "nn.Sequential(nn.Embedding(50, 32), Block(32, 4))": "torch.randint(50, (4, 10))",
    "nn.Sequential(*(Block(32, 4) for _ in range(24)))": SEQUENCES,
    "nn.Sequential(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True))": SEQUENCES,
    "First(nn.GRU(32, 16, 2, bidirectional=True, batch_first=True))": SEQUENCES,
}
# On a CPU an LSTM keeps a workspace whose size is the kernel's secret.
COUNTED = {**MODELS, "First(nn.LSTM(32, 16, 2, proj_size=4))": SEQUENCES}


def both(model, path):
    text = f"{HEAD}model = {model}\nx = {COUNTED[model]}\n"
    names = {}
    exec(compile(text, "main.py", "exec"), names)
    found = inspect(from_text(path / "main.py", f"{text}y = model(x)\n"), Settings())
    return names["model"], names["x"], found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", COUNTED)
def test_parameters_and_output_are_exact(model, tmp_path):
    real, x, found = both(model, tmp_path)
    [sized] = found.models
    counts = {n: sum(p.numel() for p in m.parameters()) for n, m in real.named_modules()}
    assert sized.parameters == counts.pop("")
    assert {each.name: each.parameters for each in sized.layers} == counts
    assert [each.shape for each in found.values if each.name == "y"] == [tuple(real(x).shape)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", MODELS)
def test_activations_are_within_a_tenth_of_what_autograd_saves(model, tmp_path):
    real, x, found = both(model, tmp_path)
    saved = {}

    def keep(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        real(x)
    state = {each.untyped_storage().data_ptr() for each in (*real.parameters(), *real.buffers())}
    expected = sum(each.nbytes() for address, each in saved.items() if address not in state)
    assert found.models[0].memory["activations"] == pytest.approx(expected, rel=0.1)
