"""Bugs from public reports are caught by the right rule, and correct programs get no finding."""

import re

import pytest

from tests.expected import each_of, expecting_failures
from tests.linting import FIXTURES, findings

PAIRS = {path.parent.name: path.parent for path in sorted(FIXTURES.glob("*/*/*/bug"))}
CORRECT = {
    path.relative_to(FIXTURES).as_posix(): path
    for pattern in ("*/*/*/fixed", "*/look-alikes/*", "cases/correct/*")
    for path in sorted(FIXTURES.glob(pattern))
}


def all_findings(program):
    return [(path, each) for path in sorted(program.rglob("*.py")) for each in findings(path)]


@pytest.mark.parametrize("program", each_of(CORRECT))
def test_correct_program_gets_no_finding(program):
    assert [(each.code, each.location.line) for _, each in all_findings(program)] == []


@pytest.mark.parametrize("case", expecting_failures("missed_bugs", PAIRS))
def test_bug_is_reported_on_a_marked_line_by_its_rule(case):
    (code,) = re.findall(r'(?m)^code = "(TL\d+)"', (case / "case.toml").read_text())
    marked = {
        (path.name, number, code)
        for path in (case / "bug").rglob("*.py")
        for number, line in enumerate(path.read_text().split("\n"), 1)
        if "# <- bug" in line
    }
    found = set()
    for path, each in all_findings(case / "bug"):
        found.add((path.name, each.location.line, each.code))
        if inner := re.search(r"(\w+\.py):(\d+)", each.message):
            found.add((inner[1], int(inner[2]), each.code))
    assert marked & found, found


def test_the_body_of_a_kernel_is_not_python(tmp_path):
    kernel = "def relu(x):\n    zero = 0.0\n    return torch.where(x > 0, x, zero.to(x.dtype))\n"
    head, path = "import torch\nimport triton\n", tmp_path / "main.py"
    assert [each.code for each in findings(path, head + kernel)] == ["TL112"]
    assert not findings(path, f"{head}@triton.jit\n{kernel}")
