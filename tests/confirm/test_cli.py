"""`--confirm` and `--confirm-with`, as users type them."""

import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
import venv
from functools import partial
from pathlib import Path

import pytest

from tests.command import BUGGY, notebook
from tests.linting import FIXTURES

PYTHON = shlex.quote(sys.executable)
# Reported, although `backward` is not torch's by the time that it runs.
FALSE_ALARM = BUGGY.replace(
    "x.sum()", "exec('torch.Tensor.backward = lambda *_, **__: x')\nx.sum()"
)
NO_SYMPTOM = "import torch\nx = torch.autograd.Variable(torch.ones(2))\n"
ENDLESS = """\
import pathlib, torch
from steps import update
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
pathlib.Path("started").touch()
print((model.bias * 2).data)
while True:
    update(model, optimizer)
"""
STEPS = """\
import torch
def update(model, optimizer):
    model(torch.ones(3, 2)).sum().backward()
    optimizer.step()
    batch = torch.ones(2)
    batch.cuda()
"""


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def verdicts(result):
    return {each["path"]: each["confirmation"] for each in json.loads(result.out)}


def environment(folder, *search_paths):
    """An environment that has no torchlint."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder, "platbase": folder}))
    (packages / "more.pth").write_text("\n".join(map(str, search_paths)))
    return str(folder / "bin" / "python")


def test_verdicts_and_kept_snippets_in_an_environment_without_torchlint(torchlint, torch):
    python = environment(torchlint.folder / "env", Path(torch.__file__).parents[1])
    torchlint.write("src/bug.py", BUGGY.replace("x.sum", "x.name_ = '''é\\n\\''''\nx.sum"))
    torchlint.write("src/book.ipynb", notebook("%matplotlib inline", BUGGY))
    torchlint.write("src/alarm.py", FALSE_ALARM)
    torchlint.write("src/style.py", NO_SYMPTOM)
    flags = "--confirm", "--python", "env", "--device", "cpu", "--keep-snippets", "kept"
    result = torchlint(*flags, "--fail-on-confirmed", "src", form="json")
    found = verdicts(result)
    assert {path: each["verdict"] for path, each in found.items()} == {
        "src/alarm.py": "refuted",
        "src/book.ipynb": "confirmed",
        "src/bug.py": "confirmed",
        "src/style.py": "inconclusive",
    }
    assert found["src/bug.py"]["device"] == "cpu"
    assert "TypeError" in found["src/bug.py"]["evidence"]
    assert "no symptom" in found["src/style.py"]["evidence"]
    assert "2 confirmed, 1 refuted, 1 inconclusive" in result.err
    assert result.status == 1

    (torchlint.folder / "src").rename(torchlint.folder / "moved")
    (kept,) = Path("kept").glob("bug_*_TL130.py")
    alone = subprocess.run([python, kept], capture_output=True, text=True)
    assert "confirmed on" in alone.stdout, alone.stderr
    assert alone.returncode == 1


def test_unconfirmed_findings_pass_with_fail_on_confirmed(torchlint, torch):
    torchlint.write("style.py", NO_SYMPTOM)
    result = torchlint("--confirm", "--fail-on-confirmed")
    assert (result.status, result.found) == (0, ["style.py:2:5 TL139"])


def test_command_is_stopped_once_every_finding_has_a_verdict(torchlint, torch):
    torchlint.write("train.py", ENDLESS)
    torchlint.write("steps.py", STEPS)
    result = torchlint("--confirm-with", f"{PYTHON} train.py", "--device", "cpu", form="json")
    found = {each["code"]: each["confirmation"] for each in json.loads(result.out)}
    assert {found[code]["verdict"] for code in ("TL107", "TL116", "TL305")} == {"confirmed"}
    assert found["TL116"]["device"] == "simulated GPU"
    assert (torchlint.read("train.py"), torchlint.read("steps.py")) == (ENDLESS, STEPS)
    assert Path("started").exists()  # it is the real command, in the real folder
    assert not list(Path().rglob("steps*.pyc"))


def test_command_that_is_stopped_refutes_nothing(torchlint, torch, monkeypatch):
    monkeypatch.setattr("torchlint.confirm.command.CLEAN_SECONDS", 0)
    endless = "while True: torch.autograd.backward(x.sum()); x.sum()"
    torchlint.write("train.py", FALSE_ALARM.replace("x.sum()", endless))
    result = torchlint("--confirm-with", f"{PYTHON} -m train", "--select", "TL130", form="json")
    assert verdicts(result)["train.py"]["verdict"] == "inconclusive"
    assert "so far, but the command was stopped" in verdicts(result)["train.py"]["evidence"]
    assert "the command was stopped between its writes" in result.err


def test_line_is_watched_however_often_it_has_run_clean(torchlint, torch):
    program = FIXTURES / "confirm" / "verdicts" / "many_clean_runs" / "main.py"
    torchlint.write("main.py", program.read_text())
    result = torchlint("--confirm-with", f"{PYTHON} main.py", "--fail-on-confirmed", form="json")
    assert (verdicts(result)["main.py"]["verdict"], result.status) == ("confirmed", 1)


def test_command_that_misses_the_line_is_inconclusive(torchlint, torch):
    torchlint.write("train.py")
    result = torchlint("--confirm-with", f"{PYTHON} -c 'exit(3)'")
    assert "[inconclusive: the command ended with status 3" in result.out


def running_in(folder):
    """The processes that work in a folder or below it."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            found += [os.readlink(link)] * os.readlink(link).startswith(str(folder))
        except OSError:
            continue
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_interrupt_leaves_no_process_and_no_scratch_folder(torchlint, torch):
    waiting = "def wait(x):\n    open('ready', 'w').close()\n    time.sleep(600)\nwait(x)\nx.sum"
    torchlint.write("slow.py", "import time\n" + BUGGY.replace("x.sum", waiting))
    scratch = torchlint.folder / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "torchlint", "--confirm", "--confirm-timeout", "600"]
    variables = os.environ | {"TMPDIR": str(scratch)}
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, env=variables, preexec_fn=heed) as process:
        while process.poll() is None and not list(scratch.glob("*/*/root/**/ready")):
            time.sleep(0.05)
        assert len(running_in(scratch)) == 2
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    for _ in range(200):  # a killed process takes a moment to go
        if running_in(scratch):
            time.sleep(0.05)
    assert running_in(scratch) == []
    assert list(scratch.glob("torchlint*")) == []


def test_python_without_torch_is_an_error(torchlint):
    torchlint.write("bug.py")
    result = torchlint("--confirm", "--python", environment(torchlint.folder / ".venv"))
    assert result.status == 2
    assert "confirming needs torch" in result.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--confirm", "--python", "nowhere"], "cannot run nowhere"),
        (["--confirm", "--device", "tpu"], "'tpu' is not auto"),
        (["--confirm", "--keep-snippets", "bug.py"], "cannot keep snippets"),
        (["--confirm", "--diff"], "cannot be used with"),
        (["--confirm-with", ""], "the command is empty"),
        (["--confirm-with", "python 'a"], "no closing quotation"),
        (["--device", "cpu"], "--device needs --confirm"),
        (["--fail-on-confirmed"], "--fail-on-confirmed needs --confirm"),
    ],
)
def test_bad_usage(torchlint, flags, message):
    torchlint.write("bug.py")
    result = torchlint(*flags)
    assert result.status == 2
    assert message in result.err


def test_no_configuration_can_start_a_run(torchlint):
    torchlint.write("bug.py")
    torchlint.write("torchlint.toml", "confirm = true\n")
    result = torchlint()
    assert result.status == 2
    assert "confirm" in result.err


@pytest.mark.parametrize("how", [["--confirm"], ["--confirm-with", f"{PYTHON} a.py --width 7"]])
def test_a_finding_of_a_listed_run_is_confirmed(torchlint, how):
    torchlint.write(
        "a.py",
        "import argparse, torch\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('--width', type=int, default=8)\n"
        "torch.nn.Linear(parser.parse_args().width, 2)(torch.zeros(4, 8))\n",
    )
    torchlint.write("torchlint.toml", 'runs = ["a.py --width 7"]\n')
    result = torchlint(*how, "--fail-on-confirmed")
    assert result.status == 1 and "[confirmed" in result.out
