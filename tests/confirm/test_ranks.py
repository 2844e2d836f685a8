"""A hang is seen in a snippet and under torchrun, and leaves no process behind."""

import os
import sys

import psutil
import pytest

from tests.confirm.subjects import found_in, write
from torchlint.confirm import confirming
from torchlint.confirm.child.plan import PATIENCE
from torchlint.confirm.trials import Limits, Trials

HANGS = """\
import torch.distributed as dist

dist.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)))
if dist.get_rank() == 0:
    with torch.no_grad():
        model(torch.rand(4, 2))
dist.barrier()
"""
WAITING = "rank 0 waits in `forward` at main.py:10, and rank 1 waits in `barrier` at main.py:11"


def started_below(process):
    return {each.pid for each in process.children(recursive=True)}


def test_snippet_shows_each_waiting_line_and_the_fix_ends_it(tmp_path, trials):
    write(tmp_path, HANGS)
    before = started_below(psutil.Process())
    confirmation, _ = trials.judge(*found_in(tmp_path))
    assert confirmation.verdict == "confirmed"
    assert confirmation.evidence == f"the job hangs: {WAITING}; with the fix, the symptom is gone"
    assert started_below(psutil.Process()) <= before


def test_a_module_that_is_wrapped_before_it_moves_is_refused_as_by_torch(tmp_path, trials):
    wrapped = "nn.parallel.DistributedDataParallel(nn.Linear(2, 2), device_ids=[0])\n"
    write(tmp_path, HANGS.partition("model = ")[0] + wrapped)
    confirmation, _ = trials.judge(*found_in(tmp_path))
    assert confirmation.verdict == "confirmed"
    assert "ValueError: DistributedDataParallel device_ids" in confirmation.evidence


def test_ranks_that_left_out_different_code_confirm_nothing(tmp_path, runner):
    write(
        tmp_path,
        HANGS.replace("dist.barrier()", "else:\n    [].pop()\ndist.barrier()"),
    )
    limited = Trials(runner, Limits(seconds=6))
    assert limited.best(*found_in(tmp_path)).answer["verdict"] == "inconclusive"


def test_hang_under_torchrun(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    write(tmp_path, HANGS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PATIENCE, "files", 2)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    launch = (
        "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint "
        "127.0.0.1:0 --local-addr 127.0.0.1"
    )
    words = [sys.executable, *launch.split(), "main.py"]
    request = confirming.Request(device="cpu", seconds=120)
    (confirmation,) = confirming._by_command(iter(found_in(tmp_path)), words, request).values()
    assert (confirmation.verdict, confirmation.evidence) == (
        "confirmed",
        f"the job hangs: {WAITING}",
    )
    left = (each for each in psutil.process_iter(["cwd"]) if each.pid != os.getpid())
    assert [each for each in left if each.info["cwd"] == str(tmp_path)] == []
