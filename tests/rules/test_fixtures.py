"""Every rule against its fixture, its examples, and the programs that try its fix."""

import builtins
import re
import warnings

import pytest

from tests.linting import FIXTURES, expectations, findings, fixed, printed, write_settings
from torchlint.rules.registry import all_rules

RULE_FIXTURES = sorted((FIXTURES / "rules").glob("TL*"))
FIX_FIXTURES = sorted((FIXTURES / "fixes").glob("TL*.py"))


@pytest.mark.parametrize("fixture", RULE_FIXTURES, ids=lambda path: path.stem)
def test_fixture_gets_just_the_findings_that_it_marks(fixture):
    files = sorted(fixture.rglob("*.py")) if fixture.is_dir() else [fixture]
    marked = {path: expectations(path.read_text()) for path in files}
    codes = {code for each in marked.values() for _, code, _ in each}
    assert fixture.name[:5] in codes
    for path, expected in marked.items():
        found = findings(path, codes=codes)
        messages = {(each.location.line, each.code): each.message for each in found}
        assert sorted(messages) == sorted({each[:2] for each in expected}), messages
        for line, code, part in expected:
            assert part in messages[line, code]


@pytest.mark.parametrize("code", all_rules())
def test_rule_has_a_fixture(code):
    assert any(each.name.startswith(code) for each in RULE_FIXTURES)


@pytest.mark.parametrize("code", all_rules())
def test_bad_example_is_reported_and_good_one_is_not(code, tmp_path):
    doc = all_rules()[code].doc
    write_settings(doc, tmp_path)
    for heading, is_reported in (("Bad", True), ("Good", False)):
        example = re.search(rf"## {heading}\s+```python\n(.*?)```", doc, re.DOTALL)
        assert bool(findings(tmp_path / "example.py", example[1], [code])) is is_reported, heading


@pytest.mark.parametrize("fixture", FIX_FIXTURES, ids=lambda path: path.stem)
def test_fix_has_the_effect_that_its_first_line_states(fixture):
    pytest.importorskip("torch")
    before, codes = fixture.read_text(), [fixture.name[:5]]
    safety, effect = re.match(r"# (safe|unsafe) fix: (.*)", before).groups()
    after = fixed(fixture, before, codes, unsafe=safety == "unsafe")
    assert after != before
    assert not findings(fixture, after, codes)
    assert fixed(fixture, before, codes, unsafe=False) == (after if safety == "safe" else before)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        output = printed(after)
        if effect == "prints the same":
            assert output and output == printed(before)
        else:
            with pytest.raises(getattr(builtins, effect.removeprefix("ends the "))):
                printed(before)
