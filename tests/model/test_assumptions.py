"""A finding names what it assumes, and goes when that is no longer trusted."""

from pathlib import Path

import pytest

from tests.linting import FIXTURES, findings
from torchlint.domain.assumptions import TRUSTED, Assumption
from torchlint.engine.analysis import trace_of
from torchlint.engine.catalog import catalog
from torchlint.engine.placement import findings_in
from torchlint.project.loader import Project
from torchlint.syntax import parsing, reading

HEAD = "import argparse, sys, torch, elsewhere\nfrom torch import nn\n"
PROGRAMS = {
    Assumption.OPTION_DEFAULT: (
        "parser = argparse.ArgumentParser()\nparser.add_argument('--width', type=int, default=8)\n"
        "nn.Linear(parser.parse_args().width, 2)(torch.ones(3, 5))",
        "`--width` keeps its default",
    ),
    Assumption.LOOP_RUNS: (
        "x = torch.ones(4)\nfor line in sys.stdin:\n    x = torch.ones(5)\nx + torch.ones(4)",
        "the loop over `sys.stdin` runs",
    ),
    Assumption.STATE_KEPT: (
        "x = torch.ones(5)\nsize = elsewhere.measure(x)\nx + torch.ones(4)",
        "`elsewhere.measure` does not change what it is given",
    ),
    Assumption.ROLE_BY_USE: (
        "rows = elsewhere.load()\nrows.permute(1, 0).permute(2, 0, 1)",
        "`rows` is the torch object that its use suggests",
    ),
    Assumption.INVENTED_CALLER: (
        "class Net(nn.Module):\n    def forward(self, x):\n        return x + torch.ones(3)",
        "`forward`, which nothing here calls, is used as usual",
    ),
    Assumption.GPU_MACHINE: (
        "x = torch.ones(3)\nif torch.cuda.is_available():\n    x = x.cuda()\nx + torch.ones(3)",
        "the program runs on a GPU",
    ),
}


def found(text, trusted):
    module = parsing.parse(reading.from_bytes(Path("p.py"), text.encode()))
    rules = [each for each in catalog().values() if not each.opt_in]
    trace = trace_of(module, Project(), (2, 13), trusted=trusted)
    return [finding for _, finding in findings_in(trace, rules)]


@pytest.mark.parametrize("assumption", PROGRAMS, ids=lambda each: each.label)
def test_a_finding_names_the_assumption_that_it_goes_with(assumption):
    text, words = PROGRAMS[assumption]
    [finding] = found(HEAD + text, TRUSTED)
    assert (assumption.label, words) in finding.assumptions
    assert found(HEAD + text, TRUSTED - {assumption}) == []


def test_a_certain_finding_assumes_nothing():
    [finding] = found(HEAD + "torch.ones(5) + torch.ones(4)", ())
    assert finding.assumptions == ()


def test_a_fix_for_a_guessed_tensor_is_not_safe():
    text = HEAD + "total = {}.softmax(0).sum()\nprint(total.data[0])"
    [known] = findings(FIXTURES / "p.py", text.format("torch.ones(2)"), ["TL110"])
    [guessed] = findings(FIXTURES / "p.py", text.format("elsewhere.load()"), ["TL110"])
    assert known.fix.safe
    assert not guessed.fix.safe
