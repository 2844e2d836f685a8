"""End the user's command, with all its processes, at a moment when none is writing."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil

from torchlint.confirm.child.plan import PATIENCE, STOP, UNWIND, State
from torchlint.confirm.child.resting import read_states

T = TypeVar("T")
_STEADY_SECONDS = 1.0  # for a thread or process to pick up work that it has been handed
_SEARCH_SECONDS = 5  # for a safe point, also where no write has been seen
_DYING_SECONDS = 30  # a process of another user, or one stuck in a driver, may never go
_CLEANERS = ("multiprocessing.resource_tracker", "torch_shm_manager")
_LOG_BYTES = 1 << 20  # an open file that grows by less, within the patience, is a log


class Family:
    """The processes of a command. Launchers start some in sessions of their own."""

    def __init__(self, leader: int, folder: Path) -> None:
        self._folder, self._sessions = folder, {leader}
        self._members: set[psutil.Process] = set()
        self._states: dict[int, State] = {}
        self._files: dict[str, tuple[int, int]] = {}  # size and time, at the last real change
        self._active_at = 0.0

    def watch(self) -> None:
        """Call this often: a process may lose its parent, and a native write leaves no trace."""
        self._look_at_files(self.members())

    def members(self) -> set[psutil.Process]:
        self._states = read_states(str(self._folder))
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                state, session = self._states.get(process.pid), os.getsid(process.pid)
                has_reported = state is not None and process.create_time() < state["at"] + 1
                if session in self._sessions or has_reported:
                    self._members.add(process)
        for process in list(self._members):
            with suppress(psutil.Error):
                self._members.update(process.children())
        self._members = set(filter(_is_running, self._members))
        self._sessions = set(_each(self._members, lambda it: os.getsid(it.pid)))
        return self._members

    def stop(self, is_urgent: Callable[[], bool], on_delay: Callable[[], None]) -> bool:
        """Whether any was left to stop. `on_delay` is called if no safe point is at hand."""
        (self._folder / "request").write_text(json.dumps(PATIENCE))
        (self._folder / "request").rename(self._folder / STOP)
        try:
            self._freeze_at_rest(is_urgent, on_delay)
            was_running = bool(self._members)
            if any(each["is_parked"] and each["has_open_files"] for each in self._live_states()):
                # Only the program can close its files. Its launcher must not hear of that.
                (self._folder / UNWIND).touch()
                self._active_at, launchers = time.time(), self._launchers()
                _each(self._members - launchers, psutil.Process.resume)
                self._freeze_at_rest(is_urgent, None, launchers)
        finally:
            self._kill()
        return was_running

    def _kill(self) -> None:
        started = time.monotonic()
        while (members := self.members()) and time.monotonic() < started + _DYING_SECONDS:
            is_early = time.monotonic() < started + _SEARCH_SECONDS
            cleaners = {each for each in members if is_early and any(_each([each], _cleans_up))}
            _each(members - cleaners, psutil.Process.suspend)  # or one answers another's death
            _each(members - cleaners, psutil.Process.kill)
            _each(cleaners, psutil.Process.resume)
            time.sleep(0.02)

    def _freeze_at_rest(
        self,
        is_urgent: Callable[[], bool],
        on_delay: Callable[[], None] | None,
        frozen: frozenset[psutil.Process] = frozenset(),
    ) -> None:
        started = unsafe_at = time.time()
        while (running := self.members() - frozen) and not is_urgent():
            if not self._is_safe(running, started):
                unsafe_at = time.time()
            elif time.time() - unsafe_at > _STEADY_SECONDS:
                _each(running, psutil.Process.suspend)
                if self.members() - frozen <= running and self._is_safe(running, started):
                    return
                _each(running, psutil.Process.resume)
            if on_delay and time.time() - started > 3 * _STEADY_SECONDS:
                on_delay()
                on_delay = None
            time.sleep(0.05)

    def _is_safe(self, running: set[psutil.Process], asked_at: float) -> bool:
        """Either all wait at a safe point, or none has written for a long time."""
        now, has_open_files = time.time(), self._look_at_files(running)
        launchers, below = self._launchers(), self._below_the_parked()
        wrote_at, all_rest = self._active_at, True
        for process in running:
            if state := self._states.get(process.pid):
                wrote_at = max(wrote_at, state["wrote_at"])
                is_at_rest = state["is_at_rest"] and now - state["at"] < _STEADY_SECONDS
                all_rest &= is_at_rest or process in launchers
            else:  # no Python of ours: it may write at any time, unless it only serves one
                wrote_at = max(wrote_at, min(process.create_time(), asked_at))
                all_rest &= bool(below) and process not in below
        if all_rest and now - wrote_at > _STEADY_SECONDS:
            return True
        patience = PATIENCE["open_file" if has_open_files else "files"]
        return now - wrote_at > patience and now - asked_at > min(patience, _SEARCH_SECONDS)

    def _look_at_files(self, running: set[psutil.Process]) -> bool:
        """Whether a file is open for writing. Native code is seen here, too."""
        ours = {each.path for each in psutil.Process().open_files()}
        paths = {
            file.path
            for files in _each(running, psutil.Process.open_files)
            for file in files
            if getattr(file, "mode", "w") in ("w", "r+")  # only Linux tells the mode
            and not file.path.startswith((str(self._folder), "/dev/shm/"))
        } - ours
        for path in paths:
            with suppress(OSError):
                status, known = os.stat(path), self._files.get(path)
                size, changed = status.st_size, status.st_mtime_ns
                if known is None:
                    self._active_at = max(self._active_at, status.st_mtime)
                elif abs(size - known[0]) >= _LOG_BYTES or (
                    size == known[0] and changed > known[1]
                ):
                    self._active_at = time.time()
                else:
                    continue
                self._files[path] = size, changed
        return bool(paths)

    def _live_states(self) -> Iterator[State]:
        return (self._states[each.pid] for each in self._members if each.pid in self._states)

    def _parked(self) -> list[psutil.Process]:
        known = (each for each in self._members if each.pid in self._states)
        return [each for each in known if self._states[each.pid]["is_parked"]]

    def _below_the_parked(self) -> set[psutil.Process]:
        parked = self._parked()
        below = _each(parked, lambda it: it.children(recursive=True))
        return {*parked, *(each for children in below for each in children)}

    def _launchers(self) -> frozenset[psutil.Process]:
        """Those above a parked process that have written nothing since they started it."""
        return frozenset(
            parent
            for process in self._parked()
            for parents in _each([process], psutil.Process.parents)
            for parent in self._members.intersection(parents)
            if (state := self._states.get(parent.pid)) is None
            or not (state["is_rank"] or state["wrote_at"] > process.create_time() + 2)
        )


def _cleans_up(process: psutil.Process) -> bool:
    """These free shared memory once the others have ended, and then end by themselves."""
    return any(name in " ".join(process.cmdline()) for name in _CLEANERS)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _each(processes: Iterable[psutil.Process], action: Callable[[psutil.Process], T]) -> list[T]:
    """Any of them may have ended by now."""
    results = []
    for process in processes:
        with suppress(psutil.Error, OSError):
            results.append(action(process))
    return results
