"""Combine what the files around a source file say about torch."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from torchlint.project.consulted import Consulted, digest_of
from torchlint.project.locating import child
from torchlint.project.pins.bounds import ANY, LAST, Bounds, Minor, all_of
from torchlint.project.pins.formats import FORMATS
from torchlint.project.pins.requirements import MENTIONED, Need, Reader

_REPOSITORY_MARKS = (".git", ".hg")
# A trainer is often pinned apart from what the model needs.
_FOR_TRAINING = [f"requirements{mark}{use}.txt" for mark in "-_/" for use in ("train", "dev")]


@dataclass
class Pins:
    bounds: Bounds = ANY
    files: list[Path] = field(default_factory=list)  # those that narrowed the bounds
    # The first lower bound, and its file. A lock may choose a newer release, but the project
    # still promises to work on this one.
    floor: tuple[Minor, Path] | None = None
    problems: list[tuple[Path, str]] = field(default_factory=list)

    def narrow(self, bounds: Bounds, file: Path) -> None:
        """What contradicts an earlier file does not count."""
        both = self.bounds & bounds
        if both != self.bounds and not both.is_empty:
            self.bounds = both
            self.files += [] if file in self.files else [file]
            if not self.floor and both.oldest > ANY.oldest:
                self.floor = both.oldest, file


def pins_for(file: Path, consulted: Consulted) -> Pins:
    """Search from the file's folder up to the root of its repository, until one release is left."""
    pins = Pins()
    for folder in file.absolute().parents:
        implied = []
        for name in FORMATS:
            reading = _reading(folder, name)
            consulted.update(reading.reader.consulted)
            pins.problems += reading.reader.problems
            for need in reading.needs:
                if need.package == "torch":
                    pins.narrow(need.bounds, folder / name)
                elif need.package == "torchvision":
                    implied.append((_torch_for_torchvision(need.bounds), folder / name))
            if pins.bounds.is_exact:
                return pins
        for bounds, path in implied:
            pins.narrow(bounds, path)
        marks = {child(folder, name): digest_of(child(folder, name)) for name in _REPOSITORY_MARKS}
        consulted.update(marks)
        if pins.bounds.is_exact or any(marks.values()):
            break
    return pins


def bounds_for(package: str, file: Path, consulted: Consulted) -> Bounds:
    """As `pins_for`, for a library that builds on torch."""
    pins = Pins()
    for folder in file.absolute().parents:
        for name in (*FORMATS, *_FOR_TRAINING):
            reading = _reading(folder, name)
            consulted.update(reading.reader.consulted)
            for need in (each for each in reading.needs if each.package == package):
                pins.narrow(need.bounds, folder / name)
        if pins.bounds.is_exact or any(digest_of(folder / each) for each in _REPOSITORY_MARKS):
            break
    return pins.bounds


def _torch_for_torchvision(bounds: Bounds) -> Bounds:
    """From 0.3, each release of torchvision requires the torch that it came with."""

    def companion(minor: int) -> Minor:
        return (2, minor - 15) if minor >= 15 else (1, minor - 1)

    (old_major, old), (new_major, new) = bounds.oldest, bounds.newest
    # 0.3 came with 1.1, and 0.4 with both 1.2 and 1.3.
    oldest = companion(old - (old < 5)) if old_major == 0 and old >= 3 else ANY.oldest
    newest = companion(new - (new < 4)) if new_major == 0 and 3 <= new < LAST else ANY.newest
    return Bounds(oldest, newest)


@dataclass
class _Reading:
    reader: Reader
    needs: list[Need]
    stamps: list[object]  # of the consulted files, so that a server sees one change


_readings: dict[Path, _Reading] = {}


def _reading(folder: Path, name: str) -> _Reading:
    path = child(folder, name)
    if not (is_there := os.access(path, os.F_OK)) or not os.path.isfile(path):
        return _Reading(Reader({path: digest_of(path) if is_there else None}), [], [])
    known = _readings.get(path)
    if not known or known.stamps != [*map(_stamp, known.reader.consulted)]:
        reader = Reader()
        needs = list(_needs(reader, path, name))
        known = _readings[path] = _Reading(reader, needs, [*map(_stamp, reader.consulted)])
    return known


def _stamp(path: Path) -> object:
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size
    return None


def _needs(reader: Reader, path: Path, name: str) -> Iterator[Need]:
    text = reader.text(path)
    mentions_torch = "torch" in text.lower()
    if "lock" in name and not MENTIONED.search(text):  # locks are large, and include no other file
        return
    try:
        for group in map(list, FORMATS.get(name, FORMATS["requirements.txt"])(reader, path, text)):
            for package in dict.fromkeys(need.package for need in group):
                bounds = all_of(need.bounds for need in group if need.package == package)
                if bounds.is_empty:
                    reader.problems.append((path, f"no {package} meets all that it asks for"))
                else:
                    yield Need(package, bounds)
    except (ValueError, KeyError, SyntaxError, RecursionError) as error:
        if mentions_torch:  # else it may be a template, and no pin is lost
            reader.problems.append((path, str(error)))
