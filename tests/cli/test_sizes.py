"""`--show-values` and `--summary`."""

import json

import pytest

from tests.command import notebook

MODEL = """\
from torch import nn

class Net(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.hidden = nn.Linear(4, width)
        self.head = nn.Linear(width, 2)

    def forward(self, x):
        h = self.hidden(x).relu()
        return self.head(h)
"""
SCRIPT = """\
import torch
from model import Net

net = Net(16)
optimizer = torch.optim.Adam(net.parameters())
scores = net(torch.randn(32, 4))
"""


def as_json(torchlint, *arguments):
    result = torchlint(*arguments, form="json")
    assert result.status == 0, result.err
    return json.loads(result.out)


@pytest.fixture
def project(torchlint):
    torchlint.write("model.py", MODEL)
    torchlint.write("train.py", SCRIPT)
    return torchlint


def test_values_cover_the_files_that_a_script_reaches(project):
    facts = {"dtype": "float32", "device": "cpu"}
    assert as_json(project, "--show-values", "train.py") == [
        {"path": "model.py", "line": 10, "name": "h", "shape": [32, 16], **facts},
        {"path": "train.py", "line": 6, "name": "scores", "shape": [32, 2], **facts},
    ]


def test_values_of_a_model_file_come_from_its_scripts(project):
    shown = project("--show-values", "model.py", form="full").out
    assert "h = self.hidden(x).relu()  # h: (32, 16) float32 cpu" in shown


def test_sizes_take_the_names_of_the_user(torchlint):
    body = "B, T, C = x.shape\n    y = x.view(B * T, C)"
    torchlint.write("a.py", f"import torch\ndef fold(x: torch.Tensor):\n    {body}\n")
    assert as_json(torchlint, "--show-values")[0]["shape"] == ["B*T", "C"]


def test_summary_has_the_memory_of_a_step(project):
    [model] = as_json(project, "--summary", "--memory", "1MiB", "train.py")
    weights, sample = 4 * 114, 4 * (4 + 16)
    assert (model["name"], model["line"], model["parameters"]) == ("net", 4, 114)
    assert model["memory"] == {
        "parameters": weights,
        "gradients": weights,
        "optimizer": 2 * weights,
        "activations": 32 * sample,
    }
    assert model["largest_batch"] == (2**20 - 4 * weights) // sample


def test_a_model_that_no_script_calls_takes_an_input(torchlint):
    torchlint.write("model.py", MODEL)
    assert "name one with --model" in torchlint("--summary", form="full").out
    [idle] = as_json(torchlint, "--summary", "--model", "Net(3)")
    assert (idle["parameters"], idle["memory"]["activations"]) == (23, None)
    [called] = as_json(torchlint, "--summary", "--model", "Net(3)", "--input", "5,4")
    assert [each["output"] for each in called["layers"]] == [[5, 3], [5, 2]]


def test_a_size_that_is_not_known_is_not_guessed(project):
    project.write("train.py", SCRIPT.replace("16", "int(input())"))
    [model] = as_json(project, "--summary", "train.py")
    assert model["parameters"] is None and set(model["memory"].values()) == {None}
    assert "the size of a layer is not known" in project("--summary", "train.py", form="full").out


def test_a_notebook_names_its_cell(torchlint):
    torchlint.write("a.ipynb", notebook("import torch", "x = torch.ones(2, 3)"))
    [value] = as_json(torchlint, "--show-values")
    assert (value["cell"], value["line"], value["shape"]) == (2, 1, [2, 3])


@pytest.mark.parametrize("flag", ["--show-values", "--summary"])
def test_a_broken_file_is_named(torchlint, flag):
    torchlint.write("a.py", "def (")
    result = torchlint(flag, "a.py", form="full")
    assert result.status == 2 and "a.py was not read" in result.err


def install(torchlint, home):
    folder = f"{home}/lib/python3.11/site-packages"
    torchlint.write(f"{folder}/zoo/__init__.py", f"open('imported', 'w')\n{MODEL}")
    torchlint.write(f"{folder}/zoo-1.dist-info/METADATA", "Name: zoo\nRequires-Dist: torch\n")
    torchlint.write(f"{folder}/zoo-1.dist-info/RECORD", "zoo/__init__.py,,\n")


@pytest.mark.parametrize("way", [".venv", "VIRTUAL_ENV", "--python"])
def test_an_installed_package_is_read_and_never_imported(torchlint, way):
    home = way if way == ".venv" else "elsewhere"
    torchlint.monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    if way == "VIRTUAL_ENV":
        torchlint.monkeypatch.setenv(way, home)
    flags = [way, home] if way == "--python" else []
    install(torchlint, home)
    torchlint.write("train.py", SCRIPT.replace("from model", "from zoo").replace("32, 4", "32, 5"))
    assert as_json(torchlint, "--summary", *flags, "train.py")[0]["parameters"] == 114
    assert [each.split(":")[:2] for each in torchlint(*flags, "train.py").found] == [
        ["train.py", "6"]
    ]
    assert "site-packages" in torchlint("--show-settings", *flags, "train.py").out
    assert not (torchlint.folder / "imported").exists()


@pytest.mark.parametrize("call", ["Nte()", "Net(widht=3)", "Net"])
def test_a_call_that_builds_no_model_is_refused(torchlint, call):
    torchlint.write("model.py", f"{MODEL}other = Net()\n")
    result = torchlint("--summary", "--model", call, "model.py")
    assert result.status == 2 and f"`{call}` builds no module" in result.err


def test_a_missing_optimizer_is_named_as_the_reason(torchlint):
    torchlint.write("model.py", MODEL)
    result = torchlint("--summary", "--model", "Net()", "--input", "2,4", "model.py", form="json")
    (model,) = json.loads(result.out)
    assert [each.partition(":")[0] for each in model["unknown"]] == ["the optimizer"]


@pytest.mark.parametrize("name", ["model.py", "model.ipynb"])
def test_the_call_of_the_flag_is_no_line_of_the_file(torchlint, name):
    text = "import torch\n" + MODEL
    torchlint.write(name, notebook(text) if name.endswith("nb") else text)
    flags = ("--model", "Net(len(w := torch.ones(3)))", "--input", "5,4")
    assert [each["name"] for each in as_json(torchlint, "--show-values", *flags)] == ["h"]
    shown = torchlint("--show-values", *flags).out
    assert "# h: (5, 3)" in shown and "model =" not in shown
    [model] = as_json(torchlint, "--summary", *flags)
    assert (model["path"], model["line"], model.get("cell")) == (name, None, None)
    assert torchlint("--summary", *flags).out.startswith(f"--model in {name}: Net, 23 parameters")


def test_a_file_that_several_runs_reach_is_shown_once(project):
    shown = project("--show-values", "--model", "Net(3)", "--input", "5,4").out
    assert shown.splitlines().count("model.py") == 1
    assert "(5, 3) float32 cpu" in shown and "(32, 16) float32 cpu" in shown
