"""For each case of a rule, real torch shows the declared symptom, and the fix ends it."""

import re
import warnings

import pytest

from tests.linting import FIXTURES, fixed
from torchlint.engine.analysis import trace_of
from torchlint.engine.placement import findings_in
from torchlint.project.loader import Project, parsed
from torchlint.rules.registry import all_rules
from torchlint.syntax.reading import from_bytes

torch = pytest.importorskip("torch")

SETUP = """\
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
x, i, w = torch.rand(2, 3), torch.arange(3), torch.ones(2, requires_grad=True)
"""


def complaints(program):
    """The exception of a program, and its warnings."""
    torch.set_warn_always(True)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        try:
            exec(program, {})
        except Exception as error:
            return f"{type(error).__name__}: {error}", ""
        finally:
            torch.set_warn_always(False)
    return "", " ".join(f"{each.category.__name__}: {each.message}" for each in given)


@pytest.mark.parametrize("line", (FIXTURES / "symptoms.txt").read_text().splitlines())
def test_symptom_shows_and_the_fix_ends_it(line, tmp_path):
    code, statement = line.split(" ", 1)
    path, program, project = tmp_path / "main.py", SETUP + statement, Project(())
    trace = trace_of(parsed(from_bytes(path, program.encode())), project, (2, 13))
    (rule, finding), *_ = findings_in(trace, [all_rules()[code]])
    error, warning = complaints(program)
    assert any(
        re.search(each.options[0], warning if each.probe == "warns" else error)
        for each in (finding.symptom or rule.symptom).alternatives
        if each.options
    ), error or warning
    if finding.fix:
        assert complaints(fixed(path, program, [code]))[0] == ""
