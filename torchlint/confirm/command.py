"""Run the user's own command with probes at the flagged lines."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from torchlint.confirm.child.plan import (
    CONFIRMED,
    ENVIRONMENT,
    INCONCLUSIVE,
    PACKAGE,
    REFUTED,
    Answer,
    Plan,
)
from torchlint.confirm.runner import Device, probe_folder
from torchlint.confirm.stopping import Family
from torchlint.engine.diagnostic import Confirmation
from torchlint.engine.settings import UsageError

CLEAN_SECONDS = 30  # without a timeout, how long lines that run clean are watched
_DOUBLE_PRESS_SECONDS = 2
_STARTUP = f"""\
import importlib, os, sys
import {PACKAGE}.attach

folder = os.path.dirname(__file__)
{PACKAGE}.attach.attach(folder, {{}})
sys.path.remove(folder)
ours = sys.modules.pop(__name__)
try:  # the environment may have a file of this name too
    importlib.import_module(__name__)
except ImportError:
    sys.modules[__name__] = ours
"""


def words_of(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"--confirm-with: {str(error).lower()}") from None
    if not words:
        raise UsageError("--confirm-with: the command is empty")
    return words


class _Answers:
    """What each process last said of each question, from a file that the probes append to."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self._path, self._offset = path, 0
        self._latest: dict[int, dict[int, Answer]] = {}
        self.heard_at = time.monotonic()

    def update(self) -> None:
        with self._path.open("rb") as stream:
            stream.seek(self._offset)
            lines = stream.read().rpartition(b"\n")[0].splitlines()
        for line in lines:
            self._offset += len(line) + 1
            process, answer = json.loads(line)
            if _weight(answer) > max(map(_weight, self._of(answer["number"])), default=0):
                self.heard_at = time.monotonic()
            self._latest.setdefault(answer["number"], {})[process] = answer

    def _of(self, number: int) -> list[Answer]:
        return list(self._latest.get(number, {}).values())

    @property
    def best(self) -> dict[int, Answer]:
        return {number: max(self._of(number), key=_weight) for number in self._latest}

    @property
    def settled(self) -> int:
        return sum(each["final"] and each["verdict"] != INCONCLUSIVE for each in self.best.values())

    @property
    def reached(self) -> int:
        return sum(_weight(each) > 1 for each in self.best.values())


def _weight(answer: Answer) -> int:
    """Where processes disagree: a line that failed in one is not refuted by another."""
    if answer["verdict"] == INCONCLUSIVE:
        return 3 if answer["is_hindered"] else int(answer["ran_clean"])
    return 4 if answer["verdict"] == CONFIRMED else 2


@dataclass
class _Interruption:
    """Ctrl-C, or a signal to end. The first asks for a safe stop, and a later one insists."""

    number: int = 0
    at: float = 0
    insists: bool = False

    def hear(self, number: int, _: object) -> None:
        if not self.number:
            self.number, self.at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self.at > _DOUBLE_PRESS_SECONDS:
            self.insists = True


@contextmanager
def _interruptions() -> Iterator[_Interruption]:
    interruption, previous = _Interruption(), {}
    with suppress(ValueError):  # not the main thread
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                previous[number] = signal.signal(number, interruption.hear)
    try:
        yield interruption
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if interruption.number == signal.SIGINT:
        raise KeyboardInterrupt
    if interruption.number:
        sys.exit(128 + interruption.number)


def run_command(
    words: Sequence[str],
    plan: Plan,
    device: Device,
    seconds: float | None,
    on_progress: Callable[[int, int], None],
) -> list[Confirmation]:
    """A verdict for each question. The command's output goes to standard error."""
    total = len(plan["questions"])
    with _interruptions() as interruption, probe_folder() as folder:
        (folder / "sitecustomize.py").write_text(_STARTUP.format(os.getpid()), "utf-8")
        (folder / "plan.json").write_text(json.dumps(plan), "utf-8")
        answers = _Answers(folder / "answers")
        process = _start(words, folder, device)
        family, started = Family(process.pid, folder), time.monotonic()

        def reason_to_stop() -> str | None:
            if interruption.number:
                return "torchlint was interrupted"
            if answers.settled == total:
                return "each finding had its verdict"
            if seconds:
                return f"it ran for {seconds:g} s" if time.monotonic() > started + seconds else None
            is_stale = time.monotonic() > answers.heard_at + CLEAN_SECONDS
            if answers.reached == total and is_stale:
                return f"no symptom showed for {CLEAN_SECONDS:g} s; --confirm-timeout waits longer"
            return None

        try:
            while process.poll() is None and not (reason := reason_to_stop()):
                on_progress(answers.settled, total)
                family.watch()
                time.sleep(0.1)
                answers.update()
        finally:
            has_ended = process.poll() is not None
            was_killed = family.stop(lambda: interruption.insists, _say_why_it_waits)
            status = process.wait()
        answers.update()
        if not has_ended and (was_killed or status):
            how = "at once" if interruption.insists else "between its writes"
            _say(f"the command was stopped {how}: {reason}")
            end: str | None = "was stopped"
        else:
            end = f"ended with status {status}" if status else None
            if was_killed:
                _say("the processes that the command left running were stopped")
    return [
        _confirmation(answers.best.get(each["number"]), device, end) for each in plan["questions"]
    ]


def _say(message: str) -> None:
    with suppress(OSError):  # the terminal may be gone
        print(f"torchlint: {message}", file=sys.stderr, flush=True)


def _say_why_it_waits() -> None:
    _say("waiting until the command is between writes; Ctrl-C twice, 2 s apart, kills it at once")


def _confirmation(answer: Answer | None, device: Device, end: str | None) -> Confirmation:
    """`end` says how the command fell short of its end, if it did."""
    if answer is None:
        reason = f"the command {end or 'ended'} before the line gave a verdict"
        return Confirmation(INCONCLUSIVE, None, reason)
    verdict, evidence = answer["verdict"], answer["evidence"]
    if verdict == REFUTED and end and not answer["final"]:
        verdict, evidence = INCONCLUSIVE, f"{evidence} so far, but the command {end}"
    return Confirmation(verdict, device.named(answer["device"]), evidence)


def _start(words: Sequence[str], folder: Path, device: Device) -> "subprocess.Popen[bytes]":
    search = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": search, "PYTHONUNBUFFERED": "1"}
    if device.kind != "cuda" or device.index:  # otherwise a job on several GPUs keeps them all
        environment |= device.environment
    sys.stderr.flush()
    try:
        return subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=2, env=environment, start_new_session=True
        )
    except OSError as error:
        raise UsageError(f"cannot run {words[0]}: {str(error.strerror).lower()}") from None
