"""What a result depends on: the files that were read, and those that were looked for in vain."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from torchlint.syntax.reading import read_bytes
from torchlint.syntax.source import SourceError

Consulted = dict[Path, str | None]  # each path with its `digest_of`

_FOLDER = "folder"


def digest_of(path: Path) -> str | None:
    """The SHA-256 of a file. None where there is nothing that can be read."""
    if not os.path.isfile(path):
        return _FOLDER if os.path.isdir(path) else None
    with suppress(SourceError):
        return hashlib.sha256(read_bytes(path)).hexdigest()
    return None


def consult(path: Path, consulted: Consulted) -> bytes:
    """Read a file, and record it. Raises `SourceError`."""
    consulted[path] = _FOLDER if os.path.isdir(path) else None
    data = read_bytes(path)
    consulted[path] = hashlib.sha256(data).hexdigest()
    return data


Stamp = tuple[int, ...]


def stamp_of(path: str | Path) -> Stamp:
    """It changes when a file does, and costs no reading. Empty where there is nothing."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
