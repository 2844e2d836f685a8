"""Each program is correct by one fact. With that fact taken away, the rule speaks."""

import pytest

from tests.linting import FIXTURES, findings
from torchlint.project.toml import parse_toml

PAIRS = parse_toml((FIXTURES / "pairs.toml").read_text())
WINDOWS = """\
from torch import nn


class Windows(nn.Module):
    def __init__(self, side, strip):
        super().__init__()
        self.side, self.strip = side, strip

    def forward(self, x):
        side, strip = self.side, self.strip
        x = x.view(len(x), side // strip, side // side, strip, side, -1).sin()
        return x.permute(0, 1, 3, 2, 4, 5).contiguous().view(len(x), side, side, -1)
"""
OLD_OPTION = 'import transformers\ntransformers.TrainingArguments("a", evaluation_strategy="no")\n'


def codes_in(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return [each.code for each in findings(folder / "main.py")]


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_a_fact_in_the_program(pair, tmp_path):
    broken = {k: v.replace(pair["fact"], pair["without"]) for k, v in pair["files"].items()}
    assert codes_in(tmp_path / "correct", pair["files"]) == []
    assert codes_in(tmp_path / "broken", broken) == [pair["code"]]


def test_a_package_that_the_project_keeps_may_be_of_any_age(tmp_path):
    path = tmp_path / "main.py"
    assert [each.code for each in findings(path, OLD_OPTION)] == ["TL807"]
    kept = tmp_path / "other" / "transformers" / "src" / "transformers"
    kept.mkdir(parents=True)
    (kept / "__init__.py").touch()
    assert not findings(tmp_path / "other" / "main.py", OLD_OPTION)
    assert not findings(kept.parents[1] / "src" / "main.py", OLD_OPTION)


@pytest.mark.parametrize(
    ("keyword", "codes"), [("config=cfg.net", []), ("cfg.net, x=1", ["TL821"])]
)
def test_the_settings_of_instantiate_may_be_passed_by_name(keyword, codes, tmp_path):
    (tmp_path / "net.yaml").write_text("net:\n  _target_: parts.make\n  width: 4\n")
    (tmp_path / "parts.py").write_text("def make(width):\n    return width\n")
    program = (
        "import hydra, torch\nfrom omegaconf import OmegaConf\n"
        f"cfg = OmegaConf.load('net.yaml')\nhydra.utils.instantiate({keyword})\n"
    )
    assert [each.code for each in findings(tmp_path / "main.py", program)] == codes


def test_a_size_divided_by_itself_is_one(tmp_path):
    assert not findings(tmp_path / "main.py", WINDOWS)


@pytest.mark.parametrize(("declaration", "codes"), [("global SCALE", []), ("pass", ["TL402"])])
def test_a_caller_may_have_set_a_global_of_an_imported_file(declaration, codes, tmp_path):
    (tmp_path / "state.py").write_text(
        f"SCALE = [1]\ndef start(x):\n    {declaration}\n    SCALE = x\n"
        "def scale():\n    return SCALE\n"
    )
    program = "import torch, state\ndef run():\n    return torch.relu(state.scale())\n"
    assert [each.code for each in findings(tmp_path / "main.py", program)] == codes
