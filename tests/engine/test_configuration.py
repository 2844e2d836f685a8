import os
from pathlib import Path

import pytest

from torchlint.engine.patterns import Pattern
from torchlint.engine.workspace import Workspace


@pytest.fixture
def codes(torchlint):
    """Which of two default rules and an opt-in one report, under a configuration and flags."""
    torchlint.flag_name("TL990", "bad")
    torchlint.flag_name("TL991", "bad")
    torchlint.flag_name("TL992", "bad", opt_in=True)
    torchlint.write("a.py", "bad\n")

    def run(config, flags=""):
        torchlint.write("torchlint.toml", config)
        return "".join(each[-1] for each in torchlint(*flags.split()).found)

    return run


@pytest.mark.parametrize(
    ("config", "flags", "expected"),
    [
        ("", "", "01"),
        ("", "--select ALL", "012"),
        ("", "--select TL99 --ignore TL991", "02"),
        ("", "--select TL991 --ignore TL99", "1"),
        ("", "--select TL990 --select TL991,TL992 --ignore TL992", "01"),
        ('extend-select = ["TL992"]', "", "012"),
        ('ignore = ["TL990"]', "--ignore TL991", ""),
        ('ignore = ["TL990"]', "--select TL990", "0"),
        ('select = ["TL990"]', "--extend-select TL992", "02"),
        ('select = ["TL990"]', "--isolated", "01"),
        ('[per-file-ignores]\n"a.py" = ["TL990"]\n"b.py" = ["TL991"]', "--select TL99", "12"),
        ('[per-file-ignores]\n"!src/**" = ["TL990"]', "", "1"),
    ],
)
def test_selection(codes, config, flags, expected):
    assert codes(config, flags) == expected


def test_an_unchecked_file_is_hidden_only_by_name(torchlint):
    torchlint.write("a.py", "def (")
    assert torchlint("--select", "TL130", "--ignore", "ALL").status == 1
    assert torchlint("--ignore", "TL001").status == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_configuration_is_read_however_it_was_saved(torchlint, encoding, end):
    torchlint.write("pyproject.toml", f'[tool.torchlint]{end}ignore = ["TL130"]'.encode(encoding))
    torchlint.write("a.py")
    assert torchlint().status == 0


def test_the_nearest_configuration_governs_wherever_the_command_runs(torchlint, monkeypatch):
    torchlint.write("pyproject.toml", '[tool.torchlint]\nignore = ["TL130"]')
    torchlint.write("plain/pyproject.toml", "{{ a template }}")
    torchlint.write("strict/torchlint.toml", "")
    torchlint.write("plain/a.py")
    torchlint.write("strict/a.py")
    assert torchlint().found == ["strict/a.py:3:18 TL130"]
    assert torchlint("--config", "pyproject.toml").found == []
    monkeypatch.chdir("plain")
    assert torchlint("a.py").status == 0


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("selct = []", "unknown key `selct`; did you mean `select`?"),
        ("torch_version = '2.1'", "did you mean `torch-version`?"),
        ("source-roots = []", "did you mean `src`?"),
        ("[lint]\nselect = []", "move its keys one level up"),
        ("select = 'TL1'", "`select` must be a list of strings"),
        ("select = ['tl130']", "unknown rule `tl130`; did you mean `TL130`"),
        ("ignore = ['retain-variables']", "did you mean `TL130`"),
        ("per-file-ignores = {'other.py' = ['TL1300']}", "per-file-ignores: unknown rule `TL1300`"),
        ("torch-version = 2.10", 'must be in quotes, as in "2.10"'),
        ("torch-version = 'new'", "'new' is not a torch version"),
        ("src = ['nowhere']", "`src` names nowhere, which is not a folder"),
        ("select = [", "Invalid"),
    ],
)
def test_a_wrong_configuration_is_an_error_even_after_a_cached_run(torchlint, config, expected):
    torchlint.write("a.py")
    torchlint.write("torchlint.toml", "")
    torchlint()
    torchlint.write("torchlint.toml", config)
    result = torchlint()
    assert (result.status, result.out) == (2, "")
    assert result.err.startswith("torchlint: error: torchlint.toml: ")
    assert expected in result.err


def test_the_torch_version_comes_from_the_flag_the_key_or_the_pin(torchlint):
    seen = []
    torchlint.add_rule("TL990", lambda trace: seen.append(trace.torch_version) or [])
    torchlint.write("a.py")
    torchlint.write("requirements.txt", "torch==1.9.0")
    torchlint()
    torchlint.write("requirements.txt", "torch==1.10.0")
    torchlint()
    torchlint.write("torchlint.toml", "torch-version = '2.10'")
    torchlint()
    torchlint("--torch-version", "2.4.1")
    assert seen == [(1, 9), (1, 10), (2, 10), (2, 4)]


def test_source_roots_are_relative_to_the_configuration(torchlint):
    torchlint.write("project/torchlint.toml", "src = ['lib']")
    file = torchlint.write("project/lib/a.py")
    assert Workspace().settings_for(file).roots == (file.parent,)


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("old", "a/old/b.py", True),
        ("old/", "old/b.py", True),
        ("./a/old", "a/old/b.py", True),
        ("a/old", "x/a/old/b.py", False),
        ("**/old/*.py", "old/b.py", True),
        ("**/old/*.py", "x/y/old/b.py", True),
        ("{old,new}/*", "new/b.py", True),
        ("test_*.py", "a/test_b.py", True),
        ("old", "older/b.py", False),
        ("home", "b.py", False),
    ],
)
def test_patterns(glob, path, expected):
    root = Path(os.path.abspath("/home/[me]"))
    assert Pattern(root, glob).covers(root / path) is expected


@pytest.mark.parametrize("name", ["torchlint.toml", ".torchlint.toml"])
def test_a_configuration_that_links_to_nothing_is_an_error(torchlint, name):
    torchlint.write("a.py", "")
    os.symlink("gone.toml", name)
    result = torchlint()
    assert result.status == 2 and f"{name}: it links to gone.toml: no such file" in result.err
    assert torchlint("--isolated").status == 0


def test_a_pyproject_that_links_to_nothing_is_passed_over(torchlint):
    torchlint.write("torchlint.toml", "ignore = ['TL130']")
    torchlint.write("sub/a.py")
    os.symlink("gone.toml", "sub/pyproject.toml")
    assert torchlint().status == 0
