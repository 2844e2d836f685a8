"""The folder of the cache: entries that are replaced whole, and hold only under their own key.

The cache is disposable: an entry that is damaged or cannot be written only costs time.
"""

import hashlib
import importlib.util
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torchlint
from torchlint.syntax.reading import read_bytes
from torchlint.syntax.source import SourceError

NAME, VARIABLE = ".torchlint_cache", "TORCHLINT_CACHE_DIR"
_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
}


@dataclass(frozen=True)
class Shelf:
    """A `name` has one entry. It is returned only for the `key` that it was put there with."""

    folder: Path
    kind: str

    def _entry(self, name: str) -> Path:
        return self.folder / self.kind / _hash(name)[:32]

    def get(self, name: str, key: str) -> bytes | None:
        with suppress(SourceError):
            seal, _, body = read_bytes(self._entry(name)).partition(b"\n")
            return body if seal == _seal(name, key, body) else None
        return None

    def put(self, name: str, key: str, body: bytes) -> None:
        entry = self._entry(name)
        temporary = entry.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            if not entry.parent.is_dir():
                self._create()
            temporary.write_bytes(_seal(name, key, body) + b"\n" + body)
            os.replace(temporary, entry)
            return
        with suppress(OSError):
            temporary.unlink()

    def _create(self) -> None:
        is_ours = not self.folder.exists()  # never hide a folder of the user's from git
        (self.folder / self.kind).mkdir(parents=True, exist_ok=True)
        for name, text in _MARKERS.items() if is_ours else ():
            (self.folder / name).write_text(text)


def _hash(text: str, body: bytes = b"") -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass") + body).hexdigest()


def _seal(name: str, key: str, body: bytes) -> bytes:
    """Both the key of an entry and its checksum."""
    return _hash(f"{_program()}\n{name}\n{key}\n", body).encode()


@cache
def _program() -> str:
    """Changes with any file of torchlint, since one version number covers many git commits."""
    libcst = importlib.util.find_spec("libcst")
    # The folder of installed packages changes when torch is first installed there.
    files = [libcst.origin, str(Path(libcst.origin).parents[1])] if libcst and libcst.origin else []
    for folder, subfolders, names in os.walk(torchlint.__path__[0]):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        files += [os.path.join(folder, name) for name in names]
    stamps = [sys.version, torchlint.__version__]
    for file in sorted(files):
        with suppress(OSError):
            status = os.stat(file)
            stamps.append(f"{file} {status.st_mtime_ns} {status.st_size}")
    return _hash("\n".join(stamps))
