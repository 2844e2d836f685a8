import os

import pytest

from tests.command import BUG, HEAD, notebook
from torchlint.syntax import limits, reading


def nested_blocks(depth):
    return "".join(" " * level + "if n:\n" for level in range(depth)) + " " * depth + "pass"


SHAPES = {
    "sum": (lambda n: "n = " + " + ".join(["n"] * (n + 1)), limits.CHAIN, "chains"),
    "calls": (lambda n: "n = x" + ".abs()" * (n // 2), limits.CHAIN, "chains"),
    "conditions": (lambda n: "n = (n" + "\nand n" * (n - 1) + ")", limits.CHAIN, "chains"),
    "lambdas": (lambda n: "f = " + "lambda a, b: " * n + "a", limits.CHAIN, "chains"),
    "f-string": (lambda n: "s = f'{" + "n + " * (n - 1) + "n}'", limits.CHAIN, "chains"),
    "brackets": (lambda n: "n = " + "abs(" * n + "1" + ")" * n, limits.NESTING, "brackets"),
    "branches": (lambda n: "if n: pass" + "\nelif n: pass" * n, limits.BRANCHES, "`elif`"),
}


@pytest.mark.parametrize(("make", "limit", "cause"), SHAPES.values(), ids=SHAPES)
def test_checked_at_the_limit_and_refused_past_it(torchlint, make, limit, cause):
    for name, size in {"at": limit, "over": limit + 2, "way_over": limit * 15}.items():
        torchlint.write(f"{name}.py", f"{HEAD}{BUG}n = int(input())\n{make(size)}\n")
    result = torchlint("--jobs", "1", "--select", "TL130")
    at, over, way_over = result.out.splitlines()
    assert at.startswith("at.py:3:18: TL130")
    assert over.startswith("over.py:") and "TL002" in over and cause in over
    assert "TL002" in way_over
    assert result.status == 1


def test_blocks_nest_as_deep_as_python_allows(torchlint):
    for name, depth in {"at": 99, "way_over": 1500}.items():
        torchlint.write(f"{name}.py", f"{HEAD}{BUG}n = int(input())\n{nested_blocks(depth)}\n")
    assert torchlint("--select", "TL130").found == ["at.py:3:18 TL130", "way_over.py:105:1 TL001"]


def test_wide_code_and_long_text_are_not_deep(torchlint):
    wide = "table = [" + "-1.5, " * 5000 + "]\n" + "s = '" + "((+" * 5000 + "'  # " + "(" * 500
    torchlint.write("a.py", f"{HEAD}{BUG}{wide}\n")
    assert torchlint().found == ["a.py:3:18 TL130"]


def test_size_limits(torchlint, monkeypatch):
    torchlint.write("long.py", "#" * (limits.CODE_CHARACTERS + 1))
    assert "long.py:1:1: TL002 not checked: it has more than 2,000,000" in torchlint().out
    monkeypatch.setattr(reading, "FILE_BYTES", 1_000_000)
    assert "it is larger than 1 MB" in torchlint().out


def test_a_notebook_s_outputs_are_not_code(torchlint):
    picture = {"cell_type": "markdown", "source": "A" * (limits.CODE_CHARACTERS + 1)}
    torchlint.write("a.ipynb", notebook(picture, HEAD + BUG))
    assert torchlint().found == ["a.ipynb:cell 2:3:18 TL130"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_and_a_dangling_link_are_named(torchlint):
    os.mkfifo("pipe.py")
    os.symlink("nowhere.py", "link.py")
    assert torchlint().out.splitlines() == [
        "link.py:1:1: TL002 not checked: it links to nowhere.py: no such file or directory",
        "pipe.py:1:1: TL002 not checked: it is not a regular file",
    ]
