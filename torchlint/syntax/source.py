"""The text of one file, and positions in it."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path


class SourceError(Exception):
    """A file, or a cell of a notebook, cannot be checked. The message gives the cause."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.offset = offset


class InvalidSyntax(SourceError):
    """The text was read, but is not Python."""


@dataclass(frozen=True)
class Cell:
    """A code cell: `text[start:end]` of its notebook's `Source`."""

    number: int  # from 1, counting cells of every type
    start: int
    end: int


@dataclass(eq=False, repr=False)
class Source:
    """Every offset in torchlint counts characters of `text`.

    A notebook is one source: its code cells in order, with a blank line after each.
    """

    path: Path
    text: str  # as the user wrote it, with "\n" for every line end
    code: str  # `text`, in which `parse` masks what libcst rejects, at equal length
    cells: tuple[Cell, ...] = ()
    broken_cells: list[SourceError] = field(default_factory=list)  # filled in by `parse`
    skipped: list[SourceError] = field(default_factory=list)  # statements, likewise

    @cached_property
    def folder(self) -> str:
        return str(self.path.parent)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset in `text`, both counted from 1."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    def cell_at(self, offset: int) -> Cell | None:
        if not self.cells:
            return None
        return self.cells[bisect_right(self.cells, offset, key=lambda cell: cell.start) - 1]

    def place(self, offset: int) -> tuple[int | None, int, int]:
        """The cell, line and column as users count them: each cell starts at line 1."""
        line, column = self.position(offset)
        if cell := self.cell_at(offset):
            return cell.number, line - self.position(cell.start)[0] + 1, column
        return None, line, column

    def offset(self, cell: int | None, line: int, column: int) -> int:
        """The reverse of `place`. A place past the end of its line means that end."""
        start = next((each.start for each in self.cells if each.number == cell), 0)
        index = min(self.position(start)[0] + line - 1, len(self.line_starts)) - 1
        start, end = self.line_span(self.line_starts[index])
        return min(start + column - 1, end)

    def line_span(self, offset: int) -> tuple[int, int]:
        """Where the line around an offset starts and ends, without its line end."""
        end = self.text.find("\n", offset)
        return self.text.rfind("\n", 0, offset) + 1, len(self.text) if end < 0 else end
