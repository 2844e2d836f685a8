"""What the ranks of a job tell each other, through files, and whether all of them are stuck."""

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any

import torch

from .ledger import LEDGER

_COMMUNICATING = ("torch.distributed", "torch.nn.parallel", "torch.autograd")
_TICK_SECONDS = 0.1
_IDLE_SHARE = 0.1  # of one core; a rank that uses more is computing


class Board:
    """Each rank has one page, which only it writes."""

    def __init__(self) -> None:
        self._folder = ""
        self._page: dict[str, Any] = {}
        self._lock = threading.Lock()

    def open(
        self, folder: str, files: Mapping[str, str], patience: float, on_hang: Callable[[str], None]
    ) -> None:
        """`patience` is how long all ranks must stand still, in seconds."""
        self._folder = os.path.join(folder, "ranks")
        os.makedirs(self._folder, exist_ok=True)
        watched = threading.get_ident(), files, patience, on_hang
        threading.Thread(target=self._watch, args=watched, daemon=True).start()

    @property
    def rank(self) -> int | None:
        """It is remembered, because a program may end its group."""
        if "rank" not in self._page and torch.distributed.is_initialized():
            with suppress(ValueError, RuntimeError):
                self.write(
                    rank=torch.distributed.get_rank(), size=torch.distributed.get_world_size()
                )
        return self._page.get("rank")

    def write(self, **entries: Any) -> None:
        with self._lock, suppress(OSError):
            self._page.update(entries)
            if self._folder and "rank" in self._page:
                path = os.path.join(self._folder, str(self._page["rank"]))
                with open(f"{path}.new", "w") as stream:
                    json.dump(self._page, stream)
                os.replace(f"{path}.new", path)

    def pages(self) -> list[dict[str, Any]]:
        """Those of all ranks, or nothing while one is missing."""
        found = []
        with suppress(OSError, ValueError):
            for rank in range(self._page["size"] if self.rank is not None else 0):
                with open(os.path.join(self._folder, str(rank))) as stream:
                    found.append(json.load(stream))
            return found if len(found) > 1 else []
        return []

    def end(self, seconds: float) -> bool:
        """Say that the program has ended here, and wait to hear the same of all ranks."""
        self.write(place="has ended", has_ended=True, omitted=LEDGER.omitted)
        deadline = time.monotonic() + seconds
        while (pages := self.pages()) and time.monotonic() < deadline:
            if all(each.get("has_ended") for each in pages):
                return True
            time.sleep(_TICK_SECONDS)
        return False

    def _watch(
        self, thread: int, files: Mapping[str, str], patience: float, on_hang: Callable[[str], None]
    ) -> None:
        position, since, spent = None, 0.0, 0.0
        while True:
            time.sleep(_TICK_SECONDS)
            frame, now = sys._current_frames().get(thread), time.monotonic()
            if self.rank is None or frame is None or self._page.get("has_ended"):
                continue
            # A GPU's driver spins while it waits, so there the clock of the process says nothing.
            is_busy = time.process_time() - spent > _IDLE_SHARE * max(now - since, 1)
            if (frame, frame.f_lasti) != position or (is_busy and not torch.cuda.is_initialized()):
                position, since, spent = (frame, frame.f_lasti), now, time.process_time()
            place = _waiting_place(frame, files) if now - since > patience else None
            if place != self._page.get("place"):
                self.write(place=place, omitted=LEDGER.omitted)
            if place and (hang := _hang(self.pages())) and _stays(self, hang):
                on_hang(hang)


def _stays(board: Board, hang: str) -> bool:
    """A page may be one tick behind its rank."""
    time.sleep(5 * _TICK_SECONDS)
    return _hang(board.pages()) == hang


def _hang(pages: list[dict[str, Any]]) -> str | None:
    """Ranks that have left out different statements prove nothing by missing each other."""
    places = [each.get("place") for each in pages]
    if not pages or not all(places) or len(set(places)) == 1:
        return None
    if any(each["omitted"] != pages[0]["omitted"] for each in pages):
        return None
    firsts = {
        place: each["rank"] for place, each in reversed(list(zip(places, pages, strict=True)))
    }
    return ", and ".join(
        f"rank {rank} {place}" for place, rank in sorted(firsts.items(), key=lambda each: each[1])
    )


def _waiting_place(innermost: FrameType, files: Mapping[str, str]) -> str | None:
    """The innermost line of the user's, if torch is communicating below it."""
    name, frame = None, innermost
    while frame.f_code.co_filename not in files and frame.f_back and not _is_users(frame):
        home = frame.f_globals.get("__name__", "")
        if home.startswith(_COMMUNICATING) and not frame.f_code.co_name.startswith(
            ("_", "wrapper")
        ):
            name = frame.f_code.co_name
        frame = frame.f_back
    if name is None:
        return None
    return f"waits in `{name}` at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _is_users(frame: FrameType) -> bool:
    path, home = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
    is_installed = "-packages" in path or path.startswith(("<", os.path.dirname(os.__file__)))
    return not is_installed and not home.startswith(("torch.", __package__ or "torch"))


BOARD = Board()
