"""Find the file of a module, as a script would."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePath
from typing import NamedTuple

from torchlint.project.consulted import Consulted, digest_of

_ROOT_MARKERS = (".git", "pyproject.toml", "setup.py", "setup.cfg", "torchlint.toml")
_MAX_LEVELS_UP = 6


@lru_cache(maxsize=20_000)
def child(folder: Path, name: str) -> Path:
    """`folder / name`. To make a path and hash it costs more than to look for its file."""
    return folder / name


def _files_for(folder: Path, name: str) -> tuple[Path, Path]:
    return child(child(folder, name), "__init__.py"), child(folder, f"{name}.py")


def _is_root(folder: Path) -> bool:
    return any(os.path.exists(child(folder, each)) for each in _ROOT_MARKERS)


def root_above(folder: Path) -> Path | None:
    """The nearest folder that is marked as the root of a project."""
    parents = (folder, *folder.parents)[:_MAX_LEVELS_UP]
    return next((p for p in parents if _is_root(p)), None)


class Added(NamedTuple):
    """The folders that a program has put on `sys.path`, before and after the usual ones."""

    first: tuple[Path, ...] = ()
    last: tuple[Path, ...] = ()


@dataclass
class Locator:
    roots: tuple[Path, ...] = ()  # configured source roots, searched after the file's own folder
    added: Added = field(default_factory=Added)
    consulted: Consulted = field(default_factory=dict)  # everything that the findings depend on
    _search_paths: dict[Path, list[Path]] = field(default_factory=dict)
    _located: dict[tuple[str, Path, Added], Path | None] = field(default_factory=dict)

    def locate(self, name: str, importer: Path, added: Added | None = None) -> Path | None:
        """The file or namespace folder of a top-level module, as a script would find it."""
        if (key := (name, importer, added or self.added)) not in self._located:
            self._located[key] = self._search(*key)
        return self._located[key]

    def add_folder(self, folder: PurePath, script: Path, *, is_first: bool) -> None:
        """A relative one may be meant from the script's own folder, or from one above."""
        for each in (Path(os.path.normpath(root / folder)) for root in self.search_path(script)):
            if os.path.isdir(each):
                first, last = self.added
                if each not in (first[:1] if is_first else last):
                    self.added = (
                        Added((each, *first), last) if is_first else Added(first, (*last, each))
                    )
                return
            self.consulted.setdefault(each, digest_of(each))

    def _search(self, name: str, importer: Path, added: Added) -> Path | None:
        candidates = [*added.first, *self.search_path(importer), *added.last]
        for root in candidates:
            if root.name == name and self._exists(root / "__init__.py"):
                continue  # a package's own name means the package, not a namesake inside it
            found = self._module_file(root, name)
            if found and found != importer.absolute():
                return found
        return next(filter(os.path.isdir, (child(root, name) for root in candidates)), None)

    def locate_below(self, package: Path, name: str) -> Path | None:
        """The file or namespace folder of a module in the folder `package`."""
        stem = child(package, name)
        return self._module_file(package, name) or (stem if os.path.isdir(stem) else None)

    def package_file(self, folder: Path) -> Path:
        file = child(folder, "__init__.py")
        return file if self._exists(file) else folder

    def module_name(self, path: Path) -> str:
        packages = takewhile(lambda each: self._exists(each / "__init__.py"), path.parents)
        parts = [*reversed([each.name for each in packages]), path.stem]
        return ".".join(parts).removesuffix(".__init__")

    def search_path(self, importer: Path) -> list[Path]:
        folder = importer.absolute().parent
        if folder not in self._search_paths:
            self._search_paths[folder] = list(dict.fromkeys(self._folders_to_search(folder)))
        return self._search_paths[folder]

    def along(self, parts: list[str], level: int, importer: Path) -> Iterator[Path]:
        """Each file that an import runs: its packages' and the module's."""
        found: Path | None
        if level:
            folders = importer.absolute().parents
            found = self.package_file(folders[min(level, len(folders)) - 1])
        else:
            found, parts = self.locate(parts[0], importer), parts[1:]
        for part in (*parts, None):
            is_file = found is not None and found.suffix == ".py"
            if found and is_file:
                yield found
            if not found or not part or (is_file and found.name != "__init__.py"):
                return
            found = self.locate_below(found.parent if is_file else found, part)

    def _exists(self, path: Path) -> bool:
        found = os.path.isfile(path)
        if not found:
            self.consulted[path] = None
        return found

    def _module_file(self, folder: Path, name: str) -> Path | None:
        return next(filter(self._exists, _files_for(folder, name)), None)

    def _folders_to_search(self, folder: Path) -> Iterator[Path]:
        yield folder
        yield from self.roots
        for parent in (folder, *folder.parents)[:_MAX_LEVELS_UP]:
            if parent != parent.parent:
                yield parent
            if _is_root(parent):
                yield parent / "src"
                return
