from pathlib import Path

import pytest

from torchlint.syntax.names import names_in
from torchlint.syntax.parsing import parse
from torchlint.syntax.reading import from_text


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("import torch as t\nt.probe", "torch.probe"),
        ("import torch.nn\ntorch.nn.probe", "torch.nn.probe"),
        ("from torch.nn import functional as G\nG.probe()", "torch.nn.functional.probe"),
        ("import torch\nT = torch.cuda\ndef f(): return T.probe", "torch.cuda.probe"),
        ("try: import torch as t\nexcept ImportError: t = None\nt.probe", "torch.probe"),
        ("def f():\n    global t\n    import torch as t\nt.probe", "torch.probe"),
        ("import torch as t\nclass A:\n    t = 1\n    def f(self): t.probe", "torch.probe"),
        ("import torch as t\n[t for t in ts]\nt.probe", "torch.probe"),
        ("import torch as t\ndef f(t=t.probe): pass", "torch.probe"),
        ("from . import torch\ntorch.probe", "..torch.probe"),
        ("F.probe", "torch.nn.functional.probe"),
        ("from helpers import *\ntorch.probe", "torch.probe"),
        ("from helpers import *\nnn.probe", None),
        ("from helpers import *\nF.probe", None),
        ("import torch as t\ndef f(t): t.probe", None),
        ("import torch as t\nlambda t: t.probe", None),
        ("import torch as t\n[t.probe for t in ts]", None),
        ("import torch as t\nfor t, _ in ts: t.probe", None),
        ("import torch as t\nwith f() as t: t.probe", None),
        ("import torch as t\n[(t := v) for v in ts]\nt.probe", None),
        ("import torch as t\ndef f():\n    global t\n    t = 1\nt.probe", None),
        ("if c: import torch as t\nelse: import numpy as t\nt.probe", None),
        ("a = b\nb = a\na.probe", None),
    ],
)
def test_meaning(text, meaning):
    names = names_in(parse(from_text(Path("example.py"), text)))
    found = [each for each in names.references if each.dotted.endswith("probe")]
    assert [each.dotted for each in found] == ([meaning] if meaning else [])
    for each in found:
        assert names.dotted(each.node.value) == meaning.removesuffix(".probe")


def test_an_assigned_attribute_is_patched_and_not_read():
    names = names_in(parse(from_text(Path("example.py"), "import torch\ntorch.extra = 1")))
    assert names.patched == {"torch.extra"}
    assert [each.dotted for each in names.references] == ["torch"]
