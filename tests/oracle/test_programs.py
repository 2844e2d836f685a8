"""No random program contradicts the model."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.differential import EFFORT, seeded
from tests.expected import expecting_failures
from tests.oracle.harness import judge
from tests.oracle.programs import CONSTRUCTS, program

TEMPLATES = {
    f"{kind}-{number}": template
    for kind, templates in CONSTRUCTS.items()
    for number, template in enumerate(templates, 1)
}


def check(folder, text):
    verdict = judge(folder / "main.py", text)
    if verdict.error or not verdict.judged:
        raise RuntimeError(f"the program shows nothing:\n{text}") from verdict.error
    assert not verdict.contradictions, "\n".join([*verdict.contradictions, text])


@pytest.mark.parametrize("template", expecting_failures("oracle_templates", TEMPLATES))
def test_one_construct(template, tmp_path):
    """The seeds are plain: what Hypothesis draws shifts with our source, and the list must not."""
    texts = [program(Random(seed), [template]) for seed in range(12 * EFFORT)]
    for text in sorted(texts, key=len):
        check(tmp_path, text)


# What Hypothesis draws shifts with our source. So it explores only when more effort is asked for.
RANDOMS = st.randoms(use_true_random=False) if EFFORT > 1 else st.integers(0, 149).map(Random)


@seeded(150)
@given(RANDOMS)
def check_mixtures(folder, templates, random):
    check(folder, program(random, templates))


def test_mixed_constructs(tmp_path):
    sound = [each for each in expecting_failures("oracle_templates", TEMPLATES) if not each.marks]
    check_mixtures(tmp_path, [each.values[0] for each in sound])
