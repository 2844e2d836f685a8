"""New syntax costs at most its own statement, and another framework only its own values."""

import libcst
import pytest

from tests.command import BUG, HEAD

needs_new_parser = pytest.mark.skipif(not hasattr(libcst, "LazyImport"), reason="an old libcst")
INDEXED = "print(torch.ones(3).mean()[0])\n"


@needs_new_parser
@pytest.mark.parametrize("line", ["lazy import torch", "lazy from torch import nn; import torch"])
def test_a_lazy_import_is_an_import(torchlint, line):
    torchlint.write("a.py", f"{line}\n{INDEXED}")
    assert torchlint("a.py").found == ["a.py:2:7 TL110"]


@needs_new_parser
def test_an_unknown_statement_is_named_and_the_rest_is_checked(torchlint):
    unknown = "merged = {**each for each in ({'#': 1},)}  # 'note\n"
    torchlint.write("a.py", HEAD + unknown + BUG)
    result = torchlint("a.py")
    assert [each.split()[1] for each in result.found] == ["TL002", "TL130"]
    assert "a.py:3:1: TL002 not checked: this statement has syntax" in result.out


@pytest.mark.parametrize(
    "head",
    [
        '"""Ported from:\nimport chainer\n"""\nfrom common import torch\n',
        "from common import *\nimport mxnet\n",
        "import paddle\ntry: import torch\nexcept ImportError: raise\n",
    ],
)
def test_torch_is_checked_beside_another_framework(torchlint, head):
    torchlint.write("common.py", "import torch\n")
    torchlint.write("a.py", head + INDEXED)
    assert [each.split()[1] for each in torchlint("a.py").found] == ["TL110"]


@pytest.mark.parametrize("head", ["import paddle\n", "import paddle, torch\n"])
def test_the_values_of_another_framework_are_no_tensors(torchlint, head):
    text = "x = paddle.ones([2, 3]).unsqueeze(0)\nx.transpose(perm=[0, 2, 1]).softmax(0).sum()[0]\n"
    torchlint.write("a.py", head + text)
    assert torchlint("a.py").found == []


@pytest.mark.parametrize(
    "line", ["assert(a if b else c)", "d = not(lambda: 1)", "(a if b else c)or d"]
)
def test_a_keyword_may_touch_a_parenthesis(torchlint, line):
    torchlint.write("a.py", f"import torch\n{line}\n{INDEXED}")
    assert [each.split()[1] for each in torchlint("a.py").found] == ["TL110"]
