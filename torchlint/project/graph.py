"""Which project files import which, from their text alone: parsing them all would be slow."""

import hashlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from torchlint.project.consulted import Stamp, digest_of, stamp_of
from torchlint.project.locating import Locator

_MAX_BYTES = 5_000_000
# In a notebook's JSON, a line of code starts with a quote and ends with an escaped line end.
_IMPORT = re.compile(
    r"""^[ \t"]*(?:from[ \t]+([.\w]+)[ \t]+)?import[ \t]+(\([^)]*|[\w, .*]+)""", re.MULTILINE
)
_CHECKPOINT = re.compile(r"""(?<=["'/])[\w.-]{1,80}\.(?:pth?|ckpt|bin|tar)(?=["'])""")
_DECORATED = re.compile(r"\n@(.*)(?=(?:\n(?:class|def)\s+(\w+))?)")
_QUOTED = re.compile(r"""["']([^"']+)["']""")
_NEVER_LOCAL = frozenset({"torch", "numpy", *sys.stdlib_module_names})


class Text(NamedTuple):
    content: str
    digest: str | None


def text_of(path: Path) -> Text:
    """Empty for a file that cannot be read, or that is too large to be code."""
    return _read(path, stamp_of(path))


@lru_cache(maxsize=512)
def _read(path: Path, stamp: Stamp) -> Text:
    try:
        data = path.read_bytes() if stamp and stamp[0] <= _MAX_BYTES and path.is_file() else None
    except OSError:
        data = None
    if data is None:
        return Text("", None)
    text = data.decode("utf-8-sig", "ignore").replace("\0", "").replace("\r", "\n")
    return Text(text, hashlib.sha256(data).hexdigest())


class Outline(NamedTuple):
    """What the text of a file suggests about it."""

    imports: tuple[str, ...]
    has_main: bool
    composes: bool  # it builds objects that settings files name
    trains: bool
    saves: bool
    loads: bool
    checkpoints: frozenset[str]  # the file names in it that look like those of checkpoints
    decorated: frozenset[str]  # the texts in decorators and the names under them, in lower case
    digest: str | None


def outline_of(path: Path) -> Outline:
    return _outline(path, stamp_of(path))


@lru_cache(maxsize=20_000)
def _outline(path: Path, _stamp: Stamp) -> Outline:
    text, digest = text_of(path)
    return Outline(
        tuple(dict.fromkeys(_imported_names(text))),
        "__main__" in text or path.suffix == ".ipynb",
        any(word in text for word in ("hydra", "OmegaConf", "LightningCLI")),
        any(word in text for word in ("backward(", ".fit(", ".train(")),
        "save(" in text,
        "torch.load(" in text,
        frozenset(_CHECKPOINT.findall(text) if "save(" in text or "torch.load(" in text else ()),
        frozenset(
            word.lower()
            for line, name in _DECORATED.findall(text)
            for word in (name, *_QUOTED.findall(line))
        ),
        digest,
    )


@dataclass
class ImportGraph:
    locator: Locator
    _edges: dict[Path, list[Path]] = field(default_factory=dict)
    _listings: dict[Path, str | None] = field(default_factory=dict)
    _found: dict[tuple[Path, str], list[Path]] = field(default_factory=dict)

    def listing_of(self, folder: Path) -> str | None:
        if folder not in self._listings:
            self._listings[folder] = digest_of(folder)
        return self._listings[folder]

    def imports(self, path: Path) -> list[Path]:
        if path not in self._edges:
            names = outline_of(path).imports
            files = (file for name in names for file in self.files_of(name, path))
            self._edges[path] = [each for each in dict.fromkeys(files) if each != path]
        return self._edges[path]

    def files_of(self, dotted: str, importer: Path) -> list[Path]:
        """The files that run when a dotted name is imported. It may be relative."""
        key = importer.parent, dotted
        if key not in self._found:
            level = len(dotted) - len(dotted.lstrip("."))
            parts = [each for each in dotted.split(".") if each]
            is_outside = not level and (not parts or parts[0] in _NEVER_LOCAL)
            found = () if is_outside else self.locator.along(parts, level, importer)
            self._found[key] = list(found)
        return self._found[key]

    def reached(self, starts: list[Path], limit: int) -> dict[Path, int]:
        """The files that these import, however indirectly, each with its distance."""
        distances, pending = dict.fromkeys(starts, 0), starts[:]
        for path in pending:
            for each in self.imports(path):
                if each not in distances and len(distances) < limit:
                    distances[each] = distances[path] + 1
                    pending.append(each)
        return distances


@cache
def import_graph(roots: tuple[Path, ...]) -> ImportGraph:
    """The one that all runs share."""
    return ImportGraph(Locator(roots))


def _imported_names(text: str) -> Iterator[str]:
    for module, listed in _IMPORT.findall(text):
        for part in listed.lstrip("(").split(","):
            name = next(iter(re.findall(r"[\w.]+", part)), "")
            yield f"{module}.{name}" if module.strip(".") else module + name
