"""What is reported at which target version, and what is left alone."""

import pytest

from tests.versions.linting import EVERY, findings
from torchlint.libraries.pytorch.versions.table import label, newest

HEAD = "import torch\nimport torch.nn.functional as F\nfrom torch import nn, optim\n"
BEYOND_THE_TABLE = label((newest()[0], newest()[1] + 1))


@pytest.mark.parametrize(
    ("code", "version", "expected"),
    [
        ("torch.eig(a)", "2.13", "TL132 `torch.eig` was removed in torch 1.13"),
        ("torch.eig(a)", "1.12", "TL133 `torch.eig` is deprecated since torch 1.9"),
        ("torch.eig(a)", BEYOND_THE_TABLE, "TL132 `torch.eig` was removed"),
        ("torch.gesv(b, a)", "2.13", "use `torch.linalg.solve`"),
        ("torch.fft(a, 2)", "2.13", "TL132 `torch.fft` was removed in torch 1.8"),
        ("a.symeig()", "2.13", "TL132 `Tensor.symeig` was removed in torch 2.0"),
        ("from torch import rfft as f", "2.13", "TL132 `torch.rfft` was removed"),
        ("import torch.legacy.nn", "2.13", "TL132 `torch.legacy` was removed"),
        ("from torch._six import inf", "2.0", "use `math.inf`"),
        ("from torchvision.transforms.functional_tensor import crop", "2.2", "TL132"),
        ("from torch.autograd.gradcheck import zero_gradients", "2.13", "TL132"),
        ("torch.cuda.amp.autocast()", "2.4", "TL133"),
        ("torch.compile(model)", "1.13", "TL134 `torch.compile` needs torch 2.0"),
        ("import torch.nn.attention", "2.0", "TL134"),
        ("nn.Conv2D(1, 1, 1)", "2.13", "TL135 `torch.nn` has no `Conv2D`; did you mean `Conv2d`?"),
        ("torch.cuda.is_avaliable()", "2.13", "did you mean `is_available`?"),
        ("from torch.utils.data import Dataloader", "2.13", "did you mean `DataLoader`?"),
        ("optim.SGD(p, lr=1, momentun=0)", "2.13", "did you mean `momentum`?"),
        ("optim.Adam(p, fused=True)", "1.12", "TL136 `fused` of `optim.Adam` needs torch 1.13"),
        ("optim.lr_scheduler.StepLR(o, 1, verbose=True)", "2.7", "TL136"),
        ("optim.lr_scheduler.StepLR(o, 1, verbose=True)", "2.6", "TL138"),
        ("nn.Linear(3)", "2.13", "TL137 `nn.Linear` is missing `out_features`"),
        ("nn.Linear(3, 4, in_features=5)", "2.13", "gets `in_features` twice"),
        ("torch.cat(a, b, 1)", "2.13", "takes at most 2 positional arguments but gets 3"),
        ("class A(nn.Linear):\n def __init__(s): super().__init__(1, 2, bais=0)", "2.13", "`bias`"),
        ("torch.load(path)", "2.5", "TL141"),
        ("F.log_softmax(x)", "2.13", "TL144 `F.log_softmax` without `dim`"),
        ("loss.backward(retain_variables=True)", "0.4", "TL130"),
    ],
)
def test_reported(code, version, expected):
    [found] = findings(HEAD + code, version)
    assert expected in found


@pytest.mark.parametrize(
    ("code", "version"),
    [
        ("torch.eig(a)", "1.8"),
        ("torch.cuda.amp.autocast()", "2.3"),
        ("torch.fft.fft(a)", "2.13"),
        ("torch.brand_new(a); nn.Linear(1, 2, brand_new=1); nn.ReLU(1, 2, 3)", BEYOND_THE_TABLE),
        ("torch.distributed.ProcessGroupNCCL; torch.cuda.nccl; torch.npu.current_device()", "2.13"),
        ("torch.BFloat16Tensor; torch._C._anything", "1.13"),
        (
            "torch.cat([a, b], axis=1); torch.zeros(2, 3, 4); a = torch.sum(a, 0, keepdims=True)",
            "2.13",
        ),
        ("nn.Linear(*sizes); nn.Conv2d(3, **options)", "2.13"),
        ("torch.ones(2).items(); torch.ones(2).to_local(); nn.ReLU().predict()", "2.13"),
        ("torch.mine = f\ntorch.mine(a)", "2.13"),
        ("def f(torch):\n    return torch.eig(a)", "2.13"),
        ("class A:\n def symeig(s): ...\nA().symeig()", "2.13"),
        ("torch.load(path)", "2.6"),
        ("torch.load(path, weights_only=False); torch.load(path, **options)", "2.4"),
        ("F.softmax(x, 1); nn.Softmax(-1); F.softmax(x, **options)", "0.4"),
        ("F.mse_loss(a, b, size_average=average, reduce=reduce, reduction=how)", "2.13"),
        ("torch.autograd.Variable(x, volatile=True).backward(retain_variables=True)", "0.3"),
        ("class G(torch.autograd.Function): ...\nG().apply(x); G.apply(x)", "2.13"),
    ],
)
def test_left_alone(code, version):
    assert findings(HEAD + code, version) == []


@pytest.mark.parametrize(
    "code",
    [
        "if hasattr(torch, 'symeig'):\n    torch.symeig(a)",
        "if torch.__version__ < '1.9':\n    torch.symeig(a)",
        "e = torch.linalg.eigh(a) if parse(torch.__version__) > x else torch.symeig(a)",
        "OLD = int(torch.__version__[0]) < 2\ndef f():\n    if OLD:\n        torch.symeig(a)",
        "def f():\n    if hasattr(torch, 'linalg'):\n        return 1\n    return torch.symeig(a)",
        "from compat import TORCH_GE_1_9\nif not TORCH_GE_1_9:\n    torch.symeig(a)",
        "try:\n    from torch import rfft\nexcept ImportError:\n    rfft = None\nrfft(a, 1)",
        "try:\n    from torch import inf\nexcept ImportError:\n    from torch._six import inf",
    ],
)
def test_guards_are_honoured(code):
    assert findings(HEAD + code) == []


@pytest.mark.parametrize(
    "code",
    [
        "if args.fast:\n    torch.symeig(a)",
        "if numpy.__version__ < '2':\n    torch.symeig(a)",
        "try:\n    torch.symeig(a)\nexcept KeyboardInterrupt:\n    pass",
    ],
)
def test_other_conditions_are_no_guards(code):
    assert [each[:5] for each in findings(HEAD + code)] == ["TL132"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("torch.norm(a)", "TL950"),
        ("from torch.utils.data._utils.collate import default_collate", "TL950"),
        ("torch.load(path)", "TL951"),
        ("import torchvision.models as models", "TL952"),
        ("def test_op():\n    torch.library.Library('a', 'DEF')", "TL953"),
    ],
)
def test_opt_in(code, expected):
    assert findings(HEAD + code) == []
    assert [each[:5] for each in findings(HEAD + code, select=EVERY)] == [expected]
