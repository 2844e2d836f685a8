"""A finding that goes when one assumption is no longer trusted must list that assumption."""

import pytest

from tests.expected import expecting_failures
from tests.linting import FIXTURES
from torchlint.domain.assumptions import TRUSTED
from torchlint.engine.analysis import trace_of
from torchlint.engine.placement import findings_in
from torchlint.project.loader import Project
from torchlint.rules.registry import all_rules
from torchlint.syntax import parsing, reading

CASES = FIXTURES / "cases"
FILES = {path.relative_to(CASES).as_posix(): path for path in sorted(CASES.glob("*/*/bug/*.py"))}


def listed(module, rules, trusted):
    """The names of the assumptions of each finding, by its code and line."""
    project = Project()
    trace = trace_of(module, project, (2, 13), trusted=trusted)
    return {
        (rule.code, finding.node.line): {name for name, _ in finding.assumptions}
        for rule, finding in findings_in(trace, rules)
    }


@pytest.mark.parametrize("path", expecting_failures("masks", FILES))
def test_finding_lists_what_it_rests_on(path):
    module = parsing.parse(reading.from_bytes(path, path.read_bytes()))
    found = listed(module, [each for each in all_rules().values() if not each.opt_in], TRUSTED)
    rules = [all_rules()[code] for code in {code for code, _ in found}]
    resting = found.keys() - listed(module, rules, ()).keys() if found else set()
    unlisted = [
        (*place, assumption.label)
        for assumption in (TRUSTED if resting else ())
        for place in resting - listed(module, rules, TRUSTED - {assumption}).keys()
        if assumption.label not in found[place]
    ]
    assert not unlisted, f"not listed: {sorted(unlisted)}"
