"""Which version of torch a file is checked against."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from torchlint.engine.outcome import Notice
from torchlint.engine.settings import Settings
from torchlint.libraries.pytorch.target import Version
from torchlint.libraries.pytorch.versions.table import newest, releases
from torchlint.project.consulted import Consulted, digest_of
from torchlint.project.pins.bounds import clause
from torchlint.project.pins.search import bounds_for, pins_for

_BEFORE_THE_TABLE = ((0, 1), (0, 2), (0, 3), (0, 4))


@dataclass(frozen=True)
class Target:
    version: Version | None  # None for the newest that torchlint knows
    files: tuple[Path, ...] = ()  # the pins that decided it
    is_pinned: bool = False  # whether they allow no other
    is_installed: bool = False
    floor: tuple[Version, Path] | None = None  # an older release that this file allows too
    notices: tuple[Notice, ...] = ()


def target_for(file: Path, settings: Settings, consulted: Consulted) -> Target:
    """The chosen or pinned torch, else the installed one if allowed, else the newest allowed."""
    if settings.torch_version:
        return Target(settings.torch_version)
    pins = pins_for(file, consulted)
    version: Version | None = pins.bounds.oldest
    is_installed = False
    if not pins.bounds.is_exact:
        allowed = (each for each in (*_BEFORE_THE_TABLE, *releases()) if each in pins.bounds)
        version = None if newest() in pins.bounds else max(allowed, default=pins.bounds.oldest)
        if installed := _installed("torch"):
            metadata, digest, present = installed
            consulted[metadata] = digest
            if is_installed := present in pins.bounds:
                version = present
    floor = pins.floor if pins.floor and pins.floor[0] < (version or newest()) else None
    notices = tuple(
        Notice(str(path), f"a pin of torch may have been missed: {cause}")
        for path, cause in pins.problems
    )
    return Target(version, tuple(pins.files), pins.bounds.is_exact, is_installed, floor, notices)


def release_of(package: str, file: Path, consulted: Consulted) -> Version:
    """Of another library: the installed one if the pins allow it, else the newest that they do."""
    bounds = bounds_for(package, file, consulted)
    if (installed := _installed(package)) and not bounds.is_exact:
        metadata, digest, present = installed
        consulted[metadata] = digest
        if present in bounds:
            return present
    return bounds.newest


@cache
def _installed(package: str) -> tuple[Path, str | None, Version] | None:
    """Found by folder name, since `importlib.metadata` is slow to import."""
    for entry in sys.path:
        for metadata in sorted(Path(entry).glob(f"{package}-[0-9]*.dist-info/METADATA")):
            with suppress(ValueError):
                version = clause("==", metadata.parent.stem.removeprefix(f"{package}-")).oldest
                return metadata, digest_of(metadata), version
    return None
