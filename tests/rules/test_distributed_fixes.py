"""Findings in jobs of several ranks whose usual fix would raise or hang."""

import pytest

from tests.linting import findings, fixed, printed

SET_UP = """\
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
rank = dist.get_rank()
x = torch.rand(4, 4) + rank
"""
NO_FIX = {
    "TL701 also a bare model": """
def ev(net):
    net.eval()
    with torch.no_grad():
        return net(x).shape
model = DDP(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)))
model(x).sum().backward()
if rank == 0:
    print(ev(model), ev(nn.Linear(4, 4)))
dist.barrier()
""",
    "TL701 line that also trains": """
def fwd(net):
    return net(x).pow(2).sum()
model = DDP(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)))
fwd(model).backward()
print(model.module[0].weight.grad.sum())
if rank == 0:
    model.eval()
    with torch.no_grad():
        fwd(model)
dist.barrier()
""",
    "TL703 also on one rank": """
model = DDP(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
def fwd():
    return model.module(x).sum()
for i in range(3):
    opt.zero_grad()
    fwd().backward()
    opt.step()
    if rank == 0:
        with torch.no_grad():
            fwd()
dist.barrier()
""",
    "TL703 only on one rank": """
model = DDP(nn.Linear(4, 1))
opt = torch.optim.SGD(model.parameters(), lr=0.1)
if rank == 0:
    for i in range(3):
        opt.zero_grad()
        model.module(x).sum().backward()
        opt.step()
dist.barrier()
""",
    "TL705 keyword in a dict": """
class N(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(4, 1), nn.Linear(4, 1)
    def forward(self, x):
        return self.a(x)
options = dict(find_unused_parameters=False)
model = DDP(N(), **options)
for i in range(3):
    model(x).sum().backward()
""",
    "TL707 argument deleted": """
model = nn.Linear(4, 2)
extra = list(model.parameters())
lr = 0.1
opt = torch.optim.SGD(model.parameters(), lr=lr)
del lr
fully_shard(model)
for i in range(2):
    model(x).sum().backward()
    opt.step()
    opt.zero_grad()
""",
    "TL707 read by a callee": """
model = nn.Linear(4, 2)
def schedule():
    return torch.optim.lr_scheduler.StepLR(opt, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
sched = schedule()
fully_shard(model)
for i in range(2):
    model(x).sum().backward()
    opt.step()
    opt.zero_grad()
""",
    "TL707 second target": """
model = nn.Linear(4, 2)
opt, epochs = torch.optim.SGD(model.parameters(), lr=0.1), 2
print(epochs)
fully_shard(model)
for i in range(2):
    model(x).sum().backward()
    opt.step()
    opt.zero_grad()
""",
    "TL710 group destroyed": """
if rank == 0:
    torch.save(x, "w.pt")
time.sleep(0.5)
dist.destroy_process_group()
print(torch.load("w.pt").shape)
""",
}


@pytest.mark.parametrize("name", NO_FIX)
def test_finding_has_no_fix(name, tmp_path):
    found = findings(tmp_path / "train.py", SET_UP + NO_FIX[name], [name[:5]])
    assert {each.fix for each in found} == {None}


def test_each_read_of_the_missing_module_is_repaired(tmp_path):
    pytest.importorskip("torch")
    text = """\
import torch

model = torch.nn.Linear(4, 1)
if torch.cuda.device_count() > 1:
    model = torch.nn.DataParallel(model)
print(model.module.in_features)
print(model.module.out_features)
"""
    assert printed(fixed(tmp_path / "train.py", text, ["TL704"])).split() == ["4", "1"]
