"""Findings whose usual fix would raise, lose a write, or never settle."""

import pytest

from tests.linting import findings, fixed, printed
from torchlint.fixes.registering import is_refused_key

SET_UP = """\
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

model, x = nn.Linear(2, 2), torch.randn(4, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""
DROPOUT = """
model = nn.Sequential(model, nn.Dropout())
def update(output):
    assert model.training
    optimizer.zero_grad()
    output.sum().backward()
    optimizer.step()
"""
HOLDER = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        {}
    def forward(self, x):
        return {}
torch.optim.SGD(Net().parameters())
"""
NO_FIX = {
    "TL203 global": "y = model(x)\ndef cut():\n    y.requires_grad = False\ncut()",
    "TL204 no leaf": "y = model(x)\ny.require_grad = False",
    "TL210 detached for NumPy": "torch.tensor(model(x).detach().numpy()).sum().backward()",
    "TL210 list with a number": "torch.tensor([model(x).sum(), 0.5]).sum().backward()",
    "TL212 shared by two passes": """
critic = nn.Linear(2, 1)
fake = model(x).detach()
critic(fake).sum().backward()
optimizer.zero_grad()
(-critic(fake).sum()).backward()
optimizer.step()
""",
    "TL220 more in the statement": "print(model.weight.mul_(2), model(x).sum().backward())",
    "TL221 global": "y = model(x).exp()\ndef add():\n    y.add_(1)\nadd()\ny.sum().backward()",
    "TL221 weight": """
loss = model(model(x)).sum()
with torch.no_grad():
    model.weight *= 2
loss.backward()
""",
    "TL221 result dropped elsewhere": """
relu = nn.ReLU(inplace=True)
relu(x)
relu(model(x).tanh()).sum().backward()
""",
    "TL240 also gets arrays": """
def show(value):
    print(np.asarray(value))
show([1, 2]), show(model(x))
""",
    "TL260 setting first": """
class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, factor, value):
        return value * factor
    @staticmethod
    def backward(ctx, gradient):
        return gradient
Scale.apply(2.0, model(x)).sum().backward()
""",
    "TL301 used as text": 'best = "inf"\nprint(best.upper())\nprint(torch.rand(1).item() < best)',
    "TL306 scaler": """
scaler = torch.amp.GradScaler("cpu")
for batch in DataLoader(x):
    optimizer.zero_grad()
    scaler.step(optimizer)
    scaler.update()
    scaler.scale(model(batch).sum()).backward()
""",
    "TL307 needs a closure": """
optimizer = torch.optim.LBFGS(model.parameters())
for batch in DataLoader(x):
    optimizer.zero_grad()
    model(batch).sum().backward()
""",
    "TL312 limit set later": """
for batch in DataLoader(x):
    model(batch).sum().backward()
    optimizer.step()
    limit = 0.5
    nn.utils.clip_grad_norm_(model.parameters(), limit)
""",
    "TL314 next": """
weights = model.parameters()
next(weights), list(weights)
torch.optim.SGD(weights)
""",
    "TL316 updated after the loop": """
scaler = torch.amp.GradScaler("cpu")
for batch in DataLoader(x):
    scaler.scale(model(batch).sum()).backward()
    scaler.step(optimizer)
scaler.update()
""",
    "TL322 also a plateau": """
def advance(scheduler, loss):
    scheduler.step(loss)
loss = F.mse_loss(model(x), x).item()
advance(torch.optim.lr_scheduler.StepLR(optimizer, 1), loss)
advance(torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer), loss)
""",
    "TL331 also a list": "def sgd(w):\n    torch.optim.SGD(w)\nsgd([model.bias]), sgd(model.bias)",
    "TL334 also a plain loader": """
def train(loader):
    for epoch in range(3):
        for batch in loader:
            model(batch).sum().backward()
train(DataLoader(x))
train(DataLoader(x, sampler=DistributedSampler(x, 2, 0)))
""",
    "TL423 set in one branch": """
class Net(nn.Module):
    def forward(self, x, flag):
        if flag:
            y = x * 2
""",
    "TL425 also indexed": "head = model,\nprint(head[0])\nhead(x)",
    "TL430 reserved key": HOLDER.format(
        'self.a = {"train": nn.Linear(2, 2), "b": nn.Linear(2, 2)}', "x"
    ),
    "TL430 dotted key": HOLDER.format(
        'self.a = {"a.b": nn.Linear(2, 2), "b": nn.Linear(2, 2)}', "x"
    ),
    "TL430 get": HOLDER.format(
        'self.a = {k: nn.Linear(2, 2) for k in ("a", "b")}', 'self.a.get("a")(x)'
    ),
    "TL435 integers": "model.bias = torch.tensor([1, 2])",
    "TL606 also a dict": """
def restore(state):
    model.load_state_dict(state)
restore(model.state_dict()), restore(nn.Linear(2, 2))
""",
    "TL611 also a plain model": """
def width(net):
    return net.in_features
width(model), width(nn.DataParallel(model))
""",
    "TL310 part kept in eval mode": DROPOUT
    + """
model[0].eval()
for epoch in range(3):
    update(model(x))
    with torch.no_grad():
        print((model(x).argmax(1) == 0).sum().item())
""",
    "TL311 line that also evaluates": DROPOUT
    + """
def run(batch):
    return model(batch)
for epoch in range(3):
    update(run(x))
    model.eval()
    with torch.no_grad():
        print(run(x))
""",
    "TL320 step in a return": """
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
def fit():
    model(x).sum().backward()
    optimizer.step()
def run_epoch():
    scheduler.step()
    return fit()
for epoch in range(3):
    run_epoch()
""",
    "TL312 both in one block": """
for batch in DataLoader(x):
    loss = model(batch).sum()
    if loss.isfinite():
        loss.backward()
        optimizer.step()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
""",
    "TL305 gradient read after the step": """
for batch in DataLoader(x):
    for part in batch.chunk(2):
        model(part).sum().backward()
    optimizer.step()
    print(model.weight.grad.norm())
""",
    "TL307 graph used again": """
for batch in DataLoader(x):
    optimizer.zero_grad()
    loss = model(batch.requires_grad_()).sum()
    loss.backward(retain_graph=True)
    print(torch.autograd.grad(loss, batch))
""",
    "TL314 list is a variable": """
list = open("train.txt").readlines()
weights = model.parameters()
print(sum(each.numel() for each in weights))
torch.optim.SGD(weights)
""",
    "TL333 model that holds an activation": """
best = 100.0
for epoch in range(9):
    loss = model(x).sum()
    loss.backward()
    optimizer.step()
    model.output = model(x)
    if loss.item() < best:
        best = loss.item()
        kept = model
print(kept)
""",
    "TL210 two ranks": "torch.tensor([model(x).sum(), model(x).sum().view(1)]).sum().backward()",
    "TL211 also used as a number": """
penalty = model.weight.norm().item()
(model(x).sum() + penalty).backward()
print(round(penalty, 2))
""",
    "TL220 gradient of the leaf is read": """
x.requires_grad_()
x += torch.randn(4, 2)
model(x).sum().backward()
print(x.grad.sign())
""",
    "TL220 leaf of an optimizer": """
optimizer = torch.optim.SGD([x.requires_grad_()])
x.sum().backward()
optimizer.step()
x *= 0.9
""",
    "TL221 change for the caller": """
def shift(t):
    t += 1
y = model(x).exp()
shift(y)
y.sum().backward()
""",
    "TL221 chained change": """
y = model(x).exp()
y.clamp_(0, 1).mul_(2)
y.sum().backward()
""",
    "TL401 tuple spelt out": "output, _ = model((x, None))",
    "TL435 held by an optimizer": """
optimizer.step()
model.weight = torch.ones(2, 2)
""",
    "TL434 set by another method": """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.ones(2, requires_grad=True)
        self.layer = nn.Linear(2, 2)
    def forward(self, x):
        return self.layer(x * self.scale)
    def project(self):
        self.scale = self.scale / self.scale.norm()
net = Net()
torch.optim.SGD(net.parameters())
net(x).sum().backward()
""",
    "TL520 indices used as labels": """
top, labels = x.max(1)
print(F.cross_entropy(x, labels), x - top)
""",
    "TL530 also used as a vector": """
square = torch.rand(4, 4)
total = square.sum(1)
print(square / total, total * torch.ones(4))
""",
    "TL570 also the right shape": """
def loss(target):
    return F.cross_entropy(x, target)
loss(torch.zeros(4).long()), loss(torch.zeros(4, 1).long())
""",
    "TL582 also probabilities": """
def loss(target):
    return F.cross_entropy(x, target)
loss(torch.rand(4, 2)), loss(torch.zeros(4))
""",
    "TL580 also a model of doubles": """
def predict(net):
    return net(torch.from_numpy(np.ones((4, 2))))
predict(nn.Linear(2, 2).double()), predict(model)
""",
    "TL523 also the first dimension": """
def join(other):
    return torch.cat([x, other])
join(torch.ones(3, 2)), join(torch.ones(4, 3))
""",
    "TL116 graph needed": """
y = model(x)
y.detach()
y.sum().backward()
""",
    "TL116 indexed as it was": """
y = torch.rand(3, 1)
y.squeeze(1)
print(y[:, 0])
""",
    "TL403 also casts": """
scores = x.half().softmax(1, dtype=torch.float32)
F.cross_entropy(scores, x.argmax(1), torch.ones(2))
""",
    "TL204 read again": """
model.requires_grad = False
print(model.requires_grad)
""",
    "TL951 moved model": """
net = torch.load("net.pt").to("cpu")
net.eval()
""",
    "TL951 called model": 'print(torch.load("net.pt")(x))',
    "TL136 part of two names": "torch.optim.lr_scheduler.LinearLR(optimizer, factor=0.5)",
    "TL313 optimizer named later": """
scaler = torch.amp.GradScaler("cpu")
for batch in DataLoader(x):
    scaler.scale(model(batch).sum()).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    chosen = optimizer
    scaler.step(chosen)
    scaler.update()
""",
    "TL567 state for the old layout": """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.GRU(6, 4), nn.Linear(4, 2)
    def forward(self, x):
        output, _ = self.rnn(x, torch.zeros(1, x.size(1), 4))
        return self.head(output[:, -1])
for batch in DataLoader(torch.zeros(8, 5, 6), batch_size=4):
    Net()(batch)
""",
    "TL204 all that is trained": """
model.requires_grad = False
model(x).sum().backward()
""",
    "TL204 each parameter": """
for p in model.parameters():
    p.require_grad = False
model(x).sum().backward()
""",
    "TL204 each part": """
net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
for c in net.children():
    c.requires_grad = False
net(x).sum().backward()
""",
    "TL302 whole number in a template": """
best = 0
for i in range(5):
    print("%d" % best)
    loss = F.mse_loss(model(x), x).item()
    if loss < best:
        best = loss
""",
    "TL302 rounded": """
best = 0
for i in range(5):
    print(f"{best:d}", round(best))
    loss = F.mse_loss(model(x), x).item()
    if loss < best:
        best = loss
""",
    "TL560 data of the weight replaced": """
l = nn.Linear(3, 2)
l.weight.data = torch.randn(2, 5)
l(x)
""",
    "TL560 width that a caller picks": """
def build(width=8):
    return nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Linear(8, 2))
build(9)(torch.ones(2, 4))
""",
    "TL212 carried state": """
h = torch.zeros(4, 2)
head = nn.Linear(2, 1)
for b in DataLoader(x):
    h = model(h + b).tanh().detach()
    optimizer.zero_grad()
    head(h).sum().backward()
    optimizer.step()
""",
    "TL210 carried state": """
h = torch.zeros(4, 2)
for i in range(5):
    h = model(h + x).tanh()
    h = h.detach()
    optimizer.zero_grad()
    h.sum().backward()
    optimizer.step()
""",
    "TL542 subtracted and an index": "keep = 1 - (x > 0)\nprint(x[keep], keep - 1)",
}
# Each runs to its end once it is fixed, with no finding left.
REPAIRED = {
    "TL542 subtracted through a variable": """
m = x > 0
k = 1 - m
print(k - 1)
""",
    "TL542 subtracted in a callee": """
def f(k):
    return k - 1
print(f(1 - (x > 0)))
""",
    "TL111 leaf": """
act = nn.LeakyReLU(True)
act(x.requires_grad_()).sum().backward()
""",
    "TL111 saved result": """
nn.Sequential(model, nn.ReLU(), nn.Dropout(True))(x).sum().backward()
""",
    "TL222 only step": """
for batch in DataLoader(x):
    loss = model(model(batch)).sum()
    optimizer.step()
    loss.backward()
""",
    "TL204 thawed before its own pass": """
maker = nn.Linear(2, 2)
model.requires_grad = False
model(maker(x)).sum().backward()
model.requires_grad = True
model(x).sum().backward()
""",
    "TL302 whole number beside it": """
best = 0
for epoch in range(5):
    print("%d: %.2f" % (epoch, best))
    loss = F.mse_loss(model(x), x).item()
    if loss < best:
        best = loss
""",
    "TL310 continue in the block": DROPOUT
    + """
for epoch in range(3):
    update(model(x))
    with torch.no_grad():
        hits = (model(x).argmax(1) == 0).sum().item()
        if hits < 5:
            continue
""",
    "TL310 helper that also runs first": DROPOUT
    + """
@torch.no_grad()
def report():
    print((model(x).argmax(1) == 0).sum().item())
report()
for epoch in range(3):
    update(model(x))
report()
""",
    "TL305 optional optimizer": """
def run(optimizer=None):
    for batch in DataLoader(x):
        model(batch).sum().backward()
        if optimizer is not None:
            optimizer.step()
run(optimizer), run()
""",
    "TL333 loss beside the weights": """
best = 100.0
for epoch in range(9):
    loss = model(x).sum()
    loss.backward()
    optimizer.step()
    if loss.item() < best:
        best = loss.item()
        kept = {"model": model.state_dict(), "loss": loss}
print(kept)
""",
    "TL230 state under a second name": """
state = x
for step in range(50):
    output = model(state)
    state = output
    output.sum().backward()
""",
    "TL230 state in an attribute": """
model.state = x
for step in range(50):
    output = model(model.state)
    model.state = output
    output.sum().backward()
""",
    "TL213 graph not retained": """
output = model(x.requires_grad_()).tanh().sum()
(slope,) = torch.autograd.grad(output, x, retain_graph=False)
(model(x).sum() + slope.norm()).backward()
""",
    "TL401 for one_hot": "F.one_hot(model(x).max(1), 2)",
    "TL401 for an embedding": "nn.Embedding(2, 3)(model(x).max(1))",
    "TL401 for gather": "x.gather(1, model(x).topk(1))",
    "TL401 for labels": "F.cross_entropy(model(x), x.max(1))",
    "TL435 frozen": """
model.weight.requires_grad = False
model.weight = torch.ones(2, 2)
assert not model.weight.requires_grad
""",
    "TL310 validation and then a test": DROPOUT
    + """
for epoch in range(3):
    update(model(x))
    with torch.no_grad():
        print((model(x).argmax(1) == 0).sum().item())
    with torch.no_grad():
        print((model(-x).argmax(1) == 0).sum().item())
        assert not model.training
""",
    "TL310 helper that also runs in eval mode": DROPOUT
    + """
@torch.no_grad()
def report():
    print((model(x).argmax(1) == 0).sum().item())
for epoch in range(3):
    model.eval()
    report()
    assert not model.training
    model.train()
    update(model(x))
report()
""",
}
ACCELERATE = """
from accelerate import Accelerator
accelerator = Accelerator(gradient_accumulation_steps=4)
model, optimizer = accelerator.prepare(model, optimizer)
for batch in DataLoader(x):
    with accelerator.accumulate(model):
{}"""


@pytest.mark.parametrize("name", NO_FIX)
def test_finding_has_no_fix(name, tmp_path):
    found = findings(tmp_path / "train.py", SET_UP + NO_FIX[name], [name[:5]])
    assert {each.fix for each in found} == {None}


@pytest.mark.parametrize("name", REPAIRED)
def test_fixed_program_runs(name, tmp_path):
    pytest.importorskip("torch")
    path, text, codes = tmp_path / "train.py", SET_UP + REPAIRED[name], [name[:5]]
    after = fixed(path, text, codes)
    assert after != text
    assert not findings(path, after, codes)
    printed(after)


@pytest.mark.parametrize(
    "order", ["backward step", "backward clear step", "clear backward step"], ids=str
)
def test_gradients_are_cleared_after_the_step_under_accumulate(order, tmp_path):
    lines = {
        "backward": "accelerator.backward(model(batch).sum())",
        "step": "optimizer.step()",
        "clear": "optimizer.zero_grad()",
    }
    bug, right = (
        SET_UP + ACCELERATE.format("".join(f"        {lines[each]}\n" for each in words.split()))
        for words in (order, "backward step clear")
    )
    assert fixed(tmp_path / "train.py", bug, ["TL305", "TL306"]) == right


def test_shared_layer_keeps_working_in_place(tmp_path):
    text = SET_UP + "relu = nn.ReLU(inplace=True)\nprint(relu(x) + x)\n"
    text += "relu(model(x).tanh()).sum().backward()\n"
    assert fixed(tmp_path / "train.py", text, ["TL221"], unsafe=False) == text
    assert "inplace=False" in fixed(tmp_path / "train.py", text, ["TL221"])


def test_eval_is_not_asked_for_again_where_it_misses_a_plain_list(tmp_path):
    blocks = "self.a = [nn.Sequential(nn.Linear(2, 2), nn.Dropout()) for _ in range(2)]"
    text = SET_UP + HOLDER.format(blocks, "self.a[0](x)")
    text += 'net = Net()\nnet.load_state_dict(torch.load("a.pt"))\nnet.eval()\n'
    text += "with torch.no_grad():\n    print(net(x).argmax(1))\n"
    found = findings(tmp_path / "train.py", text, ["TL310", "TL430"])
    assert [each.code for each in found] == ["TL430"]


def test_every_key_that_torch_refuses_is_known():
    nn = pytest.importorskip("torch").nn
    names = {*dir(nn.ModuleDict()), *dir(nn.ParameterDict())} - {"smart_apply"}  # Transformers'
    assert all(map(is_refused_key, names))


def test_update_of_a_weight_is_the_same_as_by_an_optimizer(tmp_path):
    pytest.importorskip("torch")
    start, end = SET_UP + "model(x).sum().backward()\n", "print(model.weight)\n"
    by_hand = start + "for each in model.parameters():\n    each -= 0.1 * each.grad\n" + end
    after = fixed(tmp_path / "train.py", by_hand, ["TL220"], unsafe=False)
    assert printed(after) == printed(start + "optimizer.step()\n" + end)


def test_gradients_are_cleared_after_the_last_optimizer_that_shares_them(tmp_path):
    text = """
other = torch.optim.Adam(model.parameters())
for batch in DataLoader(x):
    for part in batch.chunk(2):
        model(part).sum().backward()
    optimizer.step()
    other.step()
"""
    after = fixed(tmp_path / "train.py", SET_UP + text, ["TL305"])
    assert after.index("zero_grad") > after.index("other.step")
