"""The Python that runs the user's code: finding its devices, and handing it snippets."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchlint.confirm import child
from torchlint.confirm.child.plan import (
    ENVIRONMENT,
    INCONCLUSIVE,
    PACKAGE,
    Answer,
    Snippet,
    needs_ranks,
)
from torchlint.engine.settings import UsageError

CHILD_FOLDER = Path(child.__file__).parent
_SERVE = (
    f"import sys; sys.path[0] = sys.argv[1]; import {PACKAGE}.server as s; s.serve(sys.argv[1])"
)


@dataclass(frozen=True)
class Device:
    kind: str  # "cpu", "cuda" or "mps"
    index: int = 0
    count: int = 1  # of GPUs, from `index` on

    @property
    def environment(self) -> dict[str, str]:
        """The code sees the chosen GPU alone, so that its own `cuda:0` means that one."""
        if self.kind != "cuda":
            return {"CUDA_VISIBLE_DEVICES": ""}
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        numbers = range(self.index, self.index + self.count)
        chosen = (visible.split(",")[each] if visible else str(each) for each in numbers)
        return {"CUDA_VISIBLE_DEVICES": ",".join(chosen)}

    def named(self, used: str) -> str:
        return f"cuda:{self.index}" if used == "cuda" else used


def choose_device(wanted: str, cuda: int, mps: bool) -> Device:
    """`cuda` counts the CUDA devices."""
    kind, _, index = wanted.partition(":")
    if kind == "auto":
        return Device("cuda" if cuda else "mps" if mps else "cpu")
    if (kind == "cuda" and int(index or 0) >= cuda) or (kind == "mps" and not mps):
        present = ["cpu", *(f"cuda:{each}" for each in range(cuda)), *["mps"] * mps]
        raise UsageError(f"--device {wanted}: torch finds only {', '.join(present)}")
    return Device(kind, int(index or 0))


def unanswered(reason: str) -> Answer:
    return Answer(
        number=0,
        verdict=INCONCLUSIVE,
        evidence=reason,
        device="",
        final=True,
        ran_clean=False,
        on_its_way=False,
        is_hindered=False,
        is_partial=False,
        stand_ins=[],
        launched=False,
        files=[],
    )


@contextmanager
def probe_folder() -> Iterator[Path]:
    """A temporary folder from which the probes can be imported."""
    with tempfile.TemporaryDirectory(prefix="torchlint-", ignore_cleanup_errors=True) as folder:
        shutil.copytree(CHILD_FOLDER, Path(folder, PACKAGE), ignore=lambda *_: ["__pycache__"])
        yield Path(folder).resolve()


@contextmanager
def _ended_with_us(process: "subprocess.Popen[Any]") -> Iterator[None]:
    """For the leader of a session: whatever ends this block ends it and its descendants."""
    previous = {}
    with suppress(ValueError):  # not the main thread
        for number in (signal.SIGTERM, signal.SIGHUP):
            previous[number] = signal.signal(number, lambda got, _: sys.exit(128 + got))
    try:
        yield
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        for number, handler in previous.items():
            signal.signal(number, handler)


class Runner:
    def __init__(self, server: "subprocess.Popen[str]", python: str, wanted: str) -> None:
        self._server, self.python = server, python
        found = self._reply()
        if "error" in found:
            raise UsageError(
                f"confirming needs torch, which {python} cannot load: {found['error']}. "
                "Install torch there, or name the project's environment with --python"
            )
        self.device = choose_device(wanted, found["cuda"], found["mps"])
        has_two = self.device.kind == "cuda" and found["cuda"] > self.device.index + 1
        self._pair = replace(self.device, count=2) if has_two else Device("cpu")

    def device_for(self, snippet: Snippet) -> Device:
        """NCCL refuses two ranks on one GPU."""
        return self._pair if needs_ranks(snippet) else self.device

    def run(self, snippet: Snippet) -> Answer:
        assert self._server.stdin
        request = {"snippet": snippet, "environment": self.device_for(snippet).environment}
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=self._server.stdin, flush=True)
        reply = self._reply()
        if "error" in reply:
            return unanswered(f"the snippet gave no answer: {reply['error']}")
        answer: Answer = reply
        answer["device"] = self.device.named(answer["device"])
        return answer

    def _reply(self) -> Any:
        assert self._server.stdout
        line = self._server.stdout.readline()
        return json.loads(line) if line.startswith("{") else {"error": "the process ended"}


@contextmanager
def started(python: str | None, device: str) -> Iterator[Runner]:
    """Raises `UsageError` where there is no such Python, no torch or no such device."""
    if not hasattr(os, "fork"):
        raise UsageError("confirming needs Linux or macOS; on Windows, use WSL")
    python = python or sys.executable
    program = python
    if os.path.isdir(python):
        program = os.path.join(python, "bin", "python")
    with probe_folder() as folder:
        try:
            server = subprocess.Popen(
                [os.path.abspath(shutil.which(program) or program), "-c", _SERVE, str(folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get("TORCHLINT_TRACEBACK") else subprocess.DEVNULL,
                cwd=folder,
                # Threads that spin while they wait make small snippets slow on a busy machine.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ, **ENVIRONMENT},
                text=True,
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"cannot run {program}: {str(error.strerror).lower()}") from None
        with suppress(BrokenPipeError), server, _ended_with_us(server):
            yield Runner(server, program, device)
