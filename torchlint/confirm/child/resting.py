"""Bring a process of the user's command to rest between its writes, once torchlint asks.

Nothing tells which files make up one checkpoint. So a thread waits only where it cannot be between
two of them: before a backward pass, or before it starts a round of writes over again.
"""

import fcntl
import gc
import io
import json
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from types import FrameType, ModuleType
from typing import Any

from .plan import PATIENCE, STOP, UNWIND, State

_POLL_SECONDS = 0.05
_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "os.symlink")
_NO_OUTPUT = ("/dev/", "/proc/")
_WAITS = {"wait", "select", "poll", "join", "get", "accept", "_recv", "_wait_for_tstate_lock"}
_WAITS |= {"_send", "_worker", "main"}  # a full pipe, an idle thread pool, the resource tracker
_WAITING_MODULES = ("threading", "queue", "selectors", "socket", "concurrent.", "multiprocessing.")
_MANY_ROUNDS = 500  # more files than any checkpoint has shards
_MOST_MISSES = 20  # after which a round is taken to be over for good, as at the program's start
_REMEMBERED = 100_000

Stack = tuple[tuple[str, int], ...]
Write = tuple[Stack, str]


@dataclass
class _Rounds:
    """The writes of one thread, to tell when it starts over."""

    first_seen: dict[Write, int] = field(default_factory=dict)
    work_at: dict[Stack, int] = field(default_factory=dict)
    counts: dict[Stack, int] = field(default_factory=dict)
    head: Write | None = None  # the earliest write that has come again
    has_news: bool = False  # since `head` last came
    misses: int = 0  # repeated writes since the callers of `head` last wrote

    def starts_over(self, stack: Stack, path: str, work: int) -> bool:
        """A write comes again if it has the same callers, and the same path or new results."""
        self.counts[stack] = self.counts.get(stack, 0) + 1
        has_computed, self.work_at[stack] = self.work_at.get(stack, work) != work, work
        write = stack, "" if has_computed else path
        if self.head and self.head[0] == stack:
            self.misses = 0
        if write not in self.first_seen:
            if len(self.first_seen) < _REMEMBERED:
                self.first_seen[write] = len(self.first_seen)
            self.has_news = True
            return False
        is_later = self.head and self.first_seen[write] > self.first_seen[self.head]
        if is_later and self.misses < _MOST_MISSES:
            self.misses += 1
            return False
        is_steady = write == self.head and (has_computed or not self.has_news)
        self.head, self.has_news, self.misses = write, False, 0
        return is_steady

    def is_endless(self, stack: Stack) -> bool:
        """Whether this write leads a round that has come very often, under ever new names."""
        return stack == next((it for it, n in self.counts.items() if n > _MANY_ROUNDS), None)


class Resting:
    def __init__(self, folder: str, torchlint: int) -> None:
        self.folder, self.torchlint = folder, torchlint
        self.work = 0  # calls of modules
        self.is_watched = False  # it runs flagged code, and so is no mere helper
        self._begin()
        os.register_at_fork(after_in_child=self._begin_as_helper)
        sys.addaudithook(self._audit)

    def _begin(self) -> None:
        self.asked_at: float | None = None
        self.patience = PATIENCE
        self.wrote_at = 0.0
        self.passed = {"backward": 0, "round": 0}
        self.parked: dict[int, str] = {}  # by thread: the kind of point where it waits
        self.rounds: dict[int, _Rounds] = {}
        self.inherited = set(_open_for_writing(logs=True))
        self._lock = threading.RLock()
        self._watcher = threading.Thread(target=self._watch, name="torchlint", daemon=True)
        self._watcher.start()

    def _begin_as_helper(self) -> None:
        self.is_watched = False
        self._begin()

    def imported(self, module: ModuleType) -> None:
        """Native writers raise no audit event."""
        if module.__name__ == "torch":
            _precede(module.autograd, "backward", self._before_backward)
            _precede(module._C, "PyTorchFileWriter", self._before_native_write)
            _precede(module.jit, "save", self._before_native_write)
            module.nn.modules.module.register_module_forward_pre_hook(self._before_module)
        elif module.__name__ == "safetensors":
            _precede(module, "serialize_file", self._before_native_write)

    def _before_module(self, *_: Any) -> None:
        self.work += 1

    def _before_backward(self, *_: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            self._reach("backward")
            if threading.get_ident() in self.rounds:
                self.rounds[threading.get_ident()] = _Rounds()

    def _before_native_write(self, *args: Any) -> None:
        for path in (each for each in args if isinstance(each, (str, os.PathLike))):
            self._before_write(os.fspath(path))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in _CHANGES) and not isinstance(arguments[0], int):
            path = os.fsdecode(arguments[1 if event == "os.rename" else 0])
            if not (path.startswith((self.folder, *_NO_OUTPUT)) or "__pycache__" in path):
                self._before_write(path, is_log=bool(is_write and arguments[2] & os.O_APPEND))

    def _before_write(self, path: str, is_log: bool = False) -> None:
        rounds = self.rounds.setdefault(threading.get_ident(), _Rounds())
        stack = tuple((each.f_code.co_filename, each.f_lineno) for each in _frames())
        if any(file.endswith("tempfile.py") for file, _ in stack):  # its names never repeat
            path = ""
        is_main = threading.current_thread() is threading.main_thread()
        is_new_round = not is_log and rounds.starts_over(stack, path, self.work)
        if is_new_round and is_main and self.is_watched and not self.passed["backward"]:
            self._reach("round")
        elif self._has_waited("open_file") and (is_new_round or rounds.is_endless(stack)):
            self._reach("round")  # what a helper writes may be one half of a checkpoint
        if not is_log:
            self.wrote_at = time.time()
        if self._is_asked():
            self._publish()

    def _reach(self, kind: str) -> None:
        """Wait here for the end, unless a file is still open or another rank has gone further."""
        if self._is_asked() and (not self._outputs() or self._has_waited("files")):
            self.parked[threading.get_ident()] = kind
            try:
                while not self._is_behind(kind):
                    if self._exists(UNWIND):
                        raise SystemExit(1)
                    time.sleep(_POLL_SECONDS / 5)
            finally:
                del self.parked[threading.get_ident()]
        self.passed[kind] += 1
        if self.asked_at:
            self._publish()

    def _is_behind(self, kind: str) -> bool:
        """Each rank may write its own part of a checkpoint, so all stop at the same step."""
        states = read_states(self.folder).values() if _is_a_rank() else ()
        return any(each["is_rank"] and each["passed"][kind] > self.passed[kind] for each in states)

    def _exists(self, name: str) -> bool:
        return os.path.exists(os.path.join(self.folder, name))

    def _is_asked(self) -> bool:
        if self.asked_at is None:
            with suppress(OSError), open(os.path.join(self.folder, STOP)) as stream:
                self.patience, self.asked_at = json.load(stream), time.time()
        return self.asked_at is not None

    def _has_waited(self, for_what: str) -> bool:
        return self.asked_at is not None and time.time() - self.asked_at > self.patience[for_what]

    def _outputs(self) -> set[tuple[int, int]]:
        return set(_open_for_writing(logs=False)) - self.inherited - set(_log_files())

    def _is_at_rest(self) -> bool:
        main = threading.main_thread().ident
        return (main in self.parked or not self._outputs()) and all(
            not self._is_behind(kind)
            if (kind := self.parked.get(thread))
            else _is_idle(frame, may_wake=thread in self.rounds)
            for thread, frame in sys._current_frames().items()
            if thread != self._watcher.ident
        )

    def _publish(self) -> None:
        with self._lock, suppress(OSError):
            state = State(
                at=time.time(),
                wrote_at=self.wrote_at,
                is_at_rest=threading.current_thread() is self._watcher and self._is_at_rest(),
                is_parked=threading.main_thread().ident in self.parked,
                has_open_files=bool(self._outputs()),
                is_rank=_is_a_rank(),
                passed=dict(self.passed),
            )
            path = os.path.join(self.folder, f"{os.getpid()}.state")
            with open(f"{path}.new", "w") as stream:
                json.dump(state, stream)
            os.replace(f"{path}.new", path)

    def _watch(self) -> None:
        self._publish()
        flushed_at, was_at_rest = 0.0, False
        while True:
            time.sleep(_POLL_SECONDS)
            is_orphan = not (_is_alive(self.torchlint) and os.path.isdir(self.folder))
            if is_orphan and not self.asked_at:
                self.asked_at = time.time()
            if not self._is_asked():
                continue
            is_at_rest = self._is_at_rest()
            if is_at_rest > was_at_rest or time.time() - flushed_at > 1:
                _flush(set(_open_for_writing(logs=True)) - self.inherited)
                flushed_at = time.time()
            self._publish()
            is_quiet = time.time() - self.wrote_at > self.patience["files"] and not self._outputs()
            if is_orphan and ((is_at_rest and was_at_rest and self.parked) or is_quiet):
                os._exit(1)
            was_at_rest = is_at_rest


def read_states(folder: str) -> dict[int, State]:
    states = {}
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(".state"):
                with open(os.path.join(folder, name)) as stream:
                    states[int(name.partition(".")[0])] = json.load(stream)
    return states


def _precede(owner: Any, name: str, before: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @wraps(original, updated=())
    def preceded(*args: Any, **kwargs: Any) -> Any:
        before(*args, *kwargs.values())
        return original(*args, **kwargs)

    setattr(owner, name, preceded)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _is_alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


def _is_a_rank() -> bool:
    is_initialized = getattr(sys.modules.get("torch.distributed"), "is_initialized", None)
    return "LOCAL_RANK" in os.environ or bool(is_initialized and is_initialized())


def _is_idle(frame: FrameType, may_wake: bool) -> bool:
    """Whether a thread waits for others. A writer that waits for a time may be in mid-write."""
    is_library = str(frame.f_globals.get("__name__")).startswith(_WAITING_MODULES)
    if not (is_library and frame.f_code.co_name in _WAITS):
        return False
    is_on_a_queue = frame.f_back is not None and frame.f_back.f_code.co_name == "get"
    is_timed = frame.f_globals["__name__"] == "threading" and frame.f_locals.get("timeout")
    return not (may_wake and is_timed and not is_on_a_queue)


def _open_for_writing(logs: bool) -> Iterator[tuple[int, int]]:
    """Files that have a name. `logs` includes those that are merely appended to."""
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            flags, status = fcntl.fcntl(int(name), fcntl.F_GETFL), os.fstat(int(name))
            is_written = flags & (os.O_WRONLY | os.O_RDWR) and (logs or not flags & os.O_APPEND)
            if is_written and stat.S_ISREG(status.st_mode) and status.st_nlink:
                path = os.path.realpath(f"/dev/fd/{name}")
                if not (path.startswith("/dev/shm/") or path.endswith(".state.new")):
                    yield status.st_dev, status.st_ino


def _log_files() -> Iterator[tuple[int, int]]:
    handlers = [each() for each in getattr(sys.modules.get("logging"), "_handlerList", ())]
    for stream in (sys.stdout, sys.stderr, *(getattr(each, "stream", None) for each in handlers)):
        with suppress(AttributeError, OSError, ValueError):
            status = os.fstat(stream.fileno())  # type: ignore[union-attr]
            yield status.st_dev, status.st_ino


def _flush(files: set[tuple[int, int]]) -> None:
    """What the program has written to a file that it keeps open must not end in a buffer."""
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    for each in [it for it in gc.get_objects() if type(it) in kinds] if files else ():
        with suppress(OSError, ValueError, RuntimeError):
            status = os.fstat(each.fileno())
            if (status.st_dev, status.st_ino) in files:
                each.flush()
