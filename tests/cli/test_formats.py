import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.command import BUG, BUGGY, HEAD, notebook
from torchlint.engine.catalog import diagnose
from torchlint.engine.diagnostic import Confirmation, Location, Related
from torchlint.report.formats import FORMATS, render
from torchlint.report.text import Palette
from torchlint.rules.finding import Finding


def test_full_shows_the_span_the_steps_the_remedy_and_the_fix(torchlint):
    torchlint.flag_name("TL990", "bad", "good")
    torchlint.write("a.py", "n = 1\nif n:\n\tprint('损失', bad)\n")
    assert torchlint(form="full").out.splitlines() == [
        "warning[TL990]: `bad` is bad",
        " --> a.py:3:14",
        "  |",
        "3 |     print('损失', bad)",
        "  |                   ^^^",
        "  |",
        "  = because: it starts here",
        " --> a.py:1:1",
        "1 | n = 1",
        "  | -----",
        "  = help: do better",
        "  = fix: write good (--fix)",
        "  +     print('损失', good)",
        "",
        "Checked 1 file: no errors and 1 warning.",
        "1 can be fixed with --fix.",
        "To read about a rule: torchlint --explain TL990",
    ]


def test_a_step_may_lie_in_another_file():
    step = Related(Location(os.path.abspath("model.py"), None, 31, 5, 31, 8, ("    abc",)), "here")
    found = replace(diagnose("TL130", "bad", Location(os.path.abspath("a.py"))), related=(step,))
    assert "--> model.py:31:5\n31 |     abc\n   |     ---\n" in render("full", [found], Palette())


def test_repeated_advice_does_not_bury_a_bug(torchlint):
    torchlint.flag_name("TL990", "bad", severity="advice")
    torchlint.write("a.py", BUGGY + "bad\n" * 30)
    out = torchlint(form="full").out
    assert out.count("advice[TL990]") == 1 and "`bad` is bad (30 places)\n" in out
    assert re.findall(r"a\.py:(\d+):1\n", out) == [*map(str, [4, 1, *range(5, 34)])]
    assert out.index("error[TL130]") > out.index("a.py:33:1")
    assert "1 error and no warnings, with 30 pieces of advice.\n     1  TL130" in out


def test_grouped_advice_loses_no_message_and_no_remedy():
    def advice(line, message, remedy="do this"):
        found = diagnose("TL004", message, Location(os.path.abspath("a.py"), line=line))
        return replace(found, remedy=remedy)

    found = [advice(1, "old"), advice(2, "older"), advice(3, "old"), advice(4, "odd", "do that")]
    assert render("full", found, Palette()).splitlines() == [
        "advice[TL004]: old (3 places)",
        " --> a.py:1:1",
        "  = help: do this",
        "  = also: a.py:2:1: older",
        "          a.py:3:1",
        "",
        "advice[TL004]: odd",
        " --> a.py:4:1",
        "  = help: do that",
        "",
    ]


@pytest.mark.parametrize("form", ["sarif", "gitlab"])
@pytest.mark.parametrize("mark", [".git/HEAD", "pyproject.toml"])
def test_fingerprints_depend_on_no_folder(torchlint, monkeypatch, form, mark):
    for name in ("GITHUB_WORKSPACE", "CI_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    prints = []
    for clone, folder, path in [("x", "", "src"), ("x", "src", "."), ("y", "..", "y/src/a.py")]:
        torchlint.write(f"{clone}/{mark}", "")
        torchlint.write(f"{clone}/src/a.py")
        monkeypatch.chdir(torchlint.folder / clone / folder)
        prints += re.findall('"[0-9a-f]{32}"', torchlint(path, form=form).out)
    assert len(prints) == 3 and len(set(prints)) == 1


def test_a_very_long_line_is_cut_around_the_span(torchlint):
    torchlint.write("a.py", f"{HEAD}s = '{'a' * 5000}'; {BUG}")
    code, marks = torchlint(form="full").out.splitlines()[3:5]
    assert len(code) < 150 and code.index("retain_variables") == marks.index("^")


def test_colour_is_for_terminals(torchlint, monkeypatch):
    torchlint.write("a.py")
    plain = torchlint(form="full").out
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    coloured = torchlint(form="full").out
    assert coloured != plain == re.sub(r"\x1b\[[\d;]*m", "", coloured)
    assert "\x1b[32m+x.sum()" in torchlint("--diff").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert torchlint(form="full").out == plain


def test_json(torchlint):
    assert json.loads(torchlint(form="json").out) == []
    torchlint.flag_name("TL990", "bad", "good", safe=False)
    torchlint.write("a.ipynb", notebook("n = 1", "n, bad"))
    span = {"path": "a.ipynb", "cell": 2, "line": 1, "column": 4, "end_line": 1, "end_column": 7}
    assert json.loads(torchlint(form="json").out) == [
        span
        | {
            "code": "TL990",
            "name": "made-up-TL990",
            "severity": "warning",
            "message": "`bad` is bad",
            "help": "do better",
            "assumptions": [],
            "related": [
                span | {"cell": 1, "column": 1, "end_column": 6, "message": "it starts here"}
            ],
            "fix": {"title": "write good", "safe": False, "edits": [span | {"text": "good"}]},
            "confirmation": None,
        }
    ]


def test_assumptions_are_shown_and_survive_the_cache(torchlint):
    runs = []

    def check(trace):
        runs.append(trace)
        assumed = (("gpu", "a GPU is present"), ("gpu", "`device` is a GPU"))
        yield Finding(trace.module.body[0], "bad", assumptions=assumed)

    torchlint.add_rule("TL990", check)
    torchlint.write("a.py", "n = 1\n")
    assert torchlint().out == "a.py:1:1: TL990 bad\n"
    assert json.loads(torchlint(form="json").out)[0]["assumptions"] == ["gpu"]
    [result] = json.loads(torchlint(form="sarif").out)["runs"][0]["results"]
    assert result["properties"] == {"assumptions": ["gpu"]}
    lines = "  = assuming: a GPU is present\n  = assuming: `device` is a GPU\n  = help"
    assert lines in torchlint(form="full").out
    assert len(runs) == 1


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_shows_a_confirmation(form):
    found = diagnose("TL130", "bad", Location(os.path.abspath("a.py")))
    found = replace(found, confirmation=Confirmation("confirmed", "cpu", "raised TypeError"))
    out = render(form, [found], Palette())
    assert all(word in out for word in ("confirmed", "cpu", "raised TypeError"))


@pytest.fixture
def awkward(torchlint):
    """A finding whose path, source and message all hold what some format would obey."""
    if sys.platform == "win32":
        pytest.skip("Windows allows no such names")
    torchlint.flag_name("TL990", "bad", "good", message="{0} 100% [a](b)\n::error::\x1b[2J")
    torchlint.write("a,b:c %\n\x1b.py", "bad  # \x1b[31m \u202e\n")
    return torchlint


@pytest.mark.parametrize("form", FORMATS)
def test_user_text_stays_text(awkward, form):
    out = awkward(form=form).out
    assert "TL990" in out
    assert not re.search("[\x1b\u202e]|\n::", out)


def test_github(awkward):
    assert awkward(form="github").out.startswith(
        "::warning title=torchlint TL990 (made-up-TL990),file=a%2Cb%3Ac %25%0A\\x1b.py,"
        "line=1,endLine=1,col=1,endColumn=4::a,b:c %25\\n\\x1b.py:1:1: TL990 {0} 100%25 "
    )


def test_gitlab_fingerprints_are_unique_and_survive_moved_lines(torchlint, monkeypatch):
    def issues(text):
        torchlint.write("a.py", text)
        return json.loads(torchlint("--select", "TL130", form="gitlab").out)

    monkeypatch.setenv("CI_PROJECT_DIR", str(torchlint.folder.parent))
    before, after = issues(BUGGY + BUG), issues("\n" + BUGGY + BUG)
    prints = [each["fingerprint"] for each in before]
    assert len(set(prints)) == 2 and prints == [each["fingerprint"] for each in after]
    path = f"{torchlint.folder.name}/a.py"
    assert before[0]["location"] == {"path": path, "lines": {"begin": 3, "end": 3}}
    assert (before[0]["check_name"], before[0]["severity"]) == ("TL130", "critical")


@pytest.fixture
def sarif(awkward):
    awkward.write("b.ipynb", notebook(HEAD, BUG))
    awkward.write("c.py", b"\xff")
    return json.loads(awkward(form="sarif").out)


def test_sarif(sarif):
    [run] = sarif["runs"]
    first, in_notebook, _ = run["results"]
    assert run["columnKind"] == "unicodeCodePoints"
    assert run["tool"]["driver"]["rules"][first["ruleIndex"]]["id"] == "TL990"
    assert first["message"]["text"].startswith("{{0}} 100% \\[a\\](b)")
    assert first["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%2Cb%3Ac%20%25%0A%1B.py"},
        "region": {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 4},
    }
    assert in_notebook["message"]["text"].startswith("cell 2, line 1: ")


# The class, in Microsoft's object model, of each property that is not named after its class.
SARIF_CLASSES = {
    "driver": "ToolComponent",
    "rules": "ReportingDescriptor",
    "shortDescription": "MultiformatMessageString",
    "fullDescription": "MultiformatMessageString",
    "help": "MultiformatMessageString",
    "defaultConfiguration": "ReportingConfiguration",
    "relatedLocations": "Location",
    "fixes": "Fix",
    "description": "Message",
    "deletedRegion": "Region",
    "insertedContent": "ArtifactContent",
}


def test_sarif_has_only_known_properties_and_all_required_ones(sarif):
    model, attrs = pytest.importorskip("sarif_om"), pytest.importorskip("attr")

    def build(key, value):
        if isinstance(value, list):
            return [build(key, each) for each in value]
        if not isinstance(value, dict) or key in ("properties", "partialFingerprints"):
            return value
        kind = getattr(model, SARIF_CLASSES.get(key, key[0].upper() + key[1:].removesuffix("s")))
        names = {each.metadata["schema_property_name"]: each.name for each in attrs.fields(kind)}
        return kind(**{names[name]: build(name, each) for name, each in value.items()})

    assert len(build("sarifLog", sarif).runs[0].results) == 3


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="set SARIF_SCHEMA to OASIS's file")
def test_sarif_against_the_schema(sarif):
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_bytes())
    pytest.importorskip("jsonschema").validate(sarif, schema)
