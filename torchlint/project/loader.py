"""Find and parse the project files that a file imports."""

import ast
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from torchlint.project.consulted import Consulted, consult
from torchlint.syntax import ir, limits, parsing, reading
from torchlint.syntax.source import Source, SourceError

_ROOT_MARKERS = (".git", "pyproject.toml", "setup.py", "setup.cfg", "torchlint.toml")
_MAX_LEVELS_UP = 6
_MAX_CACHED_CHARACTERS = 6_000_000

_parsed: OrderedDict[Path, ir.Module] = OrderedDict()


def parsed(source: Source) -> ir.Module:
    """Parse a file once, however often it is linted and imported. Use the result's `source`."""
    module = _parsed.pop(source.path, None)
    if module is None or (module.source.text, module.source.cells) != (source.text, source.cells):
        module = parsing.parse(source)
        while sum(each.end for each in _parsed.values()) > _MAX_CACHED_CHARACTERS:
            _parsed.popitem(last=False)
    _parsed[source.path] = module
    return module


@lru_cache(maxsize=256)
def _is_valid(text: str) -> bool:
    limits.check_size(text)
    limits.check_shape(text)
    with suppress(SyntaxError, RecursionError, MemoryError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return bool(ast.parse(text))
    return False


@dataclass
class Project:
    """The view from one linted file. Make a new one for each file."""

    roots: tuple[Path, ...] = ()  # configured source roots, searched after the file's own folder
    consulted: Consulted = field(default_factory=dict)  # everything that the findings depend on
    loaded: set[Path] = field(default_factory=set)
    broken: dict[Path, tuple[Source, SourceError]] = field(default_factory=dict)
    _search_paths: dict[Path, list[Path]] = field(default_factory=dict)

    def locate(self, name: str, importer: Path) -> Path | None:
        """The file or namespace folder of a top-level module, as a script would find it."""
        folder = importer.absolute().parent
        if folder not in self._search_paths:
            self._search_paths[folder] = list(dict.fromkeys(self._folders_to_search(folder)))
        candidates = self._search_paths[folder]
        for root in candidates:
            found = self._module_file(root / name)
            if found and found != importer.absolute():
                return found
        return next((root / name for root in candidates if (root / name).is_dir()), None)

    def locate_below(self, package: Path, name: str) -> Path | None:
        """The file or namespace folder of a module in the folder `package`."""
        stem = package / name
        return self._module_file(stem) or (stem if stem.is_dir() else None)

    def package_file(self, folder: Path) -> Path:
        return folder / "__init__.py" if self._exists(folder / "__init__.py") else folder

    def load(self, path: Path) -> ir.Module | None:
        """A parsed file. One that is unreadable or does not parse goes to `broken`."""
        source = Source(path, "", "")
        try:
            source = reading.from_bytes(path, consult(path, self.consulted))
            module = parsed(source)
        except SourceError as error:
            self.broken[path] = source, error
            return None
        self.loaded.add(path)
        return module

    def vet(self, path: Path) -> None:
        """Find out whether a file is `broken`. Python's own parser clears most, and fast."""
        if path in self.loaded or path in self.broken:
            return
        with suppress(SourceError):
            if _is_valid(reading.from_bytes(path, consult(path, self.consulted)).text):
                return
        self.load(path)

    def _exists(self, path: Path) -> bool:
        found = path.is_file()
        if not found:
            self.consulted[path] = None
        return found

    def _module_file(self, stem: Path) -> Path | None:
        candidates = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
        return next(filter(self._exists, candidates), None)

    def _folders_to_search(self, folder: Path) -> Iterator[Path]:
        yield folder
        yield from self.roots
        for parent in (folder, *folder.parents)[:_MAX_LEVELS_UP]:
            if parent != parent.parent:
                yield parent
            if any((parent / marker).exists() for marker in _ROOT_MARKERS):
                yield parent / "src"
                return
