"""Which configuration governs a file. Every entrance asks here, so that they agree."""

import os
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from torchlint.engine.baseline import DEFAULT_NAME, Baseline, read_baseline
from torchlint.engine.config import Config, FileIgnore, config_in, read_config
from torchlint.engine.patterns import Pattern
from torchlint.engine.programs import Programs
from torchlint.engine.settings import Launch, Selection, Settings, UsageError
from torchlint.project import shelf
from torchlint.project.environment import packages_folder
from torchlint.project.graph import ImportGraph
from torchlint.project.locating import Locator, root_above

SUFFIXES = (".py", ".pyw", ".ipynb")
_MOST_FILES = 10_000  # that are searched for scripts


def absolute(path: str | Path) -> Path:
    """Without `..`, but with its symbolic links: users know a file by the name they gave it."""
    return Path(os.path.abspath(path))


@dataclass
class Workspace:
    """The configuration files, each read once, under the choices of a command line.

    Its methods take absolute paths, and raise `UsageError` for a wrong configuration.
    """

    config_file: Path | None = None
    isolated: bool = False
    selection: Selection | None = None
    exclude: tuple[Pattern, ...] = ()
    torch_version: tuple[int, int] | None = None
    respect_noqa: bool = True
    baseline: Path | None = None
    use_baseline: bool = True
    per_file_ignores: tuple[FileIgnore, ...] = ()  # in place of the configuration's
    extend_per_file_ignores: tuple[FileIgnore, ...] = ()
    fail_on: str | None = None
    shows_unknowns: bool = False
    python: str | None = None
    cache: Path | None = None
    finds_cache: bool = False  # at the root of each file's project, as an editor has no one folder
    follows_scripts: bool = True  # or else a file gets only its own runs
    _programs: dict[object, Programs] = field(default_factory=dict, init=False)
    _graphs: dict[tuple[Path, ...], ImportGraph] = field(default_factory=dict, init=False)
    _configs: dict[Path, Config] = field(default_factory=dict, init=False)
    _nearest_baselines: dict[Path, Path | None] = field(default_factory=dict, init=False)
    _baselines: dict[Path, Baseline] = field(default_factory=dict, init=False)

    def config_for(self, folder: Path) -> Config:
        """The nearest configuration at or above a folder. It does not inherit from others."""
        if folder not in self._configs:
            config = None if self.isolated or self.config_file else config_in(folder)
            if config is None:
                at_top = folder.parent == folder
                config = self._fallback() if at_top else self.config_for(folder.parent)
            self._configs[folder] = config
        return self._configs[folder]

    def _fallback(self) -> Config:
        if self.config_file is None:
            return Config(Path.cwd())
        if config := read_config(self.config_file):
            return config
        raise UsageError(f"{self.config_file}: it has no `[tool.torchlint]` table")

    def exclusions(self, folder: Path) -> tuple[Pattern, ...]:
        return (*self.config_for(folder).exclude, *self.exclude)

    def excludes(self, file: Path) -> bool:
        return any(pattern.covers(file) for pattern in self.exclusions(file.parent))

    def baseline_for(self, file: Path) -> Path | None:
        named = self.baseline or self.config_for(file.parent).baseline
        return named or (None if self.isolated else self._nearest_baseline(file.parent))

    def _nearest_baseline(self, folder: Path) -> Path | None:
        if folder not in self._nearest_baselines:
            found = folder / DEFAULT_NAME if os.path.isfile(folder / DEFAULT_NAME) else None
            if not found and folder.parent != folder:
                found = self._nearest_baseline(folder.parent)
            self._nearest_baselines[folder] = found
        return self._nearest_baselines[folder]

    def _known_in(self, file: Path) -> tuple[str, ...]:
        if not (self.use_baseline and (path := self.baseline_for(file))):
            return ()
        if path not in self._baselines:
            self._baselines[path] = read_baseline(path)
        return self._baselines[path].known_in(file)

    def file_ignores(self, folder: Path) -> tuple[FileIgnore, ...]:
        table = self.per_file_ignores or self.config_for(folder).per_file_ignores
        return (*table, *self.extend_per_file_ignores)

    def fail_on_for(self, file: Path) -> str:
        """The least severity that fails the run."""
        return self.fail_on or self.config_for(file.parent).fail_on or "advice"

    def settings_for(self, file: Path) -> Settings:
        config = self.config_for(file.parent)
        table = self.file_ignores(file.parent)
        ignores = [each.selection for each in table if each.applies_to(file)]
        return Settings(
            selections=tuple(filter(None, (config.selection, self.selection, *ignores))),
            dormant=tuple(each.selection for each in table),
            roots=config.src,
            torch_version=self.torch_version or config.torch_version,
            respect_noqa=self.respect_noqa,
            baseline=self._known_in(file),
            launches=self._launches_for(file),
            packages=packages_folder(self.python, file.parent),
            cache=self._cache_for(file.parent) if os.path.exists(file) else None,
            shows_unknowns=self.shows_unknowns,
        )

    def _cache_for(self, folder: Path) -> Path | None:
        if not self.finds_cache:
            return self.cache
        if named := os.environ.get(shelf.VARIABLE):
            return absolute(named)
        config = self.config_for(folder)
        root = config.root if config.file else root_above(folder)
        return root / shelf.NAME if root else None

    def programs_around(self, file: Path) -> Programs:
        """Those of its project. Outside any, those in its folder and the two above."""
        from torchlint.engine.discovery import Discovery  # it needs this class

        config, folder = self.config_for(file.parent), file.parent
        root = (
            config.root
            if config.file and folder.is_relative_to(config.root)
            else root_above(folder)
        )
        if (key := (root or folder, config.src)) not in self._programs:
            discovery = Discovery(self, suffixes=(*SUFFIXES, ".yaml", ".yml"))
            near = (each for one in (folder, *folder.parents)[:3] for each in discovery.beside(one))
            files = islice(discovery.below(root) if root else near, _MOST_FILES)
            # With no root, each of a thousand folders would resolve the same imports again.
            if config.src not in self._graphs:
                self._graphs[config.src] = ImportGraph(Locator(config.src))
            self._programs[key] = Programs(self._graphs[config.src], lambda: list(files))
        return self._programs[key]

    def forget_programs(self) -> None:
        """Once each file has its runs. A large project's graph takes hundreds of megabytes."""
        self._programs.clear()
        self._graphs.clear()

    def _launches_for(self, file: Path) -> tuple[Launch, ...]:
        programs, listed = self.programs_around(file), self.config_for(file.parent).runs
        reaching = {file, *(programs.reaching(file) if listed and self.follows_scripts else ())}
        scripts = programs.scripts_for(file) if self.follows_scripts else []
        chosen = [each for each in listed if each.script in reaching]
        named = {each.script for each in chosen}
        chosen += (Launch(each) for each in (file, *scripts) if each not in named)
        return tuple(
            replace(
                each,
                baseline=self._known_in(each.script),
                writers=tuple(programs.writers_for(each.script)),
                set_defaults=programs.defaults_set_by(scripts if each.script == file else []),
            )
            for each in chosen
        )

    def readers_of(self, settings: Path) -> list[Path]:
        """The files to check again when a settings file has changed."""
        listed = (each.script for each in self.config_for(settings.parent).runs)
        return [*self.programs_around(settings).readers_of(settings), *listed]
