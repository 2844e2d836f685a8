import json
import sys

import pytest

from tests.command import notebook, torchlint  # noqa: F401
from torchlint.engine import target
from torchlint.engine.settings import Settings
from torchlint.libraries.pytorch.target import parse_version

R, P, E, S = "requirements.txt", "pyproject.toml", "environment.yml", "setup.py"
HERE = sys.platform
INSTALLED = (2, 7)
POETRY, CONDA = "[tool.poetry.dependencies]\n", "name: env\ndependencies:\n  - "
WHEEL = "https://example.org/torch-1.8.0%2Bcu111-cp38-cp38-linux_x86_64.whl"


def locked(version, more="", table="package"):
    return f'[[{table}]]\nname = "torch"\nversion = "{version}"\n{more}\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A repository, in an environment that has torch 2.7."""
    metadata = tmp_path / "site" / "torch-2.7.1+cpu.dist-info" / "METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Name: torch\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    (tmp_path / "project" / ".git").mkdir(parents=True)
    target._installed.cache_clear()
    yield tmp_path / "project"
    target._installed.cache_clear()


def target_with(project, files):
    for name, text in files.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return target.target_for(project / "src" / "train.py", Settings(), {})


@pytest.mark.parametrize("text", ["2.4", "2.4.1", " 2.4.1+cu121", "v2.4.0a0", "2.4.*"])
def test_parse_version(text):
    assert parse_version(text) == (2, 4)


@pytest.mark.parametrize("text", ["", "2", "latest", ">=2.4", "2,4"])
def test_a_bad_version_is_named(text):
    with pytest.raises(ValueError, match=f"'{text}' is not a torch version"):
        parse_version(text)


@pytest.mark.parametrize(
    "files",
    [
        {R: "torchvision==0.16.0\ntorch==1.8.0+cu111  # old\n"},
        {R: "Torch [optree, pyyaml] ~= 1.8.0\r\n"},
        {R: "torch==v1.8.*"},
        {R: "# on Windows: C:\\\ntorch==1.8.0 \\\n  --hash=sha256:ab \\\n  --hash=sha256:cd\n"},
        {R: "torch==1.8.1+cu111 -f https://example.org/torch_stable.html"},
        {R: "torch>=1.8,<1.9"},
        {R: "torch>=1.4,<=1.8.1"},
        {R: "torch<1.8.2"},
        {R: "torch>=1.7.*\ntorch<1.9.0"},
        {R: f"torch @ {WHEEL}"},
        {R: f"{WHEEL}#sha256=ab ; sys_platform == '{HERE}'"},
        {R: "torch-1.8.0-cp38-none-any.whl"},
        {R: "-r deps/a.txt", "deps/a.txt": "-r../requirements.txt\n-c b.txt", "deps/b.txt": WHEEL},
        {R: "--constraint=limits.txt\ntorch", "limits.txt": "torch==1.8.0"},
        {R: "# platform: linux-64\npytorch=1.8.0=py3.8_cuda11.1_0\npytorch-lightning=2.0=pypi_0"},
        {R: "torchvision==0.9.0"},
        {R: f"torch==2.2; sys_platform != '{HERE}'\ntorch==1.8; sys_platform == '{HERE}'"},
        {R: "# données\ntorch==1.8.0".encode("latin-1")},
        {R: "torch==1.8.0\r\n".encode("utf-16")},
        {R: "torch==2.1.0", "src/requirements.txt": "torch==1.8.0"},
        {P: '[project]\ndependencies = ["numpy", "torch (==1.8.0)"]'},
        {P: '[tool.setuptools.dynamic]\ndependencies = {file = ["a.txt"]}', "a.txt": "torch<1.9"},
        {P: '[dependency-groups]\ndev = [{include-group = "test"}, "torch==1.8.0"]'},
        {P: f'[tool.uv.sources]\ntorch = {{url = "{WHEEL}"}}'},
        {P: POETRY + 'torch = {version = "1.8.2+cu111", source = "pytorch"}'},
        {P: POETRY + 'torch = "=1.8.0"'},
        {P: POETRY + 'torch = "~1.8"'},
        {P: POETRY + 'torch = ">=1.4 <1.6 || 1.8.*"'},
        {P: POETRY + f'torch = [{{version="2.1", platform="aix"}}, {{url="{WHEEL}"}}]'},
        {P: POETRY + 'torch = [{version="1.4", python="<3.8"}, {version="1.8", python="^3.8"}]'},
        {P: '[tool.pixi.dependencies]\npytorch = "1.8.*"'},
        {"pixi.toml": '[dependencies]\npytorch-gpu = {version = ">=1.8,<1.9", channel = "a"}'},
        {S: "setup(install_requires=['torch==1.8.0'], extras_require={'a': ['torch==1.4']})"},
        {S: "BASE = ['torch==1.8.0']\nNEEDS = BASE + ['numpy']\nsetup(install_requires=NEEDS)"},
        {S: "ALL = ['torch==1.8.0']\npins = table(ALL)\nsetup(install_requires=[pins['torch']])"},
        {"setup.cfg": "[options]\ninstall_requires =\n    numpy\n    torch==1.8.0  # 100%\n"},
        {E: CONDA + "pytorch=1.8.0=py3.8_cuda11.1_0"},
        {E: CONDA + "pytorch 1.8.0 *cuda*"},
        {E: CONDA + "pytorch >=1.6, <1.9"},
        {E: CONDA + "'pytorch/linux-64::pytorch=1.8'\n  - pytorch-cuda=12.1"},
        {E: CONDA + "pytorch=1.4\n  - pip:\n    - -r file:a.txt", "a.txt": "torch==1.8.0"},
        {"Pipfile": '[packages]\ntorch = {version = "==1.8.0"}'},
        {"Pipfile.lock": '{"default": {"torch": {"version": "==1.8.0"}}}'},
        {"uv.lock": locked("1.8.1+cu111") + locked("1.8.1")},
        {"uv.lock": locked("1.8") + locked("2.1", "resolution-markers = [\"os_name == 'java'\"]")},
        {"poetry.lock": '[[package]]\nextras = {a = ["torch (==1.4)"]}\n' + locked("1.8.0")},
        {"pdm.lock": locked("1.8.0")},
        {"pylock.toml": locked("1.8.0", "marker = \"'dev' in dependency_groups\"", "packages")},
        {"conda-lock.yml": "package:\n- name: pytorch\n  version: 1.8\n  optional: false"},
        {"pixi.lock": "packages:\n- conda: https://example.org/pytorch-1.8.0-cpu_0.conda"},
        {"src/pyproject.toml": "project.dependencies = ['torch>=1']", "uv.lock": locked("1.8")},
    ],
    ids=str,
)
def test_each_way_to_ask_for_1_8(project, files):
    found = target_with(project, files)
    assert (found.version, found.notices) == ((1, 8), ())


@pytest.mark.parametrize(
    "files",
    [
        {R: "torch"},
        {R: "torch>=2.1,!=2.2.0"},
        {R: "torch~=2.1"},
        {R: "torch==2.*"},
        {R: "# torch==2.1.0"},
        {R: "vit-pytorch==2.1.0\nfunctorch==2.1.0\n-e git+https://example.org/a#egg=torch"},
        {R: "--extra-index-url https://example.org/pytorch\ngit+https://example.org/pytorch@v1.8"},
        {R: f"torch==2.2.2; sys_platform != '{HERE}'\ntorch==1.4; extra == 'old'"},
        {R: "torchvision==0.2.1"},
        {"../requirements.txt": "torch==2.1.0"},
        {P: '[project.optional-dependencies]\nlegacy = ["torch==1.13.1"]'},
        {P: '[build-system]\nrequires = ["torch==2.0.1"]'},
        {P: POETRY + 'torch = "^2.1.0"'},
        {P: POETRY + 'torch = {version = "1.8.0", optional = true}'},
        {P: "{{ a template }}"},
        {P: 'project.dependencies = ["torch>=2.6"]', "uv.lock": locked("1.8.0")},
        {S: "setup(setup_requires=['torch==1.8.0'], install_requires=['torch' + suffix])"},
        {"setup.cfg": "[options.extras_require]\nold = torch==1.8.0"},
        {E: CONDA + "pytorch=2\n  - pytorch=*=*cuda*\n  - pytorch::pytorch"},
        {"poetry.lock": locked("1.8.0", "optional = true")},
        {"pylock.toml": locked("1.8.0", "marker = \"'old' in extras\"", "packages")},
    ],
    ids=str,
)
def test_what_leaves_the_installed_version(project, files):
    found = target_with(project, files)
    assert (found.version, found.notices) == (INSTALLED, ())


@pytest.mark.parametrize(
    ("line", "version"),
    [("torch>=2.0,<2.3", (2, 2)), ("torch<2", (1, 13)), ("torch<1", (0, 4)), ("torch>=2.9", None)],
)
def test_the_newest_allowed_stands_in_for_an_installed_one_that_is_not(project, line, version):
    assert target_with(project, {R: line}).version == version


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (R, "torch=>1.8"),
        (R, "torch==one"),
        (R, "torch==1.8; platform is linux"),
        (R, "<<<<<<< HEAD\ntorch==1.8\n=======\ntorch==1.9\n>>>>>>> other"),
        (R, "torch==1.8".encode("utf-16-le")),
        (P, '[project]\ndependencies = ["torch==1.8"'),
        (P, POETRY + "torch = 1.10"),
        (S, "print 'torch'"),
        ("setup.cfg", "install_requires = torch"),
        (E, "dependencies:\n\t- pytorch=1.8"),
        (E, "dependencies: " + "[" * 5000 + "pytorch"),
        ("Pipfile.lock", '{"default": {"torch"'),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_damaged_file_is_named_and_the_search_goes_on(project, name, text):
    found = target_with(project, {f"src/{name}": text, R: "torch==2.1.0"})
    assert found.version == (2, 1)
    assert [each.path for each in found.notices] == [str(project / "src" / name)]


SCALER = "import torch\nscaler = torch.cuda.amp.GradScaler()\n"


def test_the_cache_sees_every_file_that_decides(torchlint):  # noqa: F811
    torchlint.write("a.py", SCALER)
    torchlint.write("b.py", "")
    torchlint.write(R, "-r deps/torch.txt")
    for _cold_then_cached in range(2):
        assert torchlint("--exit-zero").err.count("torch.txt: a pin of torch may have been") == 1
    for version, status in [("2.1", 0), ("2.6", 1), ("2.2", 0)]:
        torchlint.write("deps/torch.txt", f"torch=={version}")
        result = torchlint("--select", "TL133")
        assert result.status == status and "warning: " not in result.err


@pytest.mark.parametrize("name", ["a.py", "a.ipynb"])
def test_a_safe_fix_works_on_the_oldest_torch_allowed(torchlint, name):  # noqa: F811
    texts = ["import torch\ntorch.nn.init.normal(torch.ones(2))\n", SCALER]
    torchlint.write(name, "".join(texts) if name == "a.py" else notebook(*texts))

    def fixes(line, *flags):
        torchlint.write(R, line)
        found = json.loads(torchlint("--select", "TL133", *flags, form="json").out)
        return [each["fix"] for each in found]

    assert [fix["safe"] for fix in fixes("torch>=2.0,<2.3")] == [True]
    assert [fix["safe"] for fix in fixes("torch>=2.3")] == [True, True]
    assert [fix["safe"] for fix in fixes("torch>=2.0", "--torch-version", "2.6")] == [True, True]
    [left] = fixes("torch>=2.0", "--fix")
    assert not left["safe"] and "than the 2.0 that requirements.txt allows" in left["title"]
    assert "normal_(" in torchlint.read(name) and "cuda.amp" in torchlint.read(name)


@pytest.mark.parametrize(
    ("call", "without", "first_with"),
    [
        ("torch.meshgrid(torch.ones(2), torch.ones(3))", "1.9", "1.10"),
        ("torchvision.models.resnet50(pretrained=True)", "1.11", "1.12"),
    ],
)
def test_a_keyword_that_old_kwargs_would_take(torchlint, call, without, first_with):  # noqa: F811
    torchlint.write("a.py", f"import torch, torchvision\nmade = {call}\n")
    for floor in (without, first_with):
        torchlint.write(R, f"torch>={floor}")
        [found] = json.loads(torchlint("--select", "TL14", form="json").out)
        assert found["fix"]["safe"] == (floor == first_with)
