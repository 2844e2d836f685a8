import hashlib

import pytest

from torchlint.libraries.pytorch import target
from torchlint.libraries.pytorch.target import detect_version, parse_version


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A repository, in an environment that has torch 1.9."""
    metadata = tmp_path / "site" / "torch-1.9.1+cpu.dist-info" / "METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Name: torch\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    (tmp_path / "project" / ".git").mkdir(parents=True)
    target._installed.cache_clear()
    yield tmp_path / "project"
    target._installed.cache_clear()


@pytest.mark.parametrize("text", ["2.4", "2.4.1", " 2.4.1+cu121", "v2.4.0a0", "2.4.*"])
def test_parse_version(text):
    assert parse_version(text) == (2, 4)


@pytest.mark.parametrize("text", ["", "2", "latest", ">=2.4", "2,4"])
def test_a_bad_version_is_named(text):
    with pytest.raises(ValueError, match=f"'{text}' is not a torch version"):
        parse_version(text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "torchvision==0.16.0\ntorch==2.1.0+cu118  # old\n"),
        ("requirements.txt", "torch ~= 2.1.0\r\n"),
        ("pyproject.toml", 'dependencies = ["numpy", "torch==2.1.*"]'),
        ("pyproject.toml", 'torch = {version = "2.1.2", source = "pytorch"}'),
        ("setup.py", "setup(install_requires=['torch==2.1.0'])"),
        ("environment.yml", "dependencies:\n  - pytorch=2.1.0=py3.10\n"),
        ("uv.lock", '[[package]]\nname = "torch"\nversion = "2.1.1"\n'),
    ],
)
def test_an_exact_pin_is_the_target(project, name, text):
    (project / name).write_bytes(text.encode())
    consulted = {}
    assert detect_version(project / "src" / "train.py", consulted) == (2, 1)
    assert consulted[project / name] == hashlib.sha256(text.encode()).hexdigest()
    assert consulted[project / "src" / "requirements.txt"] is None


@pytest.mark.parametrize(
    "text",
    [
        "torch>=2.1",
        "torch~=2.1",
        "# torch==2.1.0",
        "vit-pytorch==2.1.0\nfunctorch==2.1.0",
        "torch==2.1.0; os_name == 'nt'\ntorch==2.2.0; os_name != 'nt'",
    ],
)
def test_without_one_exact_pin_the_installed_version_counts(project, text):
    (project / "requirements.txt").write_text(text)
    assert detect_version(project / "train.py", {}) == (1, 9)


def test_pins_outside_the_repository_do_not_count(project):
    (project.parent / "requirements.txt").write_text("torch==2.1.0")
    assert detect_version(project / "train.py", {}) == (1, 9)


def test_a_changed_pin_is_seen(project):
    for text, version in (("torch==2.1.0", (2, 1)), ("torch==2.10.0", (2, 10))):
        (project / "requirements.txt").write_text(text, encoding="utf-16")
        assert detect_version(project / "train.py", {}) == version
