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
    print(torch.relu([1.0]))
"""
ASSERTED = """\
import torch


def flip(x):
    assert len(x.shape) == 3
    batch, steps, width = x.shape
    return x.permute(1, 0, 2)


flip(torch.ones(2, 3, 4))
"""
COLLATED = """\
import torch
from torch.utils.data import DataLoader, TensorDataset

for batch in DataLoader(TensorDataset(torch.ones(4, 2), torch.ones(4)), batch_size=2):
    if isinstance(batch, list):
        batch = batch[0]
    print(batch.device)
"""
SIZED = "import torch\n\nprint(torch.Tensor(size=(3, 2)).zero_() @ torch.ones(2, 5))\n"
CLAMPED = 'import torch\n\ntorch.ones(3, device="cuda").clamp(min=0, max=torch.tensor(2))\n'
REGROUPED = "import torch\n\nprint(torch.ones(64, 32, 5, 512).sin().reshape(10240, 8, 64))\n"
LISTED = """\
import torch
from torch import nn


class Anchors(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = nn.ParameterList([torch.ones(4), torch.ones(4)])

    def forward(self, x):
        return x + self.cells[0]


Anchors().cuda()(torch.ones(4).cuda())
"""
REFRESHED = """\
import torch
from torch import nn


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(1))
        self.extend(torch.ones(8))

    def extend(self, like):
        self.table = torch.zeros(8).to(like.device)

    def forward(self, x):
        self.extend(x)
        return x + self.scale

    def lookup(self, index):
        return self.scale * self.table[:index]
"""
TARGET = """\
import copy
import torch
from torch import nn


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.critic = nn.Linear(4, 1)
        self.optimizer = torch.optim.Adam(self.critic.parameters())
        self.target = copy.deepcopy(self.critic)

    def learn(self, x):
        self.optimizer.zero_grad()
        (self.critic(x) - self.target(x)).sum().backward()
        self.optimizer.step()


Agent().learn(torch.ones(2, 4))
"""
REPEATED = """\
import torch


def noised(x):
    noise = torch.ones(2)
    return x + noise, x - noise, x.device


noised(torch.ones(2))
"""
ANNOTATED = """\
import torch


def predict(state: torch.Tensor):
    image, position = state
    return torch.from_numpy(image), position
"""
MASKED = """\
import torch
from torch import nn


class Weights(nn.Module):
    def forward(self, x, mask):
        return x.sin().masked_fill(torch.tensor(1 - mask).unsqueeze(1).bool(), 0)
"""
TESTED = """\
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 2)

    def forward(self, x, return_loss=True):
        if not return_loss:
            return self.layer(x).cpu().numpy()
        return x
"""
KEPT = """\
import torch
from patches import load

model = load()
model.info = info = {"source": None}
model(torch.ones(2))
source = info["source"]
print(source.shape, source.detach())
"""
CYCLIC = "import torch\n\nrows = []\nrows.append(rows)\nprint(torch.Tensor(rows))\n"
PREPARED = """\
import torch
from accelerate import Accelerator

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters())
optimizer.load_state_dict(torch.load("adam.pt", map_location="cpu", weights_only=True))
Accelerator().prepare(optimizer)
model.cuda()
model(torch.ones(2, 4).cuda()).sum().backward()
optimizer.step()
"""
FETCHED = """\
import torch
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.ones(3)

    def __getitems__(self, indices):
        return torch.ones(len(indices), 3)


for batch in DataLoader(Rows(), batch_size=2, collate_fn=lambda batch: batch):
    print(batch.to("cpu"))
"""
WINDOWS = """\
from torch import nn


class Windows(nn.Module):
    def __init__(self, side, strip):
        super().__init__()
        self.side, self.strip = side, strip

    def forward(self, x):
        side, strip = self.side, self.strip
        x = x.view(len(x), side // strip, side // side, strip, side, -1).sin()
        return x.permute(0, 1, 3, 2, 4, 5).contiguous().view(len(x), side, side, -1)
"""
REPLACED = """\
import torch
from torch.optim.lr_scheduler import StepLR

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = StepLR(optimizer, 10)
scheduler = StepLR(optimizer, 20)
for _ in range(50):
    optimizer.zero_grad()
    model(torch.ones(2, 4)).sum().backward()
    optimizer.step()
    scheduler.step()
"""
SORTED = """\
import torch
from transformers import AutoModel

model = AutoModel.from_pretrained("gpt2")
if isinstance(model, torch.nn.Module):
    print(model)
else:
    model.requires_grad = False
"""
BLANK = "import torch\n\nMASK = None\n\n\ndef masked():\n    return torch.relu(MASK)\n"
MIXED = """\
import numpy as np
import torch


def shares(weights):
    weights = np.array(weights)[None, ...]
    return weights / weights.sum(1)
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
        ("TL402", COMBINED, " and args.sharded", ""),
        ("TL578", ASSERTED, "2, 3, 4", "2, 3"),
        ("TL402", COLLATED, "(batch, list)", "(batch, tuple)"),
        ("TL522", SIZED, "size=(3, 2)", "2, 3"),
        ("TL501", CLAMPED, "min=0, ", ""),
        ("TL528", REGROUPED, "10240, 8, 64", "32, 2560, 64"),
        ("TL503", LISTED, "nn.ParameterList", "list"),
        ("TL503", REFRESHED, "        self.extend(x)\n", ""),
        ("TL332", TARGET, "self.critic.parameters()", "self.parameters()"),
        ("TL401", REPEATED, "noised(torch.ones(2))", "noised((torch.ones(2), 1))"),
        ("TL106", ANNOTATED, "= state", "= torch.ones(2, 3)"),
        ("TL503", MASKED, "1 - mask", "[1, 0]"),
        ("TL240", TESTED, "not return_loss", "return_loss"),
        ("TL402", KEPT, "model.info = ", ""),
        ("TL106", CYCLIC, "torch.Tensor", "torch.from_numpy"),
        ("TL507", PREPARED, "Accelerator().prepare(optimizer)", ""),
        ("TL402", FETCHED, "__getitems__", "fetch"),
        ("TL324", REPLACED, "scheduler = StepLR(optimizer, 10)", "first = StepLR(optimizer, 10)"),
        ("TL204", SORTED, "isinstance(model, torch.nn.Module)", "input()"),
        ("TL402", BLANK, "None", "[1]"),
        ("TL530", MIXED, "np.array(weights)[None, ...]", "torch.relu(weights)"),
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


@pytest.mark.parametrize(
    ("keyword", "codes"), [("config=cfg.net", []), ("cfg.net, x=1", ["TL821"])]
)
def test_the_settings_of_instantiate_may_be_passed_by_name(keyword, codes, tmp_path):
    (tmp_path / "net.yaml").write_text("net:\n  _target_: parts.make\n  width: 4\n")
    (tmp_path / "parts.py").write_text("def make(width):\n    return width\n")
    program = (
        "import hydra, torch\nfrom omegaconf import OmegaConf\n"
        f"cfg = OmegaConf.load('net.yaml')\nhydra.utils.instantiate({keyword})\n"
    )
    assert [each.code for each in findings(tmp_path / "main.py", program)] == codes


def test_a_size_divided_by_itself_is_one(tmp_path):
    assert not findings(tmp_path / "main.py", WINDOWS)


@pytest.mark.parametrize(("declaration", "codes"), [("global SCALE", []), ("pass", ["TL402"])])
def test_a_caller_may_have_set_a_global_of_an_imported_file(declaration, codes, tmp_path):
    (tmp_path / "state.py").write_text(
        f"SCALE = [1]\ndef start(x):\n    {declaration}\n    SCALE = x\n"
        "def scale():\n    return SCALE\n"
    )
    program = "import torch, state\ndef run():\n    return torch.relu(state.scale())\n"
    assert [each.code for each in findings(tmp_path / "main.py", program)] == codes
