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
OLD_OPTION = 'import transformers\ntransformers.TrainingArguments("a", evaluation_strategy="no")\n'


@pytest.mark.parametrize(
    ("code", "program", "fact", "without"),
    [
        ("TL316", SCALERS, "optimizers[index]", "optimizers[0]"),
        ("TL134", EXTENSION, "is_xpu_available()", "input()"),
        ("TL133", EXTENSION, "xpu.empty_cache", "cuda.reset_max_memory_allocated"),
        ("TL611", DEEPSPEED, "DummyOptim(", "torch.optim.Adam("),
        ("TL702", COUNTER, "step = size\n", "step += 1\n"),
    ],
    ids=["computed index", "extension of torch", "its own name", "DeepSpeed", "sum of all ranks"],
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
