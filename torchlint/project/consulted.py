"""What a result depends on: the files that were read, and those that were looked for in vain."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from torchlint.syntax.reading import read_bytes
from torchlint.syntax.source import SourceError

Consulted = dict[Path, str | None]  # each path with its `digest_of`


def digest_of(path: Path) -> str | None:
    """The SHA-256 of a file, or of the names of a folder's modules. None for all else."""
    if not os.path.isfile(path):
        return _listing(path)
    with suppress(SourceError):
        return hashlib.sha256(read_bytes(path)).hexdigest()
    return None


def _listing(folder: Path) -> str | None:
    with suppress(OSError, ValueError):
        names = sorted(each for each in os.listdir(folder) if each.endswith(".py"))
        return hashlib.sha256(os.fsencode("/".join(names))).hexdigest()
    return None


def consult(path: Path, consulted: Consulted) -> bytes:
    """Read a file, and record it. Raises `SourceError`."""
    consulted[path] = _listing(path)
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
