"""Which of a project's scripts reach a file. Only text is searched, so that this stays quick."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torchlint.project.graph import ImportGraph, Outline, outline_of, text_of

SETTINGS_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
MOST_SCRIPTS, _MOST_WRITERS, _MOST_IMPORTERS = 4, 2, 500
_TARGET = re.compile(r"\b(?:_target_|target|class_path)[ \t]*:[ \t\"']*([\w.]+)")


def _name_of(file: Path) -> str:
    return file.parent.name if file.stem == "__init__" else file.stem


@dataclass
class Programs:
    graph: ImportGraph
    find_files: Callable[[], Sequence[Path]]  # the project's code and settings
    _imported_by: dict[Path, list[Path]] = field(default_factory=dict)
    _outlines: dict[Path, Outline] = field(default_factory=dict)

    def _outline(self, file: Path) -> Outline:
        if file not in self._outlines:
            self._outlines[file] = outline_of(file)
        return self._outlines[file]

    @cached_property
    def files(self) -> Sequence[Path]:
        return self.find_files()

    @cached_property
    def _code(self) -> list[Path]:
        return sorted(each for each in self.files if each.suffix not in SETTINGS_SUFFIXES)

    @cached_property
    def _by_word(self) -> dict[str, list[Path]]:
        """The files whose imports have this word."""
        found = defaultdict(list)
        for file in self._code:
            for word in {part for name in self._outline(file).imports for part in name.split(".")}:
                found[word].append(file)
        return found

    @cached_property
    def _composing(self) -> list[Path]:
        """The scripts that build objects which settings name."""
        composing = (each for each in self._code if self._outline(each).composes)
        return [
            f for f in composing if self._outline(f).has_main or _name_of(f) not in self._by_word
        ]

    @cached_property
    def _targets(self) -> set[str]:
        files = (
            each for each in self.files if self._composing and each.suffix in (".yaml", ".yml")
        )
        return {name for each in files for name in _TARGET.findall(text_of(each).content)}

    def _importers(self, file: Path) -> list[Path]:
        if file not in self._imported_by:
            self._imported_by[file] = list(self._search_importers(file))
        return self._imported_by[file]

    def _search_importers(self, file: Path) -> Iterator[Path]:
        name = _name_of(file)
        yield from (
            each for each in self._by_word.get(name, ()) if file in self.graph.imports(each)
        )
        targets = [each for each in self._targets if name in each.split(".")]
        for script in self._composing if targets else ():
            if any(file in self.graph.files_of(each, script) for each in targets):
                yield script

    def is_script(self, file: Path) -> bool:
        if file.stem == "__init__" or file.name.startswith(("test_", "conftest", "setup.")):
            return False
        return self._outline(file).has_main or not self._importers(file)

    def reaching(self, file: Path) -> list[Path]:
        """The other files that lead to one, nearest first."""
        found, seen = [file], {file}
        for each in found:
            new = [other for other in self._importers(each) if other not in seen]
            found += new if len(found) < _MOST_IMPORTERS else ()
            seen.update(new)
        return list(dict.fromkeys(found[1:]))

    def scripts_for(self, file: Path) -> list[Path]:
        """Those that train come first: they use the most of what they import."""
        scripts = filter(self.is_script, self.reaching(file))
        return sorted(scripts, key=lambda each: not self._outline(each).trains)[:MOST_SCRIPTS]

    def defaults_set_by(self, scripts: list[Path]) -> tuple[str, ...]:
        return tuple(sorted({name for e in scripts for name in self._outline(e).set_defaults}))

    def writers_for(self, file: Path) -> list[Path]:
        """The scripts that save, and that spell the name of a checkpoint which this file loads."""
        own = self._outline(file)
        if not own.loads or not own.checkpoints:
            return []
        savers = (each for each in self._code if each != file and self._outline(each).saves)
        alike = (each for each in savers if own.checkpoints & self._outline(each).checkpoints)
        return list(filter(self.is_script, alike))[:_MOST_WRITERS]

    def readers_of(self, settings: Path) -> list[Path]:
        """The files that may read a settings file: they name it, or they compose their settings."""
        naming = (each for each in self._code if settings.name in text_of(each).content)
        readers = [*naming, *(self._composing if settings.suffix in (".yaml", ".yml") else ())]
        helpers = (each for each in readers if not self.is_script(each))
        return sorted(
            {*readers, *(script for each in helpers for script in self.scripts_for(each))}
        )
