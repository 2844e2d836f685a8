import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import BUGGY, FIXED, notebook
from torchlint import __version__
from torchlint.cli import progress
from torchlint.engine.catalog import OWN_RULES, catalog
from torchlint.engine.config import KEYS

DOCS = Path(__file__).parents[2] / "docs"


def test_exit_statuses(torchlint):
    torchlint.write("good.py", FIXED)
    torchlint.write("bad.py")
    assert torchlint("good.py").status == 0
    assert torchlint("bad.py").status == 1
    assert torchlint("bad.py", "--exit-zero", "good.py").status == 0
    assert torchlint("--version").out == f"torchlint {__version__}\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--select TL1300", "did you mean `TL130`"),
        ("--select ,", "at least one code"),
        ("--explain nonsense", "--list-rules"),
        ("--jobs 0", "above 0"),
        ("--torch-version x", "not a torch version"),
        ("--fix --add-noqa", "--fix cannot be used with --add-noqa"),
        ("--statistics --output-format sarif", "no sarif form"),
        ("--list-rules --output-format sarif", "--list-rules has no sarif form"),
        ("--explain TL130 --output-format json", "--explain has no json form"),
        ("--show-files --output-format json", "--show-files has no json form"),
        ("--show-settings --output-format github", "--show-settings has no github form"),
        ("--summary --output-format gitlab", "--summary has no gitlab form"),
        ("--list-rules --explain TL130", "--explain cannot be used with --list-rules"),
        ("--explain TL130 --fix", "--explain cannot be used with --fix"),
        ("--list-rules -o rules.txt", "--list-rules cannot be used with --output-file"),
        ("--write-baseline -o known.json", "--write-baseline cannot be used with --output-file"),
        ("- a.py", "standard input"),
        ("--config gone.toml", "gone.toml: no such file"),
        ("-o a.py/report", "cannot write"),
        ("--fail-on fatal", "invalid choice"),
        ("--fix-only --add-noqa", "--fix-only cannot be used with --add-noqa"),
        ("--per-file-ignores a.py:TL130,TL131", "'TL131' is not PATTERN:CODE"),
        ("--per-file-ignores other.py:TL1300", "did you mean `TL130`"),
    ],
)
def test_bad_usage_says_what_is_wrong(torchlint, flags, expected):
    torchlint.write("a.py")
    result = torchlint(*flags.split())
    assert result.status == 2 and expected in result.err


def test_standard_input_stands_in_for_the_named_file(torchlint):
    torchlint.write("torchlint.toml", "per-file-ignores = {'old.py' = ['TL130']}")
    torchlint.write("a.py", "on = 'disk'\n")
    assert torchlint("-", stdin=BUGGY).found == ["-:3:18 TL130"]
    assert torchlint("--stdin-filename", "a.py", stdin=BUGGY).found == ["a.py:3:18 TL130"]
    assert torchlint("--stdin-filename", "old.py", stdin=BUGGY).found == []
    in_notebook = torchlint("--stdin-filename", "a.ipynb", stdin=notebook(BUGGY))
    assert in_notebook.found == ["a.ipynb:cell 1:3:18 TL130"]


@pytest.mark.parametrize(
    ("flags", "text", "expected"),
    [
        ([], BUGGY, FIXED),
        ([], "def (", "def ("),
        (["--force-exclude", "--exclude", "a.py"], BUGGY, BUGGY),
    ],
)
def test_fixing_standard_input_always_prints_the_whole_file(torchlint, flags, text, expected):
    assert torchlint("--fix", "--stdin-filename", "a.py", *flags, stdin=text).out == expected
    assert os.listdir() == []


def test_statistics_lead_with_errors(torchlint):
    torchlint.flag_name("TL990", "bad", severity="advice")
    torchlint.write("a.py", BUGGY + "bad, bad\n")
    assert torchlint("--statistics").out.splitlines() == [
        "     1  TL130  error    retain-variables (1 fixable)",
        "     2  TL990  advice   made-up-TL990",
    ]
    assert [row["count"] for row in json.loads(torchlint("--statistics", form="json").out)] == [
        1,
        2,
    ]


def test_output_file(torchlint):
    torchlint.write("a.py")
    result = torchlint("-o", "reports/out.json", form="json")
    assert (result.status, result.out) == (1, "")
    assert json.loads(torchlint.read("reports/out.json"))[0]["code"] == "TL130"


def test_every_rule_is_listed_and_explained(torchlint):
    listed = json.loads(torchlint("--list-rules", form="json").out)
    assert [rule["code"] for rule in listed] == list(catalog())
    assert "TL004  advice   unused-noqa (opt-in)\n" in torchlint("--list-rules").out
    for code, rule in catalog().items():
        assert rule.doc in torchlint("--explain", code).out
    assert torchlint("--explain", "syntax-error") == torchlint("--explain", "tl001")


@pytest.mark.parametrize("rule", [rule for rule in OWN_RULES if "## Bad" in rule.doc])
def test_the_examples_of_the_tool_s_own_codes(torchlint, rule):
    bad, good = re.findall(r"```python\n(.*?)```", rule.doc, re.DOTALL)
    assert f" {rule.code} " in torchlint("-", "--extend-select", rule.code, stdin=bad).out
    assert torchlint("-", "--extend-select", rule.code, stdin=good).status == 0


def test_every_flag_and_key_is_documented(torchlint):
    manual = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    flags = set(re.findall(r"(?<= )--[a-z-]+[a-z]\b(?!-)", torchlint("--help").out))
    assert len(flags) > 20
    assert [each for each in (*flags, *KEYS) if f"`{each}" not in manual] == []


def test_linting_runs_nothing_and_imports_no_torch(torchlint):
    torchlint.write("helper.py", "open('ran', 'w')\n")
    torchlint.write("a.py", "import helper\n" + BUGGY)
    result = torchlint.spawn("-X", "importtime", "-m", "torchlint", "a.py")
    assert "TL130" in result.out and not os.path.exists("ran")
    assert not re.search(r"\| +(torch|numpy)$", result.err, re.MULTILINE)


def test_an_ascii_terminal_is_no_crash(torchlint):
    torchlint.write("é.py")
    result = torchlint.spawn("-m", "torchlint", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.status == 1 and "\\xe9.py:3:18" in result.out


@pytest.mark.parametrize(("terminal", "seconds"), [(True, 9), (True, 0), (False, 9)])
def test_progress_shows_on_a_terminal_in_a_long_run(monkeypatch, terminal, seconds):
    stream, clock = io.StringIO(), [0]
    stream.isatty = lambda: terminal
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    bar = progress.Progress(stream, wanted=True)
    clock[0] = seconds
    bar.update(1, 3)
    bar.clear()
    drawn = f"[{'#' * 10:<30}] 1/3 files"
    assert stream.getvalue() == (f"\r{drawn}\r{' ' * len(drawn)}\r" if terminal and seconds else "")


@pytest.mark.parametrize(("flags", "status"), [("a.py", 1), ("--help", 0), ("--show-files", 0)])
def test_a_closed_pipe_ends_quietly_and_keeps_the_status(torchlint, flags, status):
    torchlint.write("a.py")
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        command = [sys.executable, "-m", "torchlint", flags]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (status, b"")
        assert subprocess.run([*command, "gone.py"], stdout=pipe, stderr=pipe).returncode == (
            0 if flags == "--help" else 2
        )


def test_fail_on_changes_the_status_and_not_the_findings(torchlint):
    torchlint.flag_name("TL990", "meh", severity="advice")
    torchlint.flag_name("TL991", "bad")
    for text, statuses in {"meh": [1, 0, 0], "bad": [1, 1, 0], BUGGY: [1, 1, 1]}.items():
        torchlint.write("a.py", text)
        results = [torchlint("--fail-on", least) for least in ("advice", "warning", "error")]
        assert [each.status for each in results] == statuses
        assert all(each.found == torchlint().found != [] for each in results)


def test_each_file_fails_by_its_own_configuration(torchlint):
    torchlint.flag_name("TL990", "bad")
    torchlint.write("lax/torchlint.toml", "fail-on = 'error'")
    torchlint.write("lax/a.py", "bad")
    assert (torchlint().status, torchlint("--fail-on", "warning").status) == (0, 1)
    torchlint.write("b.py", "bad")
    assert torchlint().status == 1
    torchlint.write("lax/torchlint.toml", "fail-on = 'errors'")
    assert "`fail-on` must be" in torchlint().err


def test_what_was_not_checked_fails_at_any_severity(torchlint):
    torchlint.write("a.py", "def (")
    torchlint.write("b.py", b"\xff")
    torchlint.write("c.py", "import a")
    torchlint.write("d.py", "")
    torchlint.add_rule("TL990", lambda trace: [] if trace.module.body else [1 / 0])
    assert [torchlint("--fail-on", "error", f"{n}.py").status for n in "abcd"] == [1, 1, 1, 2]


def test_show_settings_says_where_each_came_from(torchlint):
    torchlint.write("pyproject.toml", "[tool.torchlint]\nignore = ['TL131']\nfail-on = 'error'")
    torchlint.write("sub/requirements.txt", "torch>=1.8,<1.10")
    torchlint.write("sub/a.py")
    result = torchlint("--show-settings", "--ignore", "TL2", "--per-file-ignores", "a.py:TL3")
    rows = [" ".join(line.split()) for line in result.out.splitlines()]
    assert result.status == 0 and rows[0].startswith("file sub/a.py")
    assert {
        "ignore TL131 (pyproject.toml)",
        "ignore TL2 (command line)",
        "per-file-ignores a.py:TL3 (command line)",
        "fail-on error (pyproject.toml)",
        "respect-gitignore true (default)",
        "torch-version 1.9 (the newest known, within sub/requirements.txt)",
        "oldest-torch 1.8 (sub/requirements.txt)",
    } <= set(rows)
    assert "TL130" in rows[-1] and not re.search("TL131|TL2|TL3", rows[-1])
    listed = json.loads(torchlint("--show-settings", "--torch-version", "2.4", form="json").out)
    assert {"name": "torch-version", "value": "2.4", "origin": "command line"} in listed
    assert set(KEYS) - {row["name"] for row in listed} == {"extend-exclude"}


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("a.py", BUGGY, ""),
        ("A.PY", BUGGY, "b.py"),
        ("train", BUGGY, "train"),
        ("pyproject.toml", "[project]", ""),
        ("strict.toml", "select = ['ALL']", "--config strict.toml"),
        ("known.json", '{"version": 1, "files": {}}', "--baseline known.json"),
    ],
)
def test_a_report_never_replaces_an_input(torchlint, name, text, flags):
    torchlint.write("b.py")
    torchlint.write(name, text)
    result = torchlint("--output-file", name, *flags.split())
    assert result.status == 2 and f"{name}: the report would replace" in result.err
    assert torchlint.read(name) == text


def test_a_report_replaces_an_earlier_one(torchlint):
    torchlint.write("a.py")
    torchlint.write("report.json", "[]")
    assert torchlint("-o", "report.json", form="json").status == 1
    assert "TL130" in torchlint.read("report.json")
