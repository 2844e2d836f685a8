"""A layer depends on its mode in the model just when it does in torch."""

from pathlib import Path

import pytest

from torchlint.domain.values import FALSE
from torchlint.engine.analysis import trace_of
from torchlint.libraries.pytorch.nn.mode import MODE_OPS, depends_on_mode
from torchlint.project.loader import Project
from torchlint.syntax import parsing, reading

torch = pytest.importorskip("torch")

LAYERS = (
    *("Dropout()", "Dropout(0)", "Dropout1d()", "AlphaDropout()", "RReLU()", "LayerNorm(4)"),
    *("BatchNorm1d(4)", "BatchNorm1d(4, track_running_stats=False)"),
    *("InstanceNorm1d(4)", "InstanceNorm1d(4, track_running_stats=True)"),
    *("GRU(4, 4, 2, dropout=0.5)", "GRU(4, 4, dropout=0.5)", "GRU(4, 4, 2)"),
    *("TransformerEncoderLayer(4, 2, 8)", "TransformerEncoderLayer(4, 2, 8, 0.0)"),
    "TransformerEncoder(torch.nn.TransformerEncoderLayer(4, 2, 8), 1)",
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layer", LAYERS)
def test_dependence_on_the_mode(layer):
    text = f"import torch\nlayer = torch.nn.{layer}.eval()\nx = torch.randn(8, 4, 4)\ny = layer(x)"
    trace = trace_of(parsing.parse(reading.from_bytes(Path("p.py"), text.encode())), Project())
    claimed = [each for each in trace.find(*MODE_OPS) if depends_on_mode(each)]
    assert all(each["training"] == FALSE for each in claimed)

    torch.manual_seed(0)
    exec(text, scope := {})
    in_training = scope["layer"].train()(scope["x"])
    assert bool(claimed) is not torch.allclose(scope["y"][0], in_training[0], atol=1e-5)
