"""Settings are read, interpolated and composed as the real libraries do it."""

import json
from random import Random

import pytest
import yaml

from torchlint.project.loader import Project
from torchlint.project.settings.hydra import compose
from torchlint.project.settings.interpolation import resolved
from torchlint.project.settings.parsing import JSON, OMEGACONF, YAML, parse_settings
from torchlint.project.settings.tree import UNKNOWN

hydra = pytest.importorskip("hydra")
OmegaConf = pytest.importorskip("omegaconf").OmegaConf

SCALARS = """
    1e-5 1.0e-5 1.0e5 1e+3 .5 1_000 0x10 010 None null ~ true yes Off (0.9,0.99) [1,2e3] '7' -3
    .inf 1:30
""".split()
MERGES = "base: &base {a: 1, b: 2}\nmore: &more {b: 3}\nboth: {<<: [*more, *base], a: 4}\n"
INTERPOLATED = """
data: {size: 8, names: [x, y]}
model:
  width: ${data.size}
  twin: ${.width}
  last: ${..data.names[1]}
  label: run-${model.twin}-${data.names.0}
  copy: ${data}
  through: ${model.copy.size}
"""


def plain(setting):
    if isinstance(setting.value, dict):
        return {key: plain(each) for key, each in setting.value.items()}
    return list(map(plain, setting.value)) if isinstance(setting.value, list) else setting.value


def read(tmp_path, text, dialect):
    return parse_settings(tmp_path / "a.yaml", text, dialect)


@pytest.mark.parametrize("text", [*(f"a: {each}" for each in SCALARS), MERGES])
def test_yaml_is_read_as_each_loader_reads_it(text, tmp_path):
    assert repr(plain(read(tmp_path, text, YAML))) == repr(yaml.safe_load(text))
    real = OmegaConf.to_container(OmegaConf.create(text))
    assert repr(plain(read(tmp_path, text, OMEGACONF))) == repr(real)


def test_interpolation(tmp_path):
    real = OmegaConf.to_container(OmegaConf.create(INTERPOLATED), resolve=True)
    assert plain(resolved(read(tmp_path, INTERPOLATED, OMEGACONF))) == real


@pytest.mark.parametrize(
    "text", ["${oc.env:HOME}", "${absent}", "${a}", "???", "x${a}", "!!set {}"]
)
def test_what_only_a_run_can_give_is_unknown(text, tmp_path):
    assert plain(resolved(read(tmp_path, f"a: {text}", OMEGACONF))) == {"a": UNKNOWN}


def test_a_key_in_json_knows_its_line(tmp_path):
    text = json.dumps({"a": {"size": 1}, "b": {"size": 2}}, indent=1)
    tree = read(tmp_path, text, JSON)
    assert [tree.entries[each].entries["size"].node.line for each in "ab"] == [3, 6]


def with_defaults(random, entries, body, header=""):
    if random.random() < 0.7:
        own = [each for each in entries if "override" not in str(each)]
        entries.insert(random.randint(0, len(own)), "_self_")
    return header + yaml.safe_dump({"defaults": entries} | body)


def random_project(random):
    """The files, and the overrides of a command line."""

    def values():
        return {key: random.randint(1, 99) for key in random.sample("abcd", 2)}

    files = {"shared/plain.yaml": yaml.safe_dump(values())}
    for option in ("x", "y"):
        header = random.choice(
            [
                "",
                "# @package _global_\n",
                "\n# @package other.deep\n",
                "# a note\n# @package late\n",
            ]
        )
        files[f"data/{option}.yaml"] = header + yaml.safe_dump(values())
        files[f"model/net/{option}.yaml"] = yaml.safe_dump(values())
        brought = random.sample(["base", "/shared/plain", {"net@part": "y"}], random.randint(0, 2))
        files[f"model/{option}.yaml"] = with_defaults(random, [*brought, {"net": "x"}], values())
    files["model/base.yaml"] = yaml.safe_dump(values())
    choices = random.sample(
        [{"override /data": "y"}, {"override /model": "y"}], random.randint(0, 2)
    )
    trial = with_defaults(random, choices, {"model": values()}, "# @package _global_\n")
    groups = [{"data": "x"}, {"model": "x"}, {"optional local": "mine"}, {"data@held_out": "y"}]
    entries = [*random.sample(groups, 4), {"trial": random.choice([None, "big"])}]
    files |= {
        "trial/big.yaml": trial,
        "main.yaml": with_defaults(random, entries, {"model": values()}),
    }
    words = ["data=y", "model=y", "model/net=y", "trial=big", "++model.a=1e-3", "+new.key=[1,2]"]
    return files, random.sample(words, random.randint(0, 3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(60))
def test_composition_is_hydras(seed, tmp_path):
    files, overrides = random_project(Random(seed))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    with hydra.initialize_config_dir(str(tmp_path), version_base=None):
        real = OmegaConf.to_container(hydra.compose("main", overrides))
    composed = compose(
        tmp_path, "main", overrides, lambda path: Project().settings(path, OMEGACONF)
    )
    assert plain(composed) == real
    assert not composed.is_open
