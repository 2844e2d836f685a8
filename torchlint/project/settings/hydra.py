"""Compose a configuration as Hydra does: defaults lists, groups, packages and overrides."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlint.project.settings.parsing import from_command_line
from torchlint.project.settings.tree import Setting, merged, nested, opened

_HEADER = re.compile(r"\s*#[ \t]*@package[ \t]+(\S+)")  # any other comment ends the header
_MAX_FILES = 200

Package = tuple[str, ...]
Loader = Callable[[Path], Setting | None]  # gives None for a file that is absent or damaged


def compose(folder: Path, name: str, overrides: Sequence[str], load: Loader) -> Setting | None:
    """None if the primary file cannot be read. Where another cannot, mappings may lack keys."""
    composer = _Composer(folder, load)
    changes = [each for each in overrides if not composer.choose(each)]
    parts = composer.expand(name, (), is_primary=True)
    if not parts:
        return None
    whole = Setting({}, parts[-1].node)
    for part in parts:
        whole = merged(whole, part)
    whole = with_overrides(whole, changes)
    whole = replace(whole, value={k: v for k, v in whole.entries.items() if k != "hydra"})
    return opened(whole) if composer.is_partial else whole


def unfollowed(folder: Path, overrides: Sequence[str]) -> Iterator[str]:
    """Why some overrides cannot be composed."""
    if not {"-m", "--multirun"}.isdisjoint(overrides):
        yield "a sweep is several runs; list each by itself"
        return
    for word in overrides:
        key, _, option = word.partition("=")
        group = folder / key.lstrip("+").partition("@")[0]
        is_choice = re.fullmatch(r"[\w/-]+", option) and option != "null" and group.is_dir()
        if is_choice and not (group / f"{option}.yaml").is_file():
            yield f"there is no file `{group.name}/{option}.yaml`"


def with_overrides(tree: Setting, words: Sequence[str]) -> Setting:
    for word in words:
        key, has_value, text = word.partition("=")
        path = key.lstrip("+~").split(".")
        if key.startswith("~"):
            tree = _without(tree, path)
        elif has_value and not key.startswith("-"):
            tree = merged(tree, nested(path, from_command_line(word, text)))
    return tree


def _without(tree: Setting, path: list[str]) -> Setting:
    entries = dict(tree.entries)
    if path[0] not in entries:
        return tree
    part = entries.pop(path[0])
    return replace(
        tree, value={**tree.entries, path[0]: _without(part, path[1:])} if path[1:] else entries
    )


def _package(written: str, base: Package) -> Package:
    package = base
    for part in filter(None, written.split(".")):
        package = () if part == "_global_" else package if part == "_here_" else (*package, part)
    return package


@dataclass
class _Composer:
    folder: Path
    load: Loader
    choices: dict[str, object] = field(default_factory=dict)  # the first choice for a group wins
    appended: list[tuple[str, object]] = field(default_factory=list)
    is_partial: bool = False
    files: int = 0

    def choose(self, word: str) -> bool:
        """Take an override from the command line, if it names a group."""
        key, _, text = word.partition("=")
        group = key.lstrip("+~")
        if not group or not (self.folder / group.partition("@")[0]).is_dir():
            return False
        option = _options(from_command_line(word, text))
        if key.startswith("+"):
            self.appended.append((group, option))
        else:
            self.choices[group] = None if key.startswith("~") else option
        return True

    def expand(
        self, name: str, package: Package, *, is_primary: bool = False, is_placed: bool = False
    ) -> list[Setting]:
        """A file and all that it brings in, in the order in which they are merged."""
        self.files += 1
        file = name if name.endswith((".yaml", ".yml")) else f"{name}.yaml"
        tree = self.load(self.folder / file) if self.files < _MAX_FILES else None
        if tree is None:
            return []
        group = posixpath.dirname(name)
        header = _HEADER.match(tree.node.source.text)
        if header and not is_placed and header[1] != "_group_":
            package = _package(header[1], ())
        listed = tree.entries.get("defaults")
        entries = [_entry(each) for each in (listed.elements if listed else ())]
        if ("_self_", ...) not in entries:
            entries.append(("_self_", ...))
        body = {key: each for key, each in tree.entries.items() if key != "defaults"}
        own = nested(list(package), replace(tree, value=body))
        parts: list[Setting] = []
        # A later entry can override the choice of an earlier one, so Hydra goes backwards.
        for key, option in reversed([*entries, *(self.appended if is_primary else ())]):
            parts[:0] = [own] if key == "_self_" else self._include(key, option, group, package)
        return parts

    def _include(self, key: str, option: object, parent: str, base: Package) -> list[Setting]:
        *keywords, last = key.split() or [""]
        written, _, place = last.partition("@")
        path = posixpath.join("/", parent, written).lstrip("/")
        if option is ...:  # a file, and no group
            group, names = posixpath.dirname(written), [path]
        else:
            known_as = f"{path}@{'.'.join(_package(place, base)) or '_global_'}" if place else path
            if "override" in keywords:
                self.choices.setdefault(known_as, option)
                return []
            chosen = self.choices.get(known_as, option)
            listed = chosen if isinstance(chosen, list) else [chosen] * (chosen is not None)
            group, names = written, [f"{path}/{each}" for each in listed]
        package = _package(place or group.replace("/", "."), base)
        parts: list[Setting] = []
        for name in reversed(names):
            found = self.expand(name, package, is_placed=bool(place))
            self.is_partial |= not (found or "optional" in keywords or name.startswith("hydra/"))
            parts[:0] = found
        return parts


def _options(setting: Setting) -> object:
    return (
        [each.value for each in setting.elements]
        if isinstance(setting.value, list)
        else setting.value
    )


def _entry(setting: Setting) -> tuple[str, object]:
    """A group with its option, or the name of a file with `...`."""
    for key, option in setting.entries.items():
        return str(key), _options(option)
    return str(setting.value), ...
