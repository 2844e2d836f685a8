"""The search for files, against the real git."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from torchlint.engine.discovery import Discovery
from torchlint.engine.workspace import Workspace

FOLDERS = ["", "a/", "a/b/", "a/b/a/", "b/", "b/.c/", "d e/", "x.py/"]
NAMES = ["a.py", "ab.py", ".b.py", "#.py", "!.py", "[a].py", "é.py", "A.py"]
PARTS = [
    *("a", "b", "*", "*", "**", "***", "*.py", "a.py", "a*", "?", "?.py", "??.py", ".*", "x.py"),
    *("[ab].py", "[!a].py", "[^a]", "[a-b]*", "[[:upper:]].py", r"\[a].py", r"\#.py", r"\!.py"),
    *("d e", r"d\ e", "?**", "**.py", "#.py", "{a,b}", "a|b", "\\", "", ".", "[z-a]", "a.py\\ "),
]  # fmt: skip


@pytest.fixture
def git(torchlint, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    options = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    options += [f"core.excludesFile={os.devnull}", "core.ignoreCase=false"]

    def run(*words):
        command = ["git", *(each for option in options for each in ("-c", option)), *words]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode()

    run("init", "-q")
    return run


def kept_by_git(git, folder="."):
    listed = git("-C", folder, "ls-files", "-zco", "--exclude-standard").split("\0")
    return sorted(Path(folder, name).absolute() for name in listed if name.endswith(".py"))


def found(folder="."):
    return Discovery(Workspace()).files([Path(folder)])


def random_rules(rng):
    def rule():
        glob = "/".join(rng.choices(PARTS, k=rng.choice([1, 1, 1, 2, 2, 3])))
        return rng.choice(["", "", "!", "/", "!/"]) + glob + rng.choice(["", "", "", "/", "  "])

    lines = [rule() for _ in range(rng.randrange(5))]
    return rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines)


def test_random_rules(torchlint, git):
    for folder in FOLDERS:
        for name in NAMES:
            torchlint.write(folder + name, "")
    rng, counts = random.Random(0), set()
    for _ in range(150):
        files = [".git/info/exclude", ".gitignore", "a/.gitignore", "a/b/.gitignore"]
        rules = {name: random_rules(rng) for name in files}
        for name, text in rules.items():
            torchlint.write(name, text)
        expected = kept_by_git(git)
        assert found() == expected, rules
        if below := kept_by_git(git, "a/b"):
            assert found("a/b") == below, rules
        counts.add(len(expected))
    assert len(counts) > 20


def test_ignoring_everything_but_python(torchlint, git):
    torchlint.write(".gitignore", "*\n!*/\n!*.py\n")
    for name in ("a.py", "src/deep/b.py", "src/c.ipynb"):
        torchlint.write(name)
    assert torchlint("--show-files").out.split() == ["a.py", os.path.join("src", "deep", "b.py")]
    assert len(torchlint("--show-files", "--no-respect-gitignore").out.split()) == 3


def test_a_tracked_file_is_not_ignored(torchlint, git, monkeypatch):
    torchlint.write(".gitignore", "data/\n!data/dump.py\n")
    for name in ("src/data/loader.py", "src/data/dump.py", "data/dump.py"):
        torchlint.write(name)
    git("add", "-f", "src/data/loader.py")
    assert found() == found("src") == kept_by_git(git) == [Path("src/data/loader.py").absolute()]
    monkeypatch.setenv("PATH", "")
    assert "`git ls-files` failed" in torchlint("--show-files").err


def test_a_worktree_has_the_exclusions_of_its_repository_alone(torchlint, git):
    git("commit", "--allow-empty", "-m", "first")
    git("worktree", "add", "--detach", "tree")
    torchlint.write(".git/info/exclude", "/private.py\n")
    torchlint.write(".gitignore", "a.py\n")
    for name in ("tree/a.py", "tree/private.py", "tree/sub/private.py"):
        torchlint.write(name)
    assert found() == found("tree") == kept_by_git(git, "tree")
    assert len(found()) == 2


def test_an_ignored_folder_that_is_named_is_searched(torchlint, git):
    torchlint.write(".gitignore", "out/\n")
    file = torchlint.write("out/deep/a.py")
    assert (found(), found("out"), found("out/deep")) == ([], [file], [file])
