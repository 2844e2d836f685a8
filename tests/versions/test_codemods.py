"""The codemods that torch 1.1 is no witness for: their text, and their effect on today's torch."""

import warnings
from textwrap import dedent

import pytest

from tests.versions.linting import EVERY, findings, migrated, run
from torchlint.engine.outcome import Action

HEAD = "import torch\nfrom torch import nn\n"
SETTING = """\
torch.manual_seed(0)
model = nn.Linear(3, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
x = torch.randn(3, 3)
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x.cuda(0, async=True)", "x.cuda(0, non_blocking=True)"),
        ('f"{torch.meshgrid(a)}"', """f"{torch.meshgrid(a, indexing='ij')}\""""),
        ("f'{torch.meshgrid(a)}'", """f'{torch.meshgrid(a, indexing="ij")}'"""),
        ("x.cuda(device_id=0)", "x.cuda(device=0)"),
        (
            "torch.cuda.amp.autocast(on)",
            'torch.amp.autocast("cuda", enabled=on, dtype=torch.float16)',
        ),
        ("torch.cuda.amp.GradScaler(enabled=on)", 'torch.amp.GradScaler("cuda", enabled=on)'),
        (
            "@torch.cuda.amp.custom_bwd\ndef f(): ...",
            '@torch.amp.custom_bwd(device_type="cuda")\ndef f(): ...',
        ),
        (
            "torch.set_default_tensor_type(torch.DoubleTensor)",
            "torch.set_default_dtype(torch.float64)",
        ),
        (
            "torch.set_default_tensor_type('torch.cuda.FloatTensor')",
            'torch.set_default_dtype(torch.float32)\ntorch.set_default_device("cuda")',
        ),
        ("torch.cuda.memory_cached(0)", "torch.cuda.memory_reserved(0)"),
        ("torch.distributed.reduce_op.SUM", "torch.distributed.ReduceOp.SUM"),
        ("type(h) == torch.autograd.Variable", "isinstance(h, torch.Tensor)"),
        ("type(h) is not torch.autograd.Variable", "not isinstance(h, torch.Tensor)"),
        ("isinstance(h, torch.autograd.Variable)", "isinstance(h, torch.Tensor)"),
        ("x = torch.ones(2)\nx = torch.autograd.Variable(x)\n", "x = torch.ones(2)\n"),
        (
            "def wrap(x): return torch.autograd.Variable(x)\nwrap(torch.ones(2))",
            "def wrap(x): return x.detach()\nwrap(torch.ones(2))",
        ),
        ("torch.autograd.Variable(a + b)", "(a + b).detach()"),
        ("torch.autograd.Variable(torch.zeros(3).cuda())", "torch.zeros(3).cuda()"),
    ],
)
def test_text(before, after):
    assert migrated(HEAD + before) == HEAD + after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("resnet50(pretrained=True)", 'resnet50(weights="IMAGENET1K_V1")'),
        ("resnet50(False)", "resnet50(weights=None)"),
        ("vgg16(pretrained=a.b)", 'vgg16(weights="IMAGENET1K_V1" if a.b else None)'),
        (
            "detection.ssd300_vgg16(pretrained=True, pretrained_backbone=False)",
            'detection.ssd300_vgg16(weights="COCO_V1", weights_backbone=None)',
        ),
    ],
)
def test_pretrained(before, after):
    head = "from torchvision import models\nmodels."
    assert migrated(head + before) == head + after
    assert migrated(head + before, "1.11") == head + before


@pytest.mark.parametrize(
    "code",
    [
        "x, lu = torch.solve(b, a)\nprint(lu)",
        "*x, _ = torch.solve(b, a)",
        "class Solved:\n    x, lu = torch.solve(b, a)",
        "torch.solve(*pair)[0]",
        "torch.irfft(a, 1)",
        "torch.rfft(a, rank)",
        "nn.functional.softmax(scores)",
        "for x in (torch.ones(2), torch.ones(2, 2)):\n    nn.functional.softmax(x)",
        "torch.range(start(), 3)",
        "torch.solve(b,  # right side\n    a)[0]",
        "def batch(x):\n    return torch.autograd.Variable(x, volatile=True)",
        "x = torch.autograd.Variable(x, volatile=True)\nmodel(x).sum().backward()",
    ],
)
def test_a_doubtful_form_is_reported_and_kept(code):
    assert findings(HEAD + code)
    assert migrated(HEAD + code) == HEAD + code


@pytest.mark.parametrize(
    "code",
    [
        "with torch.cpu.amp.autocast(True, torch.bfloat16):\n    result = model(x)",
        "with torch.cuda.amp.autocast(False):\n    result = model(x)",
        "result = torch.cuda.amp.GradScaler(enabled=False).scale(x)",
        "lu, pivots = torch.lu(x)\nresult = torch.lu_solve(x + 1, lu, pivots)",
        "from functorch import vmap\nresult = vmap(torch.sum)(x)",
        "result = nn.init.xavier_uniform(x, gain=2) + nn.init.kaiming_normal(x.clone())",
        "from torch.utils.checkpoint import checkpoint\n"
        "checkpoint(model, x.requires_grad_()).sum().backward()\nresult = model.weight.grad",
        "y = model(x)\ntorch.autograd.Variable(y, requires_grad=True).sum().backward()\n"
        "result = [y.requires_grad, model.weight.grad is None]",
        "result = [nn.functional.softmax(x), nn.functional.log_softmax(x[None])]",
        "layer = nn.LogSoftmax()\nresult = layer(x.view(1, 1, 3, 3))",
        "result = x.add(2, x).addmm(1, 2, x, x) + (x @ x.T).cholesky()",
        "y = x\nx, y = torch.autograd.Variable(x), torch.autograd.Variable(y)\nresult = x + y",
        "y = torch.autograd.Variable(x)\ny.requires_grad = True\nresult = x.requires_grad",
        "result = torch.autograd.Variable(torch.FloatTensor(model(x))).requires_grad",
    ],
)
def test_a_working_program_computes_the_same(code):
    torch = pytest.importorskip("torch")
    before, variables = HEAD + SETTING + code, {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(before, variables)
    after = migrated(before, select=EVERY)
    assert after != before
    torch.testing.assert_close(run(after)["result"], variables["result"])


@pytest.mark.parametrize(
    ("code", "check"),
    [
        ("y = model(x).square().sum()\ny.backward(retain_variables=True)", "y.backward() is None"),
        ("y = torch.zeros(3, 3).copy_(x, async=True)", "y.equal(x)"),
        ("y = torch.multinomial(torch.eye(3))", "y.tolist() == [[0], [1], [2]]"),
        ("y = torch.cat(seq=[x, x])", "len(y) == 6"),
        ("y = torch.stack(sequence=[x, x])", "len(y) == 2"),
        ("y = torch.split(x, split_size=2)", "len(y[0]) == 2"),
        ("y = torch.normal(means=x, std=0.0)", "y.equal(x)"),
        ("torch.autograd.backward(variables=[model(x).sum()])", "model.bias.grad[0] == 3"),
        (
            "y = torch.utils.data.TensorDataset(target_tensor=x[0], data_tensor=x)",
            "y[1][0].equal(x[1])",
        ),
        ("y = torch.optim.lr_scheduler.StepLR(optimizer, 2, verbose=True)", "y.step_size == 2"),
        (
            """
            class Half(torch.optim.lr_scheduler._LRScheduler):
                def __init__(self, optimizer, last_epoch=-1, verbose=False):
                    super(Half, self).__init__(optimizer, last_epoch, verbose)
                def get_lr(self):
                    return [0.5]
            y = Half(optimizer)
            """,
            "y.get_last_lr() == [0.5]",
        ),
        (
            """
            class Evens(torch.utils.data.Sampler):
                def __init__(self, data):
                    super().__init__(data)
                    self.count = len(data)
            y = Evens(x)
            """,
            "y.count == 3",
        ),
    ],
)
def test_a_crash_is_mended_by_a_safe_fix(code, check):
    pytest.importorskip("torch")
    before = HEAD + SETTING + dedent(code)
    with pytest.raises((TypeError, SyntaxError)):
        run(before)
    assert eval(check, run(migrated(before, action=Action.FIX)))


def test_weights_only_keeps_what_is_loaded(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save({"weight": torch.ones(2)}, tmp_path / "model.pt")
    after = migrated(f"import torch\nstate = torch.load({str(tmp_path / 'model.pt')!r})", "2.4")
    assert after.endswith(", weights_only=True)")
    assert run(after)["state"]["weight"].tolist() == [1, 1]


@pytest.mark.parametrize(
    "code",
    [
        "held_out = Variable(x, volatile=True)\nscores = model(held_out)\ntrain()",
        "scores = model(Variable(x, volatile=True))\ntrain()",
        """
        if x.numel():
            held_out = Variable(x, volatile=True)
        scores = model(held_out)
        train()
        """,
        """
        held_out = Variable(x, volatile=True)
        for epoch in range(2):
            train()
            scores = model(held_out)  # after each epoch
        """,
        """
        following = Variable(x, volatile=True)
        scores = model(following).max(1)[0]
        scores.volatile = False
        (model(x)[:, 0] - scores).sum().backward()
        """,
    ],
)
def test_volatile_becomes_no_grad_and_training_goes_on(code):
    pytest.importorskip("torch")
    train = "def train():\n    model(x).sum().backward()\n"
    after = migrated(f"{HEAD}from torch.autograd import Variable\n{SETTING}{train}{dedent(code)}")
    variables = run(after)
    assert "Variable" not in after
    assert not variables["scores"].requires_grad
    assert variables["model"].weight.grad is not None
