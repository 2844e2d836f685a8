"""However a command is stopped, its checkpoint is whole and none of its processes is left."""

import gzip
import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.linting import FIXTURES
from torchlint.confirm import command
from torchlint.confirm.child.plan import PATIENCE
from torchlint.confirm.runner import Device

# A launcher that needs no network. As torchrun does, it gives each rank a session of its own,
# and ends the others when one fails.
LAUNCHER = """\
import os, subprocess, sys, time
start = lambda rank: subprocess.Popen(
    [sys.executable, "ranks.py"], env=os.environ | {"LOCAL_RANK": rank}, start_new_session=True
)
ranks = [start("0"), start("1")]
while all(each.poll() is None for each in ranks):
    time.sleep(0.1)
[each.kill() for each in ranks]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    shutil.copytree(FIXTURES / "confirm" / "stopping", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    left = (each for each in psutil.process_iter(["cwd"]) if each.pid != os.getpid())
    assert [each for each in left if each.info["cwd"] == str(tmp_path)] == []


def run(*words, seconds=None, on_progress=lambda *_: None):
    place = {"file": os.path.realpath("training.py"), "span": [1, 0, 1, 0], "role": "flagged"}
    sought = {"probe": "raises", "options": ["never"], "about": []}
    question = {"number": 0, "message": "", "places": [place], "way": [], "symptoms": [sought]}
    plan = {"questions": [question], "device": "cpu", "simulate": False}
    return command.run_command([sys.executable, *words], plan, Device("cpu"), seconds, on_progress)


def interrupt(*words, once="writing"):
    def press(*_):
        if Path(once).exists():
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        run(*words, on_progress=press)


def steps_saved():
    return {int(Path(name).read_text()) for name in ("a.part", "b.part")}


@pytest.mark.parametrize("name", ["several_files", "no_training", "thread", "child_processes"])
def test_checkpoint_is_whole_after_ctrl_c(name, folder, capfd):
    interrupt(f"{name}.py")
    assert len(steps_saved()) == 1
    assert "stopped between its writes: torchlint was interrupted" in capfd.readouterr().err


def test_ranks_stop_at_the_same_step(folder):
    interrupt("-c", LAUNCHER, once="b.part")
    assert len(steps_saved()) == 1


def test_file_that_stays_open_is_closed_by_the_program(folder, monkeypatch):
    monkeypatch.setitem(PATIENCE, "files", 1)
    interrupt("open_archive.py", once="b.part")
    assert gzip.decompress(Path("b.part").read_bytes()) == b"0"
    assert Path("log").read_text() == "started"


def test_timeout_waits_for_the_write(folder, capfd):
    code = (
        "import threading, time\n"
        "with open('a.part', 'w') as file: time.sleep(2); file.write('0')\n"
        "threading.Event().wait()"
    )
    (found,) = run("-c", code, seconds=0.5)
    assert Path("a.part").read_text() == "0"
    assert found.evidence == "the command was stopped before the line gave a verdict"
    assert "stopped between its writes: it ran for 0.5 s" in capfd.readouterr().err


def test_process_that_outlives_the_command_finishes_its_write(folder, capfd):
    run("left_running.py")
    assert steps_saved() == {0}
    assert "the command left running were stopped" in capfd.readouterr().err
