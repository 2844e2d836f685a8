"""The model and the simulated GPU, held against what a CUDA build of torch does."""

import subprocess
import sys

import pytest

from tests.expected import expecting_failures
from tests.linting import FIXTURES, findings

TABLE, SETTING = FIXTURES / "cuda/statements.tsv", FIXTURES / "cuda/setting.py"


def outcomes(table):
    return dict(reversed(row.split("\t")) for row in table.splitlines()[1:])


ON_CUDA = outcomes(TABLE.read_text())
REFUSED = {statement: statement for statement, outcome in ON_CUDA.items() if outcome != "ok"}


def errors(statement):
    found = findings(SETTING, f"{SETTING.read_text()}{statement}\n")
    return [each.message for each in found if each.severity == "error"]


@pytest.mark.parametrize("statement", [each for each in ON_CUDA if each not in REFUSED])
def test_what_cuda_runs_is_no_error(statement):
    assert errors(statement) == []


@pytest.mark.parametrize("statement", expecting_failures("missed_on_cuda", REFUSED))
def test_what_cuda_refuses_is_an_error(statement):
    assert errors(statement)


def differing(*flags):
    command = [sys.executable, FIXTURES.parent / "scripts/cuda/record.py", *flags, TABLE]
    seen = outcomes(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert seen.keys() == ON_CUDA.keys()
    return [each for each in ON_CUDA if seen[each] != ON_CUDA[each]]


def test_simulated_gpu_raises_as_cuda_does():
    """It neither pins nor forks: the probe of TL506 looks at a loader's samples in their place."""
    pytest.importorskip("torch")
    assert differing("--simulated") == [
        "next(iter(DataLoader(TensorDataset(gpu), pin_memory=True)))",
        "next(iter(DataLoader(TensorDataset(gpu), num_workers=1)))",
    ]


@pytest.mark.gpu
def test_real_gpu_agrees_with_the_table():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no CUDA device")
    assert differing() == []
