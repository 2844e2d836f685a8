"""Find and parse the project files that a file imports."""

import ast
import marshal
import os
import re
import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePath

from torchlint.project.consulted import consult, digest_of
from torchlint.project.environment import built_on_torch
from torchlint.project.graph import ImportGraph, Outline, Text, import_graph, outline_of, text_of
from torchlint.project.locating import Locator
from torchlint.project.settings.parsing import MAX_CHARACTERS, parse_settings
from torchlint.project.settings.tree import Setting
from torchlint.project.shelf import Shelf
from torchlint.syntax import ir, limits, parsing, reading
from torchlint.syntax.encoding import decode, normalize
from torchlint.syntax.flat import flattened, rebuilt
from torchlint.syntax.source import Source, SourceError

_LISTS_EXPORTS = re.compile(r"""\n__all__ = [(\[]\s*["'\]]""")
MAX_SEARCHED = 800
_MAX_CACHED_CHARACTERS = 6_000_000

_parsed: dict[Path, ir.Module] = {}  # the last one used comes last


def parsed(source: Source, cache: Path | None = None) -> ir.Module:
    """Parse a file once, however often it is linted and imported. Use the result's `source`."""
    module = _parsed.pop(source.path, None)
    if module is None or (module.source.text, module.source.cells) != (source.text, source.cells):
        module = _lowered(source, Shelf(cache, "trees")) if cache else parsing.parse(source)
        held = sum(each.end for each in _parsed.values())
        while held > _MAX_CACHED_CHARACTERS:
            held -= _parsed.pop(next(iter(_parsed))).end
    _parsed[source.path] = module
    return module


def _lowered(source: Source, shelf: Shelf) -> ir.Module:
    if not source.cells and (stored := shelf.get(str(source.path), source.text)):
        return rebuilt(marshal.loads(stored), source)
    module = parsing.parse(source)
    if source.code == source.text and not (source.cells or source.skipped):  # the tree says it all
        shelf.put(str(source.path), source.text, marshal.dumps(flattened(module)))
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
class Project(Locator):
    """The view from one linted file. Make a new one for each file."""

    arguments: tuple[str, ...] = ()  # of the command line that the file is run with
    set_defaults: tuple[str, ...] = ()  # the setters that the scripts which import it call
    packages: Path | None = None  # the `site-packages` of its environment
    cache: Path | None = None  # the folder that keeps the trees of imported files
    unsaved: dict[Path, ir.Module] = field(default_factory=dict)  # stand in for files on the disk
    loaded: set[Path] = field(default_factory=set)
    broken: dict[Path, tuple[Source, SourceError]] = field(default_factory=dict)
    unread_settings: dict[Path, str] = field(default_factory=dict)  # each with the cause
    unfollowed: list[str] = field(default_factory=list)  # what `arguments` ask for in vain
    _decorated: dict[Path, dict[str, list[Path]]] = field(default_factory=dict)

    def load(self, path: Path) -> ir.Module | None:
        """A parsed file. One that is unreadable or does not parse goes to `broken`."""
        if path in self.unsaved:
            self.loaded.add(path)
            return self.unsaved[path]
        source = Source(path, "", "")
        try:
            source = reading.from_bytes(path, consult(path, self.consulted))
            module = parsed(source, self.cache)
        except SourceError as error:
            if not self.is_installed(path):
                self.broken[path] = source, error
            return None
        self.loaded.add(path)
        return module

    def is_installed(self, path: Path) -> bool:
        return self.packages is not None and str(path).startswith(f"{self.packages}{os.sep}")

    def package_of(self, path: Path) -> Path | None:
        """The `__init__.py` of the installed package that holds a file."""
        if not self.packages or not self.is_installed(path):
            return None
        return self.packages / path.relative_to(self.packages).parts[0] / "__init__.py"

    def source_of(self, package: str, script: Path) -> Path | None:
        """The `__init__.py` of a package that is built on torch, if that is at hand."""
        if (own := self.locate(package, script)) and own.name == "__init__.py":
            return own
        if self.packages is None:
            return None
        home = self.packages / package / "__init__.py"
        return home if self._exists(home) and package in built_on_torch(self.packages) else None

    def read(self, path: Path) -> Text:
        """The text of a file, on which the findings then depend."""
        text = text_of(path)
        if text.digest:
            self.consulted[path] = text.digest
        return text

    def may_define(self, path: Path, name: str) -> bool:
        """Whether a star import of a file can bring a name. Reading is cheaper than parsing."""
        text = self.read(path)
        content = text.content
        if not text.digest or "import *" in content:
            return True
        if name not in content or not _LISTS_EXPORTS.search(content):
            return name in content
        spellings = (f"'{name}'", f'"{name}"', f"\ndef {name}(", f"\nclass {name}")
        return any(each in content for each in spellings)

    def vet(self, path: Path) -> None:
        """Find out whether a file is `broken`. Python's own parser clears most, and fast."""
        if path in self.loaded or path in self.broken:
            return
        with suppress(SourceError):
            text = reading.from_bytes(path, consult(path, self.consulted)).text
            if (path in _parsed and _parsed[path].source.text == text) or _is_valid(text):
                return
        self.load(path)

    def find_file(self, path: PurePath, script: Path) -> Path | None:
        """A file that a script names. It may be run from its own folder, or from one above."""
        folders = [Path()] if path.is_absolute() else self.search_path(script)
        found = (Path(os.path.normpath(folder / path)) for folder in folders)
        return next(filter(self._exists, found), None)

    def settings(self, path: Path, dialect: str) -> Setting | None:
        """A settings file. One that cannot be used goes to `unread_settings`."""
        if not self._exists(path):
            return None
        try:
            if path.stat().st_size > 4 * MAX_CHARACTERS:
                self.consulted[path] = digest_of(path)
                raise SourceError(f"it has more than {MAX_CHARACTERS:,} characters")
            text = normalize(decode(consult(path, self.consulted)).text)
            return parse_settings(path, text, dialect)
        except (SourceError, OSError) as error:
            self.unread_settings[path] = str(error)
            return None

    def files_registering(self, word: str, importer: Path) -> list[Path]:
        """Those that one imports, however indirectly, with this word in or under a decorator."""
        if importer not in self._decorated:
            found = self._decorated[importer] = defaultdict(list)
            outlines = self.outlines_from([importer], importer)
            self.depend_on(outlines, importer)
            for path, outline in outlines.items():
                for each in outline.decorated:
                    found[each].append(path)
        return sorted(self._decorated[importer].get(word.lower(), ()))

    def _graph_for(self, importer: Path) -> ImportGraph:
        is_installed = self.packages and self.is_installed(importer)
        return import_graph((self.packages,) if self.packages and is_installed else self.roots)

    def outlines_from(self, starts: list[Path], importer: Path) -> dict[Path, Outline]:
        """Of some files and all that they import, however indirectly, other than `importer`."""
        reached = self._graph_for(importer).reached(starts, MAX_SEARCHED)
        return {path: outline_of(path) for path in reached if path != importer}

    def depend_on(self, outlines: dict[Path, Outline], importer: Path) -> None:
        # A new file in one of these folders may be what an import has looked for in vain.
        graph, folders = self._graph_for(importer), {each.parent for each in (importer, *outlines)}
        self.consulted.update((each, graph.listing_of(each)) for each in folders)
        self.consulted.update((path, e.digest) for path, e in outlines.items() if e.digest)
