"""What git ignores: `.gitignore` files and `info/exclude`, except for the files that it tracks."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path

_TRAILING_SPACES = re.compile(rb"(?s)(\\.)| +$")
# An empty name, or a last backslash that escapes nothing.
_MATCHES_NOTHING = re.compile(rb"//|/$|(?:^|/)\\/|(?<!\\)(?:\\\\)*\\$")


@dataclass(frozen=True)
class _Rule:
    folder: Path
    glob: bytes
    negated: bool
    only_folders: bool

    def matches(self, path: Path, is_folder: bool) -> bool:
        if self.only_folders and not is_folder:
            return False
        # A pattern with a slash starts at its file's folder. One without is for names.
        name = _below(self.folder, path) if b"/" in self.glob else path.name
        return bool(_compiled(self.glob).match(os.fsencode(name)))


@lru_cache(maxsize=1)
def _below(folder: Path, path: Path) -> str:
    """One rule after another asks the same."""
    return path.relative_to(folder).as_posix()


@cache
def _compiled(glob: bytes) -> re.Pattern[bytes]:
    from wcmatch import glob as wildcards  # slow to import, and not needed for named files

    flags = wildcards.GLOBSTAR | wildcards.DOTGLOB | wildcards.FORCEUNIX | wildcards.CASE
    glob = re.sub(rb"(?<![^/])\*{3,}(?![^/])", b"**", glob.removeprefix(b"/"))
    return re.compile(wildcards.translate(glob, flags=flags)[0][0])


def _rules_in(file: Path, folder: Path) -> tuple[_Rule, ...]:
    data = b""
    if os.path.isfile(file):
        with suppress(OSError):  # as for git, a file that cannot be read hides nothing
            data = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
    rules = []
    for written in data.split(b"\n"):
        line = _TRAILING_SPACES.sub(rb"\1", written.removesuffix(b"\r"))
        glob = line.removeprefix(b"!").removesuffix(b"/")
        if glob and not line.startswith(b"#") and not _MATCHES_NOTHING.search(glob):
            rules.append(_Rule(folder, glob, line.startswith(b"!"), line.endswith(b"/")))
    return tuple(rules)


@dataclass
class _Repository:
    root: Path
    warnings: list[str]

    @cached_property
    def _own_folder(self) -> Path:
        """In a worktree or a submodule, `.git` is a file that points to it."""
        return _pointed_to(self.root / ".git") or self.root / ".git"

    @property
    def exclude_file(self) -> Path:
        return (_pointed_to(self._own_folder / "commondir") or self._own_folder) / "info/exclude"

    @cached_property
    def tracked(self) -> frozenset[str]:
        """The files in git's index, and the folders that hold them, from the root."""
        if not os.path.isfile(self._own_folder / "index"):
            return frozenset()
        import subprocess

        # A repository's configuration may name a monitor, which git would run.
        command = ["git", "-c", "core.fsmonitor=", "-C", str(self.root), "ls-files", "-z"]
        # A git hook's variables would point at the hook's repository.
        dropped = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
        environment = {key: value for key, value in os.environ.items() if key not in dropped}
        try:
            listed = subprocess.run(command, env=environment, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            self.warnings.append(
                f"{self.root / '.git'}: `git ls-files` failed, so tracked files that match "
                "`.gitignore` are skipped too"
            )
            return frozenset()
        found: set[str] = set()
        for name in os.fsdecode(listed.stdout).split("\0"):
            while name and name not in found:
                found.add(name)
                name = name.rpartition("/")[0]
        return frozenset(found)


def _pointed_to(file: Path) -> Path | None:
    if os.path.isfile(file):
        with suppress(OSError):
            return file.parent / os.fsdecode(file.read_bytes().removeprefix(b"gitdir: ").strip())
    return None


@dataclass(frozen=True)
class Ignores:
    """What holds for the entries of one folder."""

    warnings: list[str] = field(default_factory=list)
    repository: _Repository | None = None
    rules: tuple[_Rule, ...] = ()  # the last that matches decides
    in_ignored_folder: bool = False  # then no rule brings a file back

    def above(self, top: Path) -> Ignores:
        """Those of the repository around `top`, unless they would hide the folder asked for."""
        folders = [top, *top.parents]
        depth = next((n for n, each in enumerate(folders) if os.path.exists(each / ".git")), 0)
        ignores = self
        for folder in folders[depth:0:-1]:
            ignores = ignores.inside(folder)
        return (
            replace(self, repository=ignores.repository) if ignores._match(top, True) else ignores
        )

    def inside(self, folder: Path) -> Ignores:
        """For a subfolder of the folder that these are for."""
        if os.path.exists(folder / ".git"):
            repository = _Repository(folder, self.warnings)
            outer = Ignores(self.warnings, repository, _rules_in(repository.exclude_file, folder))
        else:
            outer = replace(self, in_ignored_folder=self._match(folder, True))
        file = folder / ".gitignore"
        own = () if os.path.islink(file) else _rules_in(file, folder)  # git follows no link to one
        return replace(outer, rules=outer.rules + own)

    def hide(self, path: Path, is_folder: bool) -> bool:
        if not self._match(path, is_folder):
            return False
        home = self.repository
        return not (home and path.relative_to(home.root).as_posix() in home.tracked)

    def _match(self, path: Path, is_folder: bool) -> bool:
        matching = (rule for rule in reversed(self.rules) if rule.matches(path, is_folder))
        return self.in_ignored_folder or next((not rule.negated for rule in matching), False)
