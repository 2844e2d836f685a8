"""The flags that Ruff has, against the real Ruff on a file of the same build."""

import json
import os

import pytest

from tests.command import BUGGY, FIXED

# Each tool has a finding that it can fix and one that it cannot, under these codes.
CODES = {"ruff": ("F401", "F821"), "torchlint": ("TL130", "TL990")}
TEXTS = {"ruff": "import os\nbad\n", "torchlint": BUGGY + "bad\n"}


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--fix",
        "--fix-only",
        "--fix-only --exit-non-zero-on-fix",
        "--fix-only --diff",
        "--extend-ignore {0}",
        "--ignore {0} --extend-ignore {1}",
        "--extend-select {0} --extend-ignore {0}",
        "--per-file-ignores a.py:{0}",
        "--per-file-ignores a.py:{0},sub/*:{1}",
        "--per-file-ignores !a.py:{0} --per-file-ignores *.py:{1}",
        "--extend-per-file-ignores b.py:{0}",
    ],
)
def test_the_same_effect(torchlint, monkeypatch, flags):
    pytest.importorskip("ruff")
    torchlint.flag_name("TL990", "bad")
    effects = []
    for tool, codes in CODES.items():
        config = f"select = {list(codes)}\nper-file-ignores = {{'b.py' = ['{codes[1]}']}}"
        torchlint.write(f"{tool}/{tool}.toml", "[lint]\n" * (tool == "ruff") + config)
        files = [torchlint.write(f"{tool}/{name}", TEXTS[tool]) for name in ("a.py", "sub/b.py")]
        monkeypatch.chdir(torchlint.folder / tool)
        words = ["check", *flags.format(*codes).split()]
        if tool == "ruff":
            result = torchlint.spawn("-m", "ruff", *words, "-q", "--output-format", "json")
        else:
            result = torchlint(*words, form="json")
        found = json.loads(result.out) if result.out.startswith("[") else []
        left = [(os.path.basename(f.get("path") or f["filename"]), f["code"]) for f in found]
        changed = [file.read_text() != TEXTS[tool] for file in files]
        effects.append((result.status, changed, [(name, codes.index(c)) for name, c in left]))
    assert effects[0] == effects[1]


def test_a_path_named_check_can_be_checked(torchlint):
    torchlint.write("a.py")
    assert torchlint("check").found == torchlint("check", "a.py").found == ["a.py:3:18 TL130"]
    assert torchlint("./check").status == 2
    torchlint.write("check/b.py")
    result = torchlint("check")
    assert result.found == ["check/b.py:3:18 TL130"] and "taken for a path" in result.err
    assert len(torchlint("check", ".").found) == 2
    assert torchlint("check", "-", stdin=BUGGY).found == ["-:3:18 TL130"]


def test_fix_only_still_names_what_it_could_not_read(torchlint):
    assert torchlint("--fix-only", "-", stdin=BUGGY).out == FIXED
    torchlint.write("a.py")
    torchlint.write("b.py", "def (")
    result = torchlint("--fix-only", form="full")
    assert (result.status, result.out) == (0, "Fixed 1 finding in 1 file.\n")
    assert "b.py:1:5: TL001" in result.err
