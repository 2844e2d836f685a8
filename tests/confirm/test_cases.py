"""Reported bugs are confirmed. The same probes, forced onto the repaired programs, are not."""

import pytest

from tests.confirm.subjects import edits_between, found_in
from tests.linting import FIXTURES

WITHOUT_SYMPTOM = {
    *("checkpoint-keeps-lowest-accuracy", "next-token-labels-sliced-by-hand"),
    *("overflow-guard-under-fullgraph", "step-counter-attribute-recompiles"),
    *("argmax-over-whole-batch", "one-model-for-every-fold"),
    *("relu-on-class-scores", "transform-set-through-split"),
}
CASES = sorted(path.parent for path in FIXTURES.glob("cases/*/*/bug"))
# The cases that no run confirms, each with the reason.
INCONCLUSIVE = {"pasted-fragment-tuple": "the criterion is missing, so nothing real can raise"}


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_bug_is_confirmed_and_its_repair_is_not(case, trials):
    repair = [
        edit
        for path in (case / "bug").rglob("*.py")
        for edit in edits_between(
            path, (case / "fixed" / path.relative_to(case / "bug")).read_text()
        )
    ]
    subjects = found_in(case / "bug")
    verdicts = {trials.best(each).answer["verdict"] for each in subjects}
    if case.name in WITHOUT_SYMPTOM:
        assert not subjects
        return
    assert verdicts == {"inconclusive" if case.name in INCONCLUSIVE else "confirmed"}
    is_in_settings = any(
        path.read_text().replace("  # <- bug", "") != (case / "fixed" / name).read_text()
        for path in (case / "bug").rglob("*.yaml")
        for name in [path.relative_to(case / "bug")]
    )
    for subject in () if is_in_settings else subjects:  # a control edits only code
        control = trials.best(subject, repair).answer
        assert control["device"], control["evidence"]  # the repaired program did run
        assert control["verdict"] != "confirmed", control["evidence"]
