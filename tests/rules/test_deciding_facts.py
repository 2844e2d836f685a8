"""Each program is correct by one fact. With that fact taken away, the rule speaks."""

import pytest

from tests.linting import findings

SCALERS = """\
import torch
from sizes import count

models = [torch.nn.Linear(4, 1) for _ in range(count)]
optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in models]
scaler = torch.amp.GradScaler("cpu")
with torch.autocast("cpu", dtype=torch.float16):
    loss = sum(each(torch.rand(2, 4)).sum() for each in models)
scaler.scale(loss).backward()
for index in range(count):
    scaler.step(optimizers[index])
scaler.update()
"""
EXTENSION = """\
# torch-version: 2.0
import torch
from accelerate.utils import is_xpu_available

if is_xpu_available():
    torch.xpu.empty_cache()
"""
DEEPSPEED = """\
import torch
from accelerate import Accelerator
from accelerate.utils import DummyOptim


class Net(torch.nn.Linear):
    def describe(self):
        return "net"


accelerator = Accelerator()
model = Net(4, 1)
model, optimizer = accelerator.prepare(model, DummyOptim(model.parameters()))
print(accelerator.process_index, model.describe())
"""
COUNTER = """\
import torch.distributed as dist

dist.init_process_group("gloo")
step = 0
for line in open("data.txt"):
    size = len(line) + 1
    if dist.get_rank() == 0:
        step = size
    else:
        step = int(size)
    if step % 10 == 0:
        dist.barrier()
"""
CONVERTED = """\
import numpy as np
import torch
from sizes import count, is_first

heads = [torch.rand(3, device="cuda") for _ in range(count)]
if is_first:
    for index in range(len(heads)):
        heads[index] = heads[index].tolist()
if is_first:
    print(np.array(heads))
"""
ACCEPTED = """\
from torch import nn


class Encoder(nn.Module):
    def __init__(self, kind="lstm"):
        super().__init__()
        if kind != "lstm":
            raise ValueError(kind)
        self.kind, self.body = kind, nn.LSTM(4, 4)

    def forward(self, x):
        if self.kind == "conv":
            return self.body(x).permute(0, 2, 1)
        return self.body(x)[0]
"""
PARTING = """\
import os
import torch.distributed as dist


def main():
    dist.init_process_group("gloo")
    names = ["run"]
    if dist.get_rank() == 0:
        dist.broadcast_object_list(names)
    else:
        dist.broadcast_object_list(names)
    if dist.get_rank() == 0 and os.path.exists("log"):
        print("taken")
    dist.barrier()


main()
"""
MANAGED = """\
from torch import nn


class Agent(nn.Module):
    def learn(self, x):
        with self.updater.update():
            self(x).sum().backward()
        self.schedule.step()

    def forward(self, x):
        return x * self.weight
"""
COMBINED = """\
import argparse
import torch

parser = argparse.ArgumentParser()
for name in ("--lazy", "--frozen", "--sharded"):
    parser.add_argument(name, action="store_true")
args = parser.parse_args()
if args.lazy and args.frozen and args.sharded:
    print(torch.ones(2, 3) + torch.ones(4))
"""
ASSERTED = """\
import torch


def flip(x):
    assert len(x.shape) == 3
    batch, steps, width = x.shape
    return x.permute(1, 0, 2)


flip(torch.ones(2, 3, 4))
"""
OLD_OPTION = 'import transformers\ntransformers.TrainingArguments("a", evaluation_strategy="no")\n'


@pytest.mark.parametrize(
    ("code", "program", "fact", "without"),
    [
        ("TL316", SCALERS, "optimizers[index]", "optimizers[0]"),
        ("TL134", EXTENSION, "is_xpu_available()", "input()"),
        ("TL133", EXTENSION, "xpu.empty_cache", "cuda.reset_max_memory_allocated"),
        ("TL611", DEEPSPEED, "DummyOptim(", "torch.optim.Adam("),
        ("TL702", COUNTER, "step = size\n", "step += 1\n"),
        ("TL505", CONVERTED, "heads[index] = heads[index].tolist()", "print(heads[index])"),
        ("TL401", ACCEPTED, "raise ValueError", "print"),
        ("TL701", PARTING, 'print("taken")', "return"),
        ("TL305", MANAGED, "with self.updater.update()", "if x.numel()"),
        ("TL520", COMBINED, " and args.sharded", ""),
        ("TL578", ASSERTED, "2, 3, 4", "2, 3"),
    ],
    ids=lambda each: each[:16],
)
def test_a_fact_in_the_program(code, program, fact, without, tmp_path):
    path = tmp_path / "main.py"
    assert not findings(path, program)
    assert [each.code for each in findings(path, program.replace(fact, without))] == [code]


def test_a_package_that_the_project_keeps_may_be_of_any_age(tmp_path):
    path = tmp_path / "main.py"
    assert [each.code for each in findings(path, OLD_OPTION)] == ["TL807"]
    kept = tmp_path / "other" / "transformers" / "src" / "transformers"
    kept.mkdir(parents=True)
    (kept / "__init__.py").touch()
    assert not findings(tmp_path / "other" / "main.py", OLD_OPTION)
    assert not findings(kept.parents[1] / "src" / "main.py", OLD_OPTION)
