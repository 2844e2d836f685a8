"""Sizes and objects that come from settings files and from command lines."""

import pytest

HEAD = "import torch\nfrom torch import nn\n"
USE = "nn.Linear(width, 2)(torch.ones(3, 4))\n"
FROM_YAML = f'{HEAD}import yaml\nwidth = yaml.safe_load(open("a.yaml"))["width"]\n{USE}'
RECORD = "from dataclasses import dataclass\n@dataclass\nclass Sizes:\n    width: int = 4\n"
HYDRA = f"""{HEAD}import hydra
@hydra.main(config_path=".", config_name="main")
def main(config):
    width = config.model.width
    {USE}main()
"""
BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
# The code that sets `width`, a file and its text for a width of 5, and the rest of a command line.
READERS = {
    "json": (
        'import json\nwidth = json.load(open("a.json"))["width"]',
        "a.json",
        '{"width": 5}',
        "",
    ),
    "toml": (
        'import toml\nwidth = toml.load("a.toml")["m"]["width"]',
        "a.toml",
        "[m]\nwidth = 5",
        "",
    ),
    "merged": (
        "from omegaconf import OmegaConf as O\n"
        'width = O.merge({"width": 4}, O.load("a.yaml"), O.from_cli()).width',
        *("a.yaml", "width: 4", "width=5"),
    ),
    "easydict": (
        'import easydict, yaml\nwidth = easydict.EasyDict(yaml.safe_load(open("a.yaml"))).m.width',
        *("a.yaml", "m: {width: 5}", ""),
    ),
    "argparse": (
        "import argparse, yaml\nparser = argparse.ArgumentParser()\n"
        'parser.add_argument("-c", "--config")\n'
        'parser.add_argument("--width", type=int, default=4)\n'
        "parser.set_defaults(**yaml.safe_load(open(parser.parse_known_args()[0].config)))\n"
        "width = parser.parse_args().width",
        *("a.yaml", "width: 5", "-c a.yaml"),
    ),
    "setattr": (
        "import argparse, yaml\noptions = argparse.Namespace(width=4)\n"
        'for key, value in yaml.safe_load(open("a.yaml")).items():\n'
        "    setattr(options, key, value)\n"
        "width = options.width",
        *("a.yaml", "".join(f"k{n}: 1\n" for n in range(40)) + "width: 5", ""),
    ),
    "tyro": (f"import tyro\n{RECORD}width = tyro.cli(Sizes).width", "a.txt", "", "--width 5"),
    "transformers": (
        f"from transformers import HfArgumentParser\n{RECORD}"
        'width = HfArgumentParser(Sizes).parse_json_file("a.json")[0].width',
        *("a.json", '{"width": 5}', ""),
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_a_wrong_width_is_found_and_a_right_one_is_not(name, torchlint):
    code, file, text, words = READERS[name]
    torchlint.write("main.py", f"{HEAD}{code}\n{USE}")
    for width, count in (("5", 1), ("4", 0)):
        torchlint.write(file, text.replace("5", width) if "k1" not in text else text[:-1] + width)
        torchlint.write("torchlint.toml", f'runs = ["python main.py {words.replace("5", width)}"]')
        assert torchlint().out.count("TL560") == count


def test_a_finding_names_the_setting_and_an_edit_rechecks_its_reader(torchlint):
    torchlint.write("main.py", FROM_YAML)
    torchlint.write("a.yaml", "depth: 1\nwidth: 5\n")
    assert "see `width` at a.yaml:2" in torchlint().out
    assert torchlint("a.yaml").found == ["main.py:5:21 TL560"]
    torchlint.write("a.yaml", "width: 4\n")
    assert torchlint().status == 0


def test_a_settings_file_that_nothing_reads_is_not_taken_for_python(torchlint):
    torchlint.write("other.yaml", "a: b: c")
    assert torchlint("--force-exclude", "other.yaml").status == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_reads_the_same(encoding, torchlint):
    torchlint.write("main.py", FROM_YAML)
    torchlint.write("a.yaml", "depth: 1\r\nwidth: 5\r\n".encode(encoding))
    assert "at a.yaml:2" in torchlint().out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("width: 5\n  broken: [", "not valid YAML"),
        (f"width: 5\n{BOMB}", "with its aliases"),
        ("width: 5\nloop: &a [*a]", "nests more than"),
        ("width: 5\ndeep: " + "[" * 500 + "]" * 500, "nests more than"),
        ("width: 5\n" + "# padding\n" * 100_000, "characters"),
    ],
    ids=["damaged", "aliases", "cycle", "deep", "oversized"],
)
def test_a_bad_file_is_named_and_its_values_are_unknown(text, cause, torchlint):
    torchlint.write("main.py", FROM_YAML)
    torchlint.write("a.yaml", text)
    for _ in ("analysed", "cached"):
        result = torchlint()
        assert (result.status, result.found) == (0, [])
        assert "a.yaml: its settings are taken for unknown" in result.err and cause in result.err


def test_no_tag_resolver_or_target_is_run(torchlint):
    torchlint.write("trap.py", "open('sprung', 'w')\ndef make(**given): open('sprung', 'w')\n")
    torchlint.write(
        "main.py", HYDRA.replace("width = ", "hydra.utils.instantiate(config); width = ")
    )
    torchlint.write(
        "main.yaml",
        "_target_: trap.make\ntag: !!python/object/apply:trap.make []\nmodel: {width: '${make:}'}",
    )
    assert torchlint().status == 0
    assert not (torchlint.folder / "sprung").exists()


def test_each_line_of_runs_is_a_run_of_its_own(torchlint):
    torchlint.write("main.py", HYDRA)
    torchlint.write("main.yaml", "defaults: [model: small]")
    torchlint.write("model/small.yaml", "width: 4")
    torchlint.write("model/large.yaml", "width: 6")
    assert torchlint().status == 0
    torchlint.write("torchlint.toml", 'runs = ["torchrun --nproc 2 main.py model=large"]')
    assert "`model.width` at large.yaml:1" in torchlint().out


def test_a_value_that_code_sets_makes_its_interpolations_unknown(torchlint):
    torchlint.write("main.py", HYDRA.replace("    width = ", "    config.size = 4\n    width = "))
    torchlint.write("main.yaml", "size: 5\nmodel: {width: '${size}'}")
    assert torchlint().status == 0


def test_lightning_cli_builds_and_fits_what_its_file_names(torchlint):
    torchlint.write("main.py", "from lightning.pytorch.cli import LightningCLI\nLightningCLI()\n")
    torchlint.write(
        "task.py",
        f"{HEAD}import lightning\nclass Task(lightning.LightningModule):\n"
        "    def __init__(self, width):\n        super().__init__()\n"
        "        self.net = nn.Linear(width, 2)\n"
        "    def training_step(self, batch):\n"
        "        return self.net(torch.ones(3, 4, device=self.device)).sum()\n",
    )
    torchlint.write("a.yaml", "model: {class_path: task.Task, init_args: {width: 5}}")
    torchlint.write("torchlint.toml", 'runs = ["main.py fit --config a.yaml"]')
    assert torchlint().found == ["task.py:9:25 TL560"]
