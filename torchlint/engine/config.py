"""Read `torchlint.toml`, or the `[tool.torchlint]` table of `pyproject.toml`."""

import difflib
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchlint.engine.diagnostic import SEVERITIES
from torchlint.engine.patterns import Pattern
from torchlint.engine.settings import Launch, Selection, UsageError
from torchlint.libraries.pytorch.target import parse_version
from torchlint.project.toml import parse_toml
from torchlint.syntax.encoding import decode, normalize
from torchlint.syntax.reading import read_bytes
from torchlint.syntax.source import SourceError

FILE_NAMES = (".torchlint.toml", "torchlint.toml", "pyproject.toml")  # in order of precedence
KEYS = (
    "select",
    "extend-select",
    "ignore",
    "per-file-ignores",
    "exclude",
    "extend-exclude",
    "respect-gitignore",
    "src",
    "torch-version",
    "baseline",
    "fail-on",
    "runs",
)
# What people write for a key that is spelt quite differently.
_OTHER_NAMES = {"source-roots": "src", "roots": "src", "target-version": "torch-version"}


@dataclass(frozen=True)
class FileIgnore:
    pattern: Pattern
    negated: bool
    selection: Selection

    @staticmethod
    def of(root: Path, glob: str, codes: tuple[str, ...], origin: str) -> "FileIgnore":
        pattern = Pattern(root, glob.removeprefix("!"))
        return FileIgnore(pattern, glob.startswith("!"), Selection(origin, ignore=codes))

    def applies_to(self, path: Path) -> bool:
        return self.pattern.covers(path) != self.negated


@dataclass(frozen=True)
class Config:
    root: Path  # what its paths are relative to
    selection: Selection | None = None
    per_file_ignores: tuple[FileIgnore, ...] = ()
    exclude: tuple[Pattern, ...] = ()
    respect_gitignore: bool = True
    src: tuple[Path, ...] = ()
    torch_version: tuple[int, int] | None = None
    baseline: Path | None = None
    fail_on: str | None = None
    runs: tuple[Launch, ...] = ()
    file: Path | None = None
    keys: tuple[str, ...] = ()  # those that the file sets


def config_in(folder: Path) -> Config | None:
    for name in FILE_NAMES:
        # A `pyproject.toml` that leads nowhere is not known to be meant for torchlint.
        is_there = os.path.isfile if name == "pyproject.toml" else os.path.lexists
        if is_there(folder / name) and (config := read_config(folder / name)):
            return config
    return None


def read_config(path: Path) -> Config | None:
    """None for a `pyproject.toml` that does not configure torchlint."""
    shared = path.name == "pyproject.toml"
    try:
        data = read_bytes(path)
        # Another project's broken or templated pyproject.toml is no concern of ours.
        if shared and b"torchlint" not in data.replace(b"\0", b""):
            return None
        table = parse_toml(normalize(decode(data).text))
    except (SourceError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    match table:
        case {"tool": {"torchlint": dict(own)}} if shared or table == {"tool": {"torchlint": own}}:
            return _Table(path, own).config()
        case {"tool": {"torchlint": _}} | {"torchlint": _} if shared:
            raise UsageError(f"{path}: write torchlint's keys under `[tool.torchlint]`")
    return None if shared else _Table(path, table).config()


@dataclass
class _Table:
    path: Path
    values: dict[str, Any]

    def config(self) -> Config:
        for key in self.values:
            if key not in KEYS:
                raise self._error(f"unknown key `{key}`; {self._suggestion(key)}")
        root, baseline = self.path.parent, self._value("baseline", str, "a path")
        select = self._strings("select") if "select" in self.values else None
        excluded = (*self._strings("exclude"), *self._strings("extend-exclude"))
        return Config(
            root,
            Selection(
                str(self.path), select, self._strings("extend-select"), self._strings("ignore")
            ),
            self._per_file_ignores(),
            tuple(Pattern(root, glob) for glob in excluded),
            self._value("respect-gitignore", bool, "true or false") is not False,
            tuple(self._source_root(each) for each in self._strings("src")),
            self._torch_version(),
            Path(os.path.abspath(root / baseline)) if baseline else None,
            self._fail_on(),
            tuple(self._launch(each) for each in self._strings("runs")),
            self.path,
            tuple(self.values),
        )

    def _error(self, message: str) -> UsageError:
        return UsageError(f"{self.path}: {message}")

    def _suggestion(self, key: str) -> str:
        inner = self.values[key]
        if isinstance(inner, dict) and inner.keys() & set(KEYS):
            return "torchlint has no such table, so move its keys one level up"
        meanings = dict(zip(KEYS, KEYS, strict=True)) | _OTHER_NAMES
        if close := difflib.get_close_matches(key.lower().replace("_", "-"), meanings, n=1):
            return f"did you mean `{meanings[close[0]]}`?"
        return f"the keys are {', '.join(KEYS)}"

    def _value(self, key: str, kind: type, described: str) -> Any:
        value = self.values.get(key)
        if value is not None and not isinstance(value, kind):
            raise self._error(f"`{key}` must be {described}")
        return value

    def _strings(self, key: str) -> tuple[str, ...]:
        values = self.values.get(key, [])
        if not (isinstance(values, list) and all(isinstance(each, str) for each in values)):
            raise self._error(f'`{key}` must be a list of strings, as in ["one", "two"]')
        return tuple(each.strip() for each in values)

    def _per_file_ignores(self) -> tuple[FileIgnore, ...]:
        globs = self._value("per-file-ignores", dict, "a table from patterns to codes") or {}
        table, origin = _Table(self.path, globs), f"{self.path}: per-file-ignores"
        root = self.path.parent
        return tuple(FileIgnore.of(root, glob, table._strings(glob), origin) for glob in globs)

    def _source_root(self, name: str) -> Path:
        folder = Path(os.path.abspath(self.path.parent / name))
        if not os.path.isdir(folder):
            raise self._error(f"`src` names {name}, which is not a folder")
        return folder

    def _launch(self, line: str) -> Launch:
        """What stands before the script, such as `python` or `torchrun`, is left out."""
        try:
            words = shlex.split(line)
        except ValueError as error:
            raise self._error(f"`runs` has a line that cannot be split: {error}") from None
        for number, word in enumerate(words):
            is_module = words[number - 1 : number] == ["-m"]
            name = f"{word.replace('.', '/')}.py" if is_module else word
            script = Path(os.path.abspath(self.path.parent / name))
            if name.endswith((".py", ".ipynb")) and os.path.isfile(script):
                return Launch(script, tuple(words[number + 1 :]))
        raise self._error(f"`runs` has a line that names no script that exists: {line}")

    def _fail_on(self) -> str | None:
        severity: str | None = self.values.get("fail-on")
        if severity not in (None, *SEVERITIES):
            raise self._error('`fail-on` must be "error", "warning" or "advice"')
        return severity

    def _torch_version(self) -> tuple[int, int] | None:
        # As a TOML number, 2.10 would be read as 2.1.
        text = self._value("torch-version", str, 'in quotes, as in "2.10"')
        try:
            return None if text is None else parse_version(text)
        except ValueError as error:
            raise self._error(f"`torch-version`: {error}") from None
