"""Show a snippet its project: each file is copied to the scratch folder when it is asked for."""

import fcntl
import os
import pathlib
import shutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import PathFinder, all_suffixes
from typing import Any

from .ledger import LEDGER

_COPIED_BYTES = 64 << 20  # for one file, or for the files of one folder
_LISTED = 2000
_LISTS = ("os.listdir", "os.scandir")
_TOUCHES = ("open", "os.chdir", "os.mkdir", "os.remove", "os.rmdir", "os.rename", "sqlite3.connect")
_OF_NO_USE = (".git", "__pycache__")


class Mirror:
    """`root` stands for `/`. The program works in `start`, and may be meant for `other_starts`."""

    def __init__(self, root: str, start: str, other_starts: Sequence[str]) -> None:
        self.root, self.start, self.other_starts = root, start, other_starts
        self.stale_since: str | None = None  # a blocked action, which may have made files
        self._settled: set[str] = set()  # what the snippet has seen, and may since have removed
        self._is_copying = False
        self._lock = os.open(root, os.O_RDONLY)  # two ranks share the copies

    def install(self) -> None:
        sys.addaudithook(self._audit)
        sys.meta_path.insert(0, self)
        for name in ("stat", "lstat", "access"):  # no audit event tells of these
            original = getattr(os, name)
            setattr(os, name, watched := self._watching(original))
            for features in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
                features.update([watched] * (original in features))
        if accessor := getattr(pathlib, "_NormalAccessor", None):  # Python 3.10
            accessor.stat = staticmethod(os.stat)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> None:
        """Bring what the next finder will look for."""
        for folder in list(sys.path if path is None else path):
            stem = os.path.join(os.path.abspath(folder), name.rpartition(".")[2])
            if stem.startswith(self.root + os.sep):
                files = [stem, f"{stem}/__init__.py", *(stem + each for each in all_suffixes())]
                if any([self._guarded(self._bring, each, ()) for each in files]):  # noqa: C419
                    PathFinder.invalidate_caches()

    def _watching(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def watched(path: Any, *args: Any, **kwargs: Any) -> Any:
            if kwargs.get("dir_fd") is None:
                self._guarded(self._read, path)
            return function(path, *args, **kwargs)

        return watched

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _LISTS and "importlib" not in sys._getframe(1).f_code.co_filename:
            self._guarded(self._list, arguments[0] or ".")
        elif event == "open" and arguments[2] & os.O_TRUNC:
            self._guarded(self._replace, arguments[0])
        elif event in _TOUCHES:
            self._guarded(self._read, arguments[0])
            if event == "os.rename":
                self._guarded(self._replace, arguments[1])

    def _guarded(self, action: Callable[..., Any], path: Any, *arguments: Any) -> Any:
        if self._is_copying or not isinstance(path, (str, bytes, os.PathLike)):
            return None
        self._is_copying = True
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        try:
            # Not normalised: on the way to `data/../a`, the folder `data` has to exist.
            wanted = os.path.join(os.getcwd(), os.fsdecode(path))
            while "/../" in wanted:
                folder, _, rest = wanted.partition("/../")
                self._bring(os.path.normpath(folder), ())
                wanted = os.path.join(os.path.dirname(os.path.normpath(folder)), rest)
            return action(os.path.normpath(wanted), *arguments)
        except OSError as error:
            LEDGER.miss(f"{os.fsdecode(path)} could not be copied: {error.strerror}")
            return None
        finally:
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            self._is_copying = False

    def _real(self, wanted: str, other_starts: Sequence[str]) -> str | None:
        if not wanted.startswith(self.root + os.sep):
            return None
        if os.path.exists(real := wanted[len(self.root) :]):
            return real
        for folder in other_starts if wanted.startswith(self.start + os.sep) else ():
            if os.path.exists(real := folder + wanted[len(self.start) :]):
                LEDGER.note("the working folder")
                return real
        return None

    def _read(self, wanted: str) -> None:
        is_new = wanted not in self._settled and not os.path.lexists(wanted)
        if self.stale_since and is_new and wanted.startswith(self.root + os.sep):
            name = os.path.basename(wanted)
            LEDGER.miss(f"{self.stale_since} was blocked, and might have written {name}")
        self._bring(wanted, self.other_starts)

    def _replace(self, wanted: str) -> None:
        self._bring(os.path.dirname(wanted), self.other_starts)
        self._settled.add(wanted)

    def _bring(self, wanted: str, other_starts: Sequence[str]) -> bool:
        """Whether there is something new."""
        if wanted in self._settled or not wanted.startswith(self.root + os.sep):
            return False
        real = None if os.path.lexists(wanted) else self._real(wanted, other_starts)
        self._bring(os.path.dirname(wanted), other_starts)
        if real or os.path.lexists(wanted):
            self._settled.add(wanted)
        if not real or not os.path.isdir(os.path.dirname(wanted)):
            return False
        if os.path.isdir(real):
            os.mkdir(wanted)
        elif os.path.isfile(real) and os.path.getsize(real) <= _COPIED_BYTES:
            shutil.copy2(real, wanted)
        else:
            LEDGER.miss(f"{os.path.basename(real)} was too large to copy")
        return True

    def _list(self, wanted: str) -> None:
        self._read(wanted)
        real = self._real(wanted, self.other_starts)
        if not real or not os.path.isdir(real):
            return
        entries = [each for each in os.scandir(real) if each.name not in _OF_NO_USE]
        sizes = (each.stat().st_size for each in entries if each.is_file())
        if len(entries) > _LISTED or sum(sizes) > _COPIED_BYTES:
            LEDGER.miss(f"the folder {os.path.basename(real)} was too large to copy")
            return
        if self.stale_since:
            LEDGER.miss(f"{self.stale_since} was blocked, and might have written files")
        for each in entries:
            self._bring(os.path.join(wanted, each.name), self.other_starts)
