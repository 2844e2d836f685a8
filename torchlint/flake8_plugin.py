"""The flake8 plugin: the CLI's findings, at the CLI's positions."""

from __future__ import annotations

import ast
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from torchlint.engine.diagnostic import ANALYSIS_FAILED
from torchlint.engine.importers import settle_imports
from torchlint.engine.outcome import Notice
from torchlint.engine.settings import Selection, UsageError
from torchlint.engine.workspace import Workspace, absolute
from torchlint.report.text import printable, shown_path
from torchlint.syntax.encoding import normalize
from torchlint.syntax.notebook import from_cells, is_notebook
from torchlint.syntax.reading import from_bytes, from_text, read_bytes
from torchlint.syntax.source import Source, SourceError


class Plugin:
    _workspace: ClassVar[Workspace] = Workspace()
    _paths: ClassVar[list[Path]] = []
    _noticed: ClassVar[set[Notice]] = set()

    def __init__(self, tree: ast.AST, lines: Sequence[str], filename: str) -> None:
        # Asking for `tree` is what makes flake8 call a plugin once a file. The lines are linted,
        # and not the file, because editors pass unsaved text on standard input.
        self._text, self._path = "".join(lines), absolute(filename)
        self._is_json = _holds_notebook(tree)

    @classmethod
    def add_options(cls, manager: object) -> None:
        """torchlint has its own configuration file, so that all its entrances agree."""

    @classmethod
    def parse_options(cls, options: Namespace) -> None:
        # flake8 only filters what plugins report, and `TL` matches everything. So an opt-in rule
        # is turned on by its whole code alone.
        chosen = [*(options.select or ()), *(options.extend_select or ())]
        codes = tuple(code for code in chosen if re.fullmatch(r"TL\d{3}", code))
        selection = Selection("flake8's options", extend_select=codes)
        cls._workspace = Workspace(
            selection=selection, respect_noqa=not options.disable_noqa, finds_cache=True
        )
        cls._paths = [absolute(each) for each in options.filenames or ["."]]

    def _is_checked(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._paths))

    def run(self) -> Iterator[tuple[int, int, str, type[Plugin]]]:
        # An exception from a plugin would lose the whole run.
        try:
            findings = self._findings()
        except UsageError as error:
            findings = [(1, 1, f"{ANALYSIS_FAILED} not checked: {error}")]
        except Exception as error:
            findings = [(1, 1, f"{ANALYSIS_FAILED} the analysis failed: {error!r}")]
        for line, column, message in findings:
            yield line, column - 1, printable(message), type(self)

    def _findings(self) -> list[tuple[int, int, str]]:
        if self._workspace.excludes(self._path):
            return []
        # flake8 imports its plugins on every run, even for `--version`.
        from torchlint.engine.lint import lint, unreadable
        from torchlint.engine.selection import validate

        settings = self._workspace.settings_for(self._path)
        validate(settings)
        cell = None
        try:
            if is_notebook(self._path) and not self._is_json:
                source, cell = _around_cell(self._path, self._text)
            else:
                source = from_text(self._path, self._text)
            outcome = lint(source, settings)
        except SourceError as error:
            outcome = unreadable(self._path, error, settings)
        settle_imports([outcome], self._workspace, self._is_checked)
        for notice in outcome.notices:
            if notice not in self._noticed:
                self._noticed.add(notice)
                print(f"torchlint: warning: {printable(shown_path(str(notice)))}", file=sys.stderr)
        findings = []
        for each in outcome.diagnostics:
            at = each.location
            if at.cell in (None, cell):
                findings.append((at.line, at.column, f"{each.code} {each.message}"))
            elif cell is None:
                findings.append((1, 1, f"{each.code} cell {at.cell}:{at.line}: {each.message}"))
        return findings


def _holds_notebook(tree: ast.AST) -> bool:
    """JSON is a Python expression too. An editor sends the Python of one cell in its place."""
    match tree:
        case ast.Module(body=[ast.Expr(value=ast.Dict(keys=keys))]):
            return any(getattr(key, "value", "") in ("cells", "worksheets") for key in keys)
    return False


def _around_cell(path: Path, text: str) -> tuple[Source, int]:
    """The saved notebook and the number of the one cell that has this text, else the text alone."""
    text = normalize(text).removeprefix("\ufeff")
    with suppress(SourceError):
        saved = from_bytes(path, read_bytes(path))
        same = [c for c in saved.cells if saved.text[c.start : c.end].rstrip() == text.rstrip()]
        if len(same) == 1:
            return saved, same[0].number
    return from_cells(path, {1: text}), 1
