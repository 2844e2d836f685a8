"""Which version of torch a file is checked against."""

import hashlib
import re
import sys
from functools import cache, lru_cache
from pathlib import Path

Version = tuple[int, int]

# Lock files come last: what the author wrote outranks what a resolver once chose.
_PIN_FILES = (
    "pyproject.toml", "requirements.txt", "requirements/base.txt", "setup.cfg", "setup.py",
    "environment.yml", "environment.yaml", "Pipfile", "uv.lock", "poetry.lock",
)  # fmt: skip
_PROJECT_MARKS = (".git", ".hg")
_VERSION = re.compile(r"v?(\d{1,3})\.(\d{1,3})(?:[.+a-z][\w.+*]*)?")
_NUMBER = r"(\d{1,3})\.(\d{1,3})\b"
_EXACT = r"(?:===?|~=(?= *\d+\.\d+\.))"
_PINS = (
    # torch==2.1.0 and torch~=2.1.0, in a requirements file or a quoted list
    re.compile(rf"""(?:^|["'=])[ \t]*(?:- +)?torch(?:\[[\w,]*\])? *\(?{_EXACT} *{_NUMBER}""", re.M),
    # conda: - pytorch=2.1.0
    re.compile(rf"^[ \t]*- +(?:[\w-]+::)?pytorch *==? *{_NUMBER}", re.M),
    # Poetry and Pipenv: torch = "2.1.0", torch = {version = "==2.1.0"}
    re.compile(rf"""^torch *= *(?:\{{[^}}\n]*version *= *)?["'](?:==|~)?{_NUMBER}""", re.M),
    # lock files
    re.compile(rf'^name = "torch"\s+version = "{_NUMBER}', re.M),
)  # fmt: skip
_COMMENT = re.compile(r"(?:^|\s)#.*", re.M)


def parse_version(text: str) -> Version:
    """The major and minor number of a version such as `2.4` or `2.4.1+cu121`."""
    if not (match := _VERSION.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is not a torch version; write one such as 2.4 or 1.13.1")
    return int(match[1]), int(match[2])


def detect_version(file: Path, consulted: dict[Path, str | None]) -> Version | None:
    """The version that the file's project pins, else the installed one, else None.

    `consulted` gains the SHA-256 of each file read, and None for each that is missing.
    """
    for folder in file.absolute().parents:
        present = _listing(folder, _stamp(folder))
        for name in _PIN_FILES:
            path = folder / name
            stamp = _stamp(path) if name.partition("/")[0] in present else None
            consulted[path], pinned = _read_pin(path, stamp) if stamp else (None, None)
            if pinned:
                return pinned
        if present.intersection(_PROJECT_MARKS):
            break
    if not (installed := _installed()):
        return None
    metadata, digest, version = installed
    consulted[metadata] = digest
    return version


def _stamp(path: Path) -> tuple[int, int] | None:
    """What keys the caches below, so that a long-lived editor process sees a changed pin."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


@lru_cache(maxsize=256)
def _listing(folder: Path, stamp: object) -> frozenset[str]:
    wanted = (*_PROJECT_MARKS, *(name.partition("/")[0] for name in _PIN_FILES))
    return frozenset(name for name in wanted if _stamp(folder / name))


@lru_cache(maxsize=256)
def _read_pin(path: Path, stamp: object) -> tuple[str | None, Version | None]:
    """The file's digest, and the version that it pins. Pins that disagree are no pin."""
    try:
        data = path.read_bytes()
    except OSError:
        return None, None
    is_utf16 = data.startswith(
        (b"\xff\xfe", b"\xfe\xff")
    )  # what PowerShell's `pip freeze >` writes
    text = _COMMENT.sub("", data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace"))
    pins = {(int(major), int(minor)) for pin in _PINS for major, minor in pin.findall(text)}
    return hashlib.sha256(data).hexdigest(), pins.pop() if len(pins) == 1 else None


@cache
def _installed() -> tuple[Path, str, Version] | None:
    """Found by folder name, since importing `importlib.metadata` costs more than a cached run."""
    for entry in sys.path:
        for metadata in sorted(Path(entry).glob("torch-[0-9]*.dist-info/METADATA")):
            try:
                version = parse_version(metadata.parent.stem.removeprefix("torch-"))
                return metadata, hashlib.sha256(metadata.read_bytes()).hexdigest(), version
            except (OSError, ValueError):
                continue
    return None
