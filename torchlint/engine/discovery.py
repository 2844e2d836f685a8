"""Find the files to check under the paths that the user gave."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from torchlint.engine.gitignore import Ignores
from torchlint.engine.programs import SETTINGS_SUFFIXES
from torchlint.engine.workspace import SUFFIXES, Workspace, absolute

USUAL_EXCLUDES = frozenset({
    ".bzr", ".direnv", ".eggs", ".git", ".hg", ".ipynb_checkpoints", ".mypy_cache", ".nox", ".pixi",
    ".pyenv", ".pytest_cache", ".ruff_cache", ".svn", ".torchlint_cache", ".tox", ".venv",
    ".virtual_documents", "__MACOSX", "__pycache__", "__pypackages__", "_build", "node_modules",
    "site-packages", "venv",
})  # fmt: skip
# pre-commit takes these for YAML, JSON or TOML too, and so hands them to the hooks.
_DATA_SUFFIXES = (
    *SETTINGS_SUFFIXES, ".ejson", ".eyaml", ".geojson", ".jsonld", ".lock", ".piskel",
    ".xctestplan", ".yamlld",
)  # fmt: skip
_DATA_NAMES = frozenset({
    ".ansible-lint", ".babelrc", ".bowerrc", ".clang-format", ".clang-tidy", ".csslintrc",
    ".jshintrc", ".mention-bot", ".salt-lint", ".yamllint", "Pipfile",
})  # fmt: skip
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


@dataclass
class Discovery:
    workspace: Workspace
    force_exclude: bool = False
    respect_gitignore: bool = True
    suffixes: tuple[str, ...] = SUFFIXES
    errors: list[str] = field(default_factory=list)  # paths that are missing or cannot be listed
    warnings: list[str] = field(default_factory=list)

    def files(self, paths: Sequence[Path]) -> list[Path]:
        """Sorted and absolute. A file that is reached under two names comes once."""
        found: set[Path] = set()
        for given in paths:
            path = absolute(given)
            if not os.path.lexists(path):
                self.errors.append(f"{given}: no such file or folder")
            elif self.is_forced_out(path):
                continue
            elif os.path.isdir(path):
                found.update(self.below(path))
            elif path.suffix.lower() in _DATA_SUFFIXES or path.name in _DATA_NAMES:
                found.update(self.workspace.readers_of(path))
            else:
                found.add(path)
        unique: dict[str, Path] = {}
        for path in sorted(found, key=lambda path: (os.path.islink(path), path)):
            unique.setdefault(os.path.realpath(path), path)
        return sorted(unique.values())

    def below(self, folder: Path) -> Iterator[Path]:
        return self._walk(folder, Ignores(self.warnings).above(folder))

    def beside(self, folder: Path) -> list[Path]:
        """The files in a folder itself."""
        with suppress(OSError):
            files = (folder / name for name in os.listdir(folder) if name.endswith(self.suffixes))
            return [each for each in files if not self.workspace.excludes(each)]
        return []

    def is_forced_out(self, path: Path) -> bool:
        """A path that is given by name is checked, unless exclusions are forced."""
        if not self.force_exclude:
            return False
        root = self.workspace.config_for(path.parent).root
        names = path.relative_to(root).parts if path.is_relative_to(root) else ()
        return self.workspace.excludes(path) or not USUAL_EXCLUDES.isdisjoint(names)

    def _walk(self, top: Path, inherited: Ignores) -> Iterator[Path]:
        pending = [(top, inherited)]
        while pending:
            folder, ignores = pending.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = {each.name: each.is_dir(follow_symlinks=False) for each in listing}
            except OSError as error:
                self.errors.append(f"{folder}: {str(error.strerror).lower()}")
                continue
            if folder != top and any(mark in entries for mark in _ENVIRONMENT_MARKS):
                continue
            uses_git = (
                self.workspace.config_for(folder).respect_gitignore and self.respect_gitignore
            )
            ignores = ignores.inside(folder)
            exclusions = self.workspace.exclusions(folder)
            for name, is_folder in entries.items():
                if name in USUAL_EXCLUDES or not (
                    is_folder or name.lower().endswith(self.suffixes)
                ):
                    continue
                path = folder / name
                if any(pattern.matches(path) for pattern in exclusions):
                    continue
                if uses_git and ignores.hide(path, is_folder):
                    continue
                if is_folder:
                    pending.append((path, ignores))
                else:
                    yield path
