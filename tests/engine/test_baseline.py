import json
import os

import pytest

from tests.command import BUG, BUGGY, HEAD, notebook
from torchlint.engine import analysis

NAME = "torchlint-baseline.json"


def test_only_new_findings_fail_and_moved_lines_are_not_new(torchlint, monkeypatch):
    torchlint.write("sub/a.py")
    torchlint.write("b.ipynb", notebook(HEAD, BUG))
    assert torchlint("--write-baseline").status == 0
    assert json.loads(torchlint.read(NAME))["version"] == 1
    torchlint.write("sub/a.py", f"{HEAD}\r\n\r\nif x is not None:\r\n    {BUG}")
    torchlint.write("b.ipynb", notebook("", HEAD, "pass\n" + BUG))
    result = torchlint()
    assert result.status == 0 and "hides 2 known findings" in result.err
    assert len(torchlint("--no-baseline").found) == 2
    torchlint.write("sub/a.py", HEAD + "x.mean().backward(retain_variables=True)\n" + BUG)
    monkeypatch.chdir("sub")
    assert torchlint("--select", "TL130").found == ["a.py:3:19 TL130"]


def test_a_formatter_or_a_comment_makes_nothing_new(torchlint):
    torchlint.write("a.py", f"{HEAD}s='#a';{BUG}")
    torchlint("--write-baseline")
    torchlint.write("a.py", f'{HEAD}s = "#a"; {BUG.rstrip()}  # it\'s old\n')
    assert torchlint().status == 0
    torchlint.write("a.py", f"{HEAD}s='#b';{BUG}")
    assert torchlint().status == 1


def test_a_failed_analysis_costs_the_baseline_nothing(torchlint, monkeypatch):
    torchlint.write("a.py")
    torchlint("--write-baseline")
    recorded = torchlint.read(NAME)
    monkeypatch.setattr(analysis, "trace_of", lambda *arguments: 1 / 0)
    assert torchlint("--write-baseline", "--no-cache").status == 2
    assert torchlint.read(NAME) == recorded and "TL130" in recorded


@pytest.mark.parametrize("damage", [b"print 'x'\n", b"s = '\xe9'\n"])
def test_unchecked_code_is_not_recorded_and_loses_no_entry(torchlint, damage):
    torchlint.write("a.py")
    torchlint("--write-baseline")
    recorded = torchlint.read(NAME)
    torchlint.write("a.py", BUGGY.encode() + damage)
    assert "is not recorded" in torchlint("--write-baseline").err
    assert torchlint.read(NAME) == recorded
    assert torchlint().status == 1


def test_a_copy_of_a_known_line_is_new(torchlint):
    torchlint.write("a.py")
    torchlint("--write-baseline")
    torchlint.write("a.py", BUGGY + BUG)
    assert torchlint("--select", "TL130").found == ["a.py:4:18 TL130"]


def test_known_findings_are_not_fixed(torchlint):
    torchlint.write("a.py")
    torchlint("--write-baseline")
    torchlint("--fix")
    assert torchlint.read("a.py") == BUGGY


def test_rewriting_keeps_other_files_and_drops_clean_and_deleted_ones(torchlint):
    torchlint.write("torchlint.toml", "baseline = 'ci/known.json'")
    for name in "abc":
        torchlint.write(f"{name}.py")
    assert "create it with --write-baseline" in torchlint().err
    torchlint("--write-baseline")
    torchlint.write("a.py", "")
    os.remove("c.py")
    torchlint("--write-baseline", "a.py")
    assert list(json.loads(torchlint.read("ci/known.json"))["files"]) == ["../b.py"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<<<<<<< HEAD", "cannot read the baseline"),
        ('{"version": 2, "files": []}', "upgrade torchlint"),
        ('{"version": 1, "files": {"a.py": 3}}', "not a torchlint baseline"),
    ],
)
def test_a_bad_baseline_is_an_error_and_is_not_overwritten(torchlint, text, expected):
    torchlint.write("a.py")
    torchlint.write("known.json", text)
    for flags in ([], ["--write-baseline"]):
        result = torchlint("--baseline", "known.json", *flags)
        assert result.status == 2 and expected in result.err
    assert torchlint.read("known.json") == text
