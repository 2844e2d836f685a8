"""Cases that are known to fail, listed in `expected_failures/`: an id, then `#` and the cause.

A listed case that passes fails the suite, so mending a cause means removing its lines.
"""

from pathlib import Path

import pytest

LISTS = Path(__file__).parent / "expected_failures"


def expecting_failures(name, cases):
    """Parameters for a test, from a mapping of ids to cases."""
    lines = (LISTS / f"{name}.txt").read_text().splitlines()
    causes = {id_.strip(): cause.strip() for id_, _, cause in (n.partition("#") for n in lines)}
    assert causes.keys() <= cases.keys(), f"{name}.txt lists {causes.keys() - cases.keys()}"
    marks = {
        id_: pytest.mark.xfail(reason=cause, strict=True, raises=AssertionError)
        for id_, cause in causes.items()
    }
    return [pytest.param(case, id=id_, marks=marks.get(id_, ())) for id_, case in cases.items()]


def each_of(cases):
    """Parameters for a test that every case passes."""
    return [pytest.param(case, id=id_) for id_, case in cases.items()]
