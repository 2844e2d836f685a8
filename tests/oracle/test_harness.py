"""The harness notices each kind of false claim."""

import pytest

from tests.differential import HEADER, torch
from tests.oracle.claims import claims_about
from tests.oracle.harness import judge

# The model is shown the program with one filling, and torch runs it with the other.
LIES = {
    "shape": ("x = torch.ones({})", "2", "3", "`x` is shape (3,), not (2,)"),
    "dtype": ("x = torch.ones(2).{}()", "long", "half", "`x` is dtype float16, not int64"),
    "grad": ("x = torch.ones(2, requires_grad={})", "False", "True", "requires_grad True, not"),
    "mode": ("x = nn.Dropout()\nx.{}()\ny = x", "train", "eval", "`y` is training False, not True"),
    "constant": ("x = {}", "1", "2", "`x` is 2, not 1"),
    "type": ("x = {}", "1", "1.0", "`x` is 1.0, not 1"),
    "length": ("x = [1]\nx.{}\ny = x", "append(1)", "clear()", "`y` is 0 items, not 2"),
    "element": ("x = 1, [{}]", "2", "3", "`x` is at [1] at [0] 3, not 2"),
    "alternatives": ("x = 'a' if hidden(0) else {}", "'b'", "'c'", "`x` is 'c', not"),
    "later visit": ("for x in ('a', {}):\n pass", "'b'", "'c'", "`x` is 'c', not"),
    "reachability": ("if {}:\n print()", "False", "True", "line 5: it ran, and is held unreach"),
    "fault": ("torch.ones(2) + torch.ones({})", "3", "2", "line 4: it ran cleanly, against"),
}


@pytest.mark.parametrize(("program", "shown", "real", "expected"), LIES.values(), ids=LIES)
def test_false_claim_is_noticed_and_true_one_is_not(program, shown, real, expected, tmp_path):
    path, text = tmp_path / "main.py", HEADER + program
    claims = claims_about(path, text.format(shown))
    assert judge(path, text.format(shown), claims).contradictions == []
    assert expected in "\n".join(judge(path, text.format(real), claims).contradictions)


def test_endless_program_is_stopped(tmp_path):
    text = "while True:\n try:\n  x = 1\n except Exception:\n  pass"
    verdict = judge(tmp_path / "main.py", text)
    assert verdict.error and verdict.judged and not verdict.contradictions


def test_program_leaves_torch_as_it_was(tmp_path):
    text = HEADER + "torch.set_default_dtype(torch.float64)\ntorch.set_grad_enabled(False)"
    assert judge(tmp_path / "main.py", text).error is None
    assert torch.get_default_dtype() is torch.float32 and torch.is_grad_enabled()
