"""Which project files import which, from their text alone: parsing them all would be slow."""

import hashlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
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
_SETS_DEFAULT = re.compile(r"\.(set_default_\w+)\(")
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


class Outline:
    """What the text of a file suggests about it. Most files are only asked for their imports."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def _has(self, *words: str) -> bool:
        text = text_of(self._path).content
        return any(each in text for each in words)

    @cached_property
    def imports(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_imported_names(text_of(self._path).content)))

    @cached_property
    def has_main(self) -> bool:
        return self._path.suffix == ".ipynb" or self._has("__main__")

    @cached_property
    def composes(self) -> bool:
        """Whether it builds objects that settings files name."""
        return self._has("hydra", "OmegaConf", "LightningCLI")

    @cached_property
    def trains(self) -> bool:
        return self._has("backward(", ".fit(", ".train(")

    @cached_property
    def set_defaults(self) -> frozenset[str]:
        """The names of the functions by which it may change a default for the whole process."""
        return frozenset(_SETS_DEFAULT.findall(text_of(self._path).content))

    @cached_property
    def saves(self) -> bool:
        return self._has("save(")

    @cached_property
    def loads(self) -> bool:
        return self._has("torch.load(")

    @cached_property
    def checkpoints(self) -> frozenset[str]:
        """The file names in it that look like those of checkpoints."""
        return frozenset(_CHECKPOINT.findall(text_of(self._path).content))

    @cached_property
    def decorated(self) -> frozenset[str]:
        """The texts in decorators and the names under them, in lower case."""
        found = _DECORATED.findall(text_of(self._path).content)
        return frozenset(e.lower() for line, name in found for e in (name, *_QUOTED.findall(line)))

    @cached_property
    def digest(self) -> str | None:
        return text_of(self._path).digest


def outline_of(path: Path) -> Outline:
    return _outline(path, stamp_of(path))


@lru_cache(maxsize=20_000)
def _outline(path: Path, _stamp: Stamp) -> Outline:
    return Outline(path)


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
    # A search for the word is many times quicker than one for the pattern, in a notebook's outputs.
    lines = dict.fromkeys(text.rfind("\n", 0, e.start()) + 1 for e in re.finditer("import", text))
    statements = filter(None, (_IMPORT.match(text, each) for each in lines))
    for module, listed in (each.groups("") for each in statements):
        for part in listed.lstrip("(").split(","):
            name = next(iter(re.findall(r"[\w.]+", part)), "")
            yield f"{module}.{name}" if module.strip(".") else module + name
