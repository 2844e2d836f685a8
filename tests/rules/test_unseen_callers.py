"""A working file, and a caller that the check never sees, print the same after the safe fixes."""

from textwrap import dedent

import pytest

from tests.linting import findings, fixed, printed

pytest.importorskip("torch")

SETUP = """\
import sys
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
x = torch.rand(3, 3)
"""
# The rule, the checked file, and the caller.
PROGRAMS = {
    "quotes in an f-string": ("TL138", 'print(f"{F.mse_loss(x, -x, size_average=False):.2f}")', ""),
    "f-string that prints its code": ("TL139", 'print(f"{Variable(x * 2)=}")', ""),
    "brace at the start of a field": ("TL139", 'print(f"{Variable({0: x}[0])}")', ""),
    "later import in the function": (
        "TL950",
        """
        def f():
            y = F.sigmoid(x)
            import torch.nn.init
            return y
        """,
        "print(f())",
    ),
    "import of a global": (
        "TL139",
        """
        def f():
            global V
            from torch.autograd import Variable as V
        """,
        "f(); print(V)",
    ),
    "text after a deleted statement": (
        "TL139",
        """
        def f():
            from torch.autograd import Variable
            'a remark'
        """,
        "print(f.__doc__)",
    ),
    "factor under a test": (
        "TL950",
        """
        if x.sum() > 0:
            u, s, v = torch.svd(x)
        """,
        "print(v)",
    ),
    "factor in a class": (
        "TL950",
        """
        class Basis:
            u, s, v = torch.svd(x)
        """,
        "print(Basis.v)",
    ),
    "factor among the locals": (
        "TL950",
        """
        def f():
            u, s, v = torch.svd(x)
            return locals()
        """,
        "print(f()['v'])",
    ),
    "sparse triangle": (
        "TL133",
        """
        def f(a):
            return torch.triangular_solve(x, a)[0]
        """,
        "print(f(torch.eye(3).to_sparse_csr()))",
    ),
    "digits of singular values": ("TL950", "print(torch.svd(torch.rand(30, 20))[1].tolist())", ""),
    "class called inside isinstance": (
        "TL139",
        """
        w = torch.ones(2, requires_grad=True)
        isinstance(rows := list(map(Variable, [w * 2])), list)
        """,
        "print(rows)",
    ),
    "constructor of a base": (
        "TL133",
        """
        class Scaler(torch.cpu.amp.GradScaler):
            def __init__(self):
                torch.cpu.amp.GradScaler.__init__(self, 4.0)
        """,
        "print(Scaler().get_scale())",
    ),
    "autocast inside one without a cache": (
        "TL133",
        """
        with torch.autocast('cpu', cache_enabled=False), torch.cpu.amp.autocast():
            print(torch.is_autocast_cache_enabled())
        """,
        "",
    ),
    "walrus in autocast": (
        "TL133",
        """
        with torch.cpu.amp.autocast(on := True):
            print(on)
        """,
        "",
    ),
    "range with an optional dtype": (
        "TL133",
        """
        def f(dtype=None):
            return torch.range(0, 3, dtype=dtype)
        """,
        "print(f(), f(torch.long))",
    ),
    "range of large numbers": (
        "TL133",
        "print(torch.range(1000000000000000, 1000000000000002, dtype=torch.long))",
        "",
    ),
    "wrapped under no_grad once": (
        "TL139",
        """
        w = torch.ones(2, requires_grad=True)
        def f():
            return Variable(w * 2)
        with torch.no_grad():
            f()
        """,
        "print(f())",
    ),
    "wrapped output of a frozen layer": (
        "TL139",
        """
        layer = nn.Linear(1, 1).requires_grad_(False)
        def f():
            return Variable(layer(torch.ones(1)))
        f()
        """,
        "layer.requires_grad_(True); print(f())",
    ),
    "wrapped element": (
        "TL139",
        """
        rows = [torch.ones(2)]
        first = Variable(rows[0])
        """,
        "first.requires_grad_(); print(rows)",
    ),
    "wrapped result of an own method": (
        "TL139",
        """
        class Pool:
            def new(self, a, b):
                return torch.ones(a, b, requires_grad=True) * 2
        print(Variable(Pool().new(1, 2)))
        """,
        "",
    ),
    "wrapped spread tensor": (
        "TL139",
        "print(Variable(torch.FloatTensor(*[torch.ones(2, requires_grad=True)])))",
        "",
    ),
    "wrapped attribute that starts as None": (
        "TL139",
        """
        class State:
            def __init__(self):
                self.h = None
            def get(self):
                return Variable(self.h)
        """,
        "print(State().get())",
    ),
    "factory with spread keywords": (
        "TL905",
        """
        def f(**options):
            return torch.ones(2, **options).double()
        f()
        """,
        "print(f(dtype=torch.half))",
    ),
    "softmax that others import": (
        "TL144",
        """
        layer = nn.Softmax()
        layer(x)
        """,
        "print(layer(x[None]))",
    ),
    "device entered by its name": (
        "TL104",
        """
        device = torch.device('meta')
        with device:
            print(torch.FloatTensor([1, 2]))
        """,
        "",
    ),
    "view as a dtype": (
        "TL527",
        """
        def f(a, how):
            return a.t().view(how)
        def g():
            return f(x, -1)
        """,
        "print(f(x, torch.int32))",
    ),
    "export of any dtype": (
        "TL740",
        """
        def f(a):
            return torch.relu(a).numpy()
        def g():
            return f(x.bfloat16())
        """,
        "print(f(x.double()).dtype)",
    ),
    "array under a default device": (
        "TL106",
        """
        def f(a):
            return torch.from_numpy(a)
        def g():
            return f([1.0])
        """,
        "with torch.device('meta'): print(f(np.ones(2)))",
    ),
    "index from a caller": (
        "TL110",
        """
        def f(a, i):
            return torch.relu(a).sum()[i]
        def g():
            return f(x, 0)
        """,
        "print(f(x, None))",
    ),
    "flip of no axis": (
        "TL605",
        """
        a = np.ones(3)
        def f(axes):
            return torch.from_numpy(np.flip(a, axes))
        if len(sys.argv) > 99:
            f(0)
        """,
        "f(()).zero_(); print(a)",
    ),
    "loader with a fallback": (
        "TL602",
        """
        def f(sampler):
            return torch.utils.data.DataLoader(range(4), shuffle=True, sampler=sampler)
        try:
            loader = f(torch.utils.data.SequentialSampler(range(4)))
        except ValueError:
            loader = f(None)
        """,
        "print(list(loader))",
    ),
    "tuple that others import": (
        "TL401",
        """
        out = nn.LSTM(3, 3)(x)
        if len(sys.argv) > 99:
            torch.relu(out)
        """,
        "print(len(out))",
    ),
    "module named like its function": (
        "TL146",
        """
        class Double(torch.autograd.Function):
            @staticmethod
            def forward(ctx, a):
                return a * 2
        double = Double.apply
        class Double(nn.Module):
            def forward(self, a):
                return double(a)
        print(Double()(x))
        """,
        "",
    ),
    "device deleted": (
        "TL501",
        """
        device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
        layer = nn.Linear(3, 3).to(device)
        del device
        print(layer(x))
        """,
        "",
    ),
    "device hidden by an import": (
        "TL501",
        """
        device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
        layer = nn.Linear(3, 3).to(device)
        from torch import device
        print(layer(x))
        """,
        "",
    ),
    "device rebound for the next pass": (
        "TL501",
        """
        device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
        layer = nn.Linear(3, 3).to(device)
        for _ in sys.path:
            print(layer(torch.ones(3)))
            device = 'phone'
        """,
        "",
    ),
    "variable named next": (
        "TL501",
        """
        layer, next = nn.Linear(3, 3), 1
        if torch.cuda.is_available():
            layer.cuda()
        print(layer(x))
        """,
        "",
    ),
    "rank that the machine picks": (
        "TL144",
        """
        x = torch.rand(2,3) if torch.cuda.is_available() else torch.rand(2,3,2)
        print(F.softmax(x))
        """,
        "",
    ),
    "sizes that the machine picks": (
        "TL104",
        """
        n = 2 if torch.cuda.is_available() else [1., 2., 3.]
        print(torch.FloatTensor(n).zero_())
        """,
        "",
    ),
    "type that the machine picks": (
        "TL112",
        """
        t = 1.0 if torch.cuda.is_available() else torch.ones(())
        print(t.item())
        """,
        "",
    ),
    "dtype that the machine picks": (
        "TL544",
        """
        x = torch.ones(2, dtype=torch.long if torch.cuda.is_available() else torch.float64)
        print(x.mean())
        """,
        "",
    ),
    "dtype that a helper picks by the machine": (
        "TL544",
        """
        def kind():
            if torch.cuda.is_available():
                return torch.long
            return torch.float64
        print(torch.ones(2, dtype=kind()).mean())
        """,
        "",
    ),
    "shape of an array": ("TL104", "print(torch.FloatTensor(np.ones((2, 3)).shape))", ""),
    "setting that an importer changes": (
        "TL544",
        """
        DT = torch.long
        def f(): return torch.ones(2, dtype=DT).mean()
        def g(): return f()
        """,
        "DT = torch.float64; print(f())",
    ),
    "list with a second name": (
        "TL112",
        """
        def f(x, k):
            vals = [1.0]
            other = vals
            if k: other[0] = x
            return vals[0].item()
        def g(): return f(1, False)
        """,
        "print(f(torch.tensor(3.), True))",
    ),
    "list that a callback fills": (
        "TL112",
        """
        def f(x, fill):
            vals = [1.0]
            fill(vals)
            return vals[0].item()
        def g(): return f(1, lambda v: None)
        """,
        "print(f(1, lambda v: v.insert(0, torch.tensor(3.))))",
    ),
    "dimensions behind a star": (
        "TL110",
        """
        def f(a, *dims):
            return torch.relu(a).sum(*dims)[0]
        def g(): return f(torch.ones(2,2))
        """,
        "print(f(torch.ones(2,2), 0))",
    ),
    "alias that only an importer reads": (
        "TL107",
        """
        w = torch.rand(2, requires_grad=True)
        y = torch.tanh(w)
        d = y.data
        """,
        "d.mul_(1); y.sum().backward(); print(w.grad)",
    ),
    "factor that a caller trains": (
        "TL107",
        """
        w = torch.ones(2, requires_grad=True); k = torch.ones(2)
        def f(k):
            y = torch.tanh(w)
            z = (y.data * k).sum()
            y.add_(1)
            return z
        f(k)
        """,
        "k.requires_grad_(); f(k).backward(); print(k.grad)",
    ),
    "layer that a move hands on": (
        "TL950",
        """
        def mk():
            return nn.UpsamplingBilinear2d(scale_factor=2).to("cpu")
        print(isinstance(mk(), nn.UpsamplingBilinear2d))
        """,
        "",
    ),
    "array under a byte mask": (
        "TL120",
        """
        def pick(x, k):
            return x[k.byte()]
        print(pick(torch.arange(4.), torch.tensor([1,0,1,0])))
        """,
        "print(pick(np.arange(4.), torch.tensor([1,0,1,0])))",
    ),
    "text that is repeated": (
        "TL301",
        """
        import sys
        best = "inf"
        print(len(best), best * 2)
        if len(sys.argv) > 50:
            if torch.ones(()).item() < best: print(1)
        """,
        "",
    ),
    "attribute that the machine sets": (
        "TL112",
        """
        class Box:
            pass
        box = Box()
        box.total = torch.ones(())
        if torch.cuda.is_available():
            box.total = 1.0
        print(box.total.item())
        """,
        "",
    ),
    "entry that a helper sets by the machine": (
        "TL112",
        """
        box = {"total": torch.ones(())}
        def prepare():
            if torch.cuda.is_available():
                box["total"] = 1.0
        prepare()
        print(box["total"].item())
        """,
        "",
    ),
    "operand that the machine picks": (
        "TL112",
        """
        total = (torch.cuda.is_available() and 1.0) or torch.ones(())
        print(total.item())
        """,
        "",
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PROGRAMS)
def test_safe_fixes_keep_what_is_printed(name, tmp_path):
    code, text, caller = map(dedent, PROGRAMS[name])
    path, before = tmp_path / "lib.py", f"{SETUP}{text}\n"
    assert findings(path, before, [code])
    assert printed(fixed(path, before, [code], unsafe=False) + caller) == printed(before + caller)


@pytest.mark.parametrize(
    "write",
    [
        "x.t().view(-1).data.zero_()",
        "flat = x.t().view(-1)\nhead = flat[:2]\nhead.zero_()",
        "def clear(part):\n    part.zero_()\nclear(x.t().view(-1))",
        "sys.flat = x.t().view(-1)\ndef clear():\n    sys.flat[0] = 0",
    ],
)
def test_a_view_that_is_written_to_gets_no_copy(write, tmp_path):
    (found,) = findings(tmp_path / "lib.py", f"{SETUP}{write}\n", ["TL527"])
    assert found.fix is None


def test_a_move_to_the_gpu_leaves_a_fix_safe(tmp_path):
    text = f"{SETUP}x = x.to('cuda' if torch.cuda.is_available() else 'cpu')\nF.softmax(x)\n"
    (found,) = findings(tmp_path / "lib.py", text, ["TL144"])
    assert found.fix.safe
