"""A bug is one finding, on the line to change, whichever files are checked."""

import json

import pytest

HELPER = 'def is_gpu(device):\n    return device == "cuda"\n'
SCRIPT = 'import torch\nfrom parts.helper import is_gpu\n\nprint(is_gpu(torch.device("cuda")))\n'
THERE, AT_CALL = ["parts/helper.py:2:12 TL117"], ["train.py:4:7 TL117"]
LAYER = "import torch\nlayer = torch.nn.Linear(4, 2)\n"


@pytest.fixture
def project(torchlint):
    torchlint.write("parts/helper.py", HELPER)
    torchlint.write("train.py", SCRIPT)
    return torchlint


def test_it_comes_once_with_its_callers_and_its_fix(project):
    project.write("score.py", SCRIPT)
    (found,) = json.loads(project(form="json").out)
    assert (found["path"], found["line"], found["fix"]["safe"]) == ("parts/helper.py", 2, False)
    assert sorted(each["path"] for each in found["related"]) == ["score.py", "train.py"]
    assert project("--fix", "--unsafe-fixes").status == 0
    assert 'device.type == "cuda"' in project.read("parts/helper.py")


def test_either_file_alone_shows_it(project):
    assert project("parts/helper.py").found == THERE
    assert project("train.py").found == AT_CALL


def test_flake8_agrees(project):
    for paths, expected in ((["."], THERE), (["parts"], THERE), (["train.py"], AT_CALL)):
        result = project.spawn("-m", "flake8", "--isolated", "--select", "TL", *paths)
        assert [each.removeprefix("./") for each in result.found] == expected


def test_unsaved_text_stands_in_for_the_file(project):
    options = ("--stdin-filename", "parts/helper.py")
    assert project(*options, stdin=f"\n{HELPER}").found == ["parts/helper.py:3:12 TL117"]
    assert project(*options, stdin=HELPER.replace("device ==", "device.type ==")).status == 0


@pytest.mark.parametrize("file", ["parts/helper.py", "train.py"])
def test_noqa_works_at_the_line_and_at_the_call(file, project):
    project.write(file, project.read(file).rstrip() + "  # noqa: TL117\n")
    for paths in ((), ("train.py",), ("parts",)):
        assert project("--extend-select", "TL004", *paths).status == 0


@pytest.mark.parametrize("recorded", ["parts", "train.py"])
def test_a_baseline_entry_works_at_the_line_and_at_the_call(recorded, project):
    project("--write-baseline", recorded)
    assert [project(*paths).status for paths in ((), ("train.py",), ("parts",))] == [0, 0, 0]


def test_the_cache_follows_the_scripts(project):
    assert project("parts").found == THERE
    project.write("train.py", SCRIPT.replace('torch.device("cuda")', '"cuda"'))
    assert project("parts").status == 0
    project.write("new.py", SCRIPT)
    assert project("parts").found == THERE


def test_a_script_past_the_budget_keeps_the_finding_at_its_call(project):
    for name in "abcd":
        project.write(f"{name}.py", "import parts.helper\n")
    assert project().found == AT_CALL


def test_a_registry_is_filled_by_files_that_are_only_imported(torchlint):
    torchlint.write("models/__init__.py", "from . import small\nfrom .registry import MODELS\n")
    torchlint.write(
        "models/registry.py",
        "MODELS = {}\ndef register(f):\n    MODELS[f.__name__] = f\n    return f\n",
    )
    torchlint.write(
        "models/small.py",
        "import torch\nfrom .registry import register\n"
        "@register\ndef tiny():\n    return torch.nn.Linear(4, 2)\n",
    )
    torchlint.write("main.py", 'import models, torch\nmodels.MODELS["tiny"]()(torch.ones(5))\n')
    assert torchlint().found == ["main.py:2:25 TL560"]


def test_a_checkpoint_is_matched_with_the_script_that_writes_it(torchlint):
    torchlint.write("load.py", f'{LAYER}layer.load_state_dict(torch.load("last.pt"))\n')
    saving = f'{LAYER}torch.save(torch.nn.DataParallel(layer).state_dict(), "last.pt")\n'
    torchlint.write("save.py", saving)
    assert torchlint("load.py").found == ["load.py:3:1 TL609"]
    torchlint.write("save.py", saving.replace("last", "other"))
    assert torchlint("load.py").status == 0


def test_a_wrong_line_for_runs_is_named(torchlint):
    torchlint.write("a.py", "")
    torchlint.write("torchlint.toml", 'runs = ["python absent.py"]')
    result = torchlint()
    assert result.status == 2 and "python absent.py" in result.err


def test_the_summary_says_what_was_seen_and_why_not_more(torchlint):
    torchlint.write("a.py", f"{LAYER}import other\nlayer(torch.ones(4))\nlayer(other.load())\n")
    assert "Input sizes were known at 1 of 2 layer calls (50%)" in torchlint().err
    for _ in ("analysed", "cached"):
        said = torchlint("--show-unknowns").err
        assert "a.py:5: what `other.load` returns is not known (1 layer call)" in said


def test_a_budget_that_ran_out_is_named(torchlint):
    calls = "".join(f"def f{n}():\n    return f{n + 1}()\n" for n in range(50))
    torchlint.write("a.py", f"{calls}f0()\n")
    assert "The budget for nested calls ran out in 1 file" in torchlint().err


@pytest.mark.parametrize("depth", [3, 4, 48])
def test_a_stack_of_blocks_hides_no_wrong_head(depth, torchlint):
    block = "class Block(nn.Linear):\n    def forward(self, x):\n        return x + x.relu()\n"
    stack = f"stack = nn.Sequential(*[Block(4, 4) for _ in range({depth})])\n"
    use = "nn.Linear(5, 2)(stack(torch.ones(3, 4)))\n"
    torchlint.write("a.py", f"import torch\nfrom torch import nn\n{block}{stack}{use}")
    assert torchlint().found == ["a.py:7:17 TL560"]


def test_a_script_of_another_framework_is_run_once_an_import_brings_torch(torchlint):
    torchlint.write("helper.py", "def is_gpu(device):\n    return False\n")
    torchlint.write(
        "main.py", 'import jax\nimport helper\n\nprint(helper.torch.device("cuda") == "cuda")\n'
    )
    assert torchlint("main.py").found == []
    torchlint.write("helper.py", "import torch\n")
    assert torchlint("main.py").found == ["main.py:4:7 TL117"]


@pytest.mark.parametrize(
    ("setter", "made", "code"),
    [
        ("dtype(torch.float64)", "torch.ones(2, 2).double()", "TL543"),
        ("device('cuda')", "torch.ones(2, 2).cuda()", "TL501"),
    ],
)
def test_a_script_sets_the_defaults_for_what_it_imports(torchlint, setter, made, code):
    torchlint.write("parts.py", f"import torch\ndef f():\n    return torch.ones(2, 2) @ {made}\n")
    torchlint.write("train.py", "import torch, parts\n")
    assert [each[-5:] for each in torchlint("parts.py").found] == [code]
    torchlint.write("train.py", f"import torch, parts\ntorch.set_default_{setter}\nparts.f()\n")
    assert not torchlint("parts.py").found


def net(width):
    return f"import torch\nnet = torch.nn.Linear({width}, 2)\n"


USE = "import torch\nfrom model import net\nnet(torch.zeros(4, 8))\n"


@pytest.mark.parametrize(
    ("change", "taken"),
    [
        ("sys.path.insert(0, 'a')", "a"),
        ("sys.path.insert(0, 'a'); sys.path.insert(0, 'b')", "b"),
        ("sys.path.append('a')", "."),
        ("import model; sys.path.insert(0, 'a')", None),
        ("import set_paths", "b"),
    ],
)
def test_an_import_takes_the_file_that_python_does(torchlint, change, taken):
    folders = (".", "a", "b")
    torchlint.write("set_paths.py", "import sys\nsys.path.insert(0, 'b')\n")
    use = USE if taken else "import torch\nmodel.net(torch.zeros(4, 8))\n"
    torchlint.write("train.py", f"import sys\n{change}\n{use}")
    for wrong in folders:
        for each in folders:
            torchlint.write(f"{each}/model.py", net(9 if each == wrong else 8))
        assert bool(torchlint("train.py").found) == (wrong == (taken or "."))


@pytest.mark.parametrize(
    "change", ["sys.path.append('../lib')", "sys.path.extend(['../lib'])", "addsitedir('../lib')"]
)
def test_a_folder_on_the_path_is_followed(torchlint, change):
    torchlint.write("lib/model.py", net(9))
    torchlint.write("run/train.py", f"import sys\nfrom site import addsitedir\n{change}\n{USE}")
    assert torchlint("run").found == ["run/train.py:6:5 TL560"]


READS_OPTION = """\
import argparse, torch, yaml
parser = argparse.ArgumentParser()
parser.add_argument("--config", default="good.yaml")
width = yaml.safe_load(open(parser.parse_args().config))["width"]
torch.nn.Linear(width, 2)(torch.zeros(4, 8))
"""
COMPOSES = """\
import hydra, torch
@hydra.main(config_path="conf", config_name="main")
def main(settings):
    torch.nn.Linear(settings.model.width, 2)(torch.zeros(4, 8))
main()
"""


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train.py --config bad.yaml", None),
        ("train.py --conf=bad.yaml", None),
        ("train.py --confg bad.yaml", "no one option in sight is called `--confg`"),
        ("train.py --config gone.yaml", "there is no file `gone.yaml`"),
        ("compose.py model=bad", None),
        ("compose.py model=gone", "there is no file `model/gone.yaml`"),
        ("compose.py -m model=good,bad", "a sweep is several runs"),
    ],
)
def test_a_run_is_followed_or_says_why_not(torchlint, line, cause):
    torchlint.write("train.py", READS_OPTION)
    torchlint.write("compose.py", COMPOSES)
    torchlint.write("conf/main.yaml", "defaults:\n  - model: good\n")
    for folder in (".", "conf/model"):
        torchlint.write(f"{folder}/good.yaml", "width: 8\n")
        torchlint.write(f"{folder}/bad.yaml", "width: 7\n")
    torchlint.write("torchlint.toml", f'runs = ["{line}"]\n')
    for result in (torchlint(), torchlint()):  # the second comes from the cache
        assert len(result.found) == (cause is None)
        assert cause in result.err if cause else "not followed" not in result.err
