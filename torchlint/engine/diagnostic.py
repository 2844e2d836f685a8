"""A finding as plain data: what the cache stores and every entrance shows."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from torchlint.syntax.lexical import COMMENT, STRING
from torchlint.syntax.source import Source

SYNTAX_ERROR, UNREADABLE, ANALYSIS_FAILED, UNUSED_NOQA = "TL001", "TL002", "TL003", "TL004"
NOT_CHECKED = (SYNTAX_ERROR, UNREADABLE, ANALYSIS_FAILED)
SEVERITIES = ("error", "warning", "advice")

_EXCERPT_LINES = 4
_STRING_OR_COMMENT = re.compile(f"({STRING})|{COMMENT}")


@dataclass(frozen=True)
class Location:
    """Lines and columns count from 1, columns in characters. The end is exclusive."""

    path: str  # absolute
    cell: int | None = None
    line: int = 1
    column: int = 1
    end_line: int = 1
    end_column: int = 1
    excerpt: tuple[str, ...] = ()  # the first few lines of the span, whole

    @staticmethod
    def of(source: Source, start: int, end: int) -> Location:
        cell, line, column = source.place(start)
        if around := source.cell_at(start):
            end = max(start, min(end, around.end + 1))
        _, end_line, end_column = source.place(end)
        whole = source.text[source.line_span(start)[0] : source.line_span(end)[1]]
        excerpt = tuple(whole.split("\n", _EXCERPT_LINES)[:_EXCERPT_LINES])
        path = str(Path(source.path).absolute())
        return Location(path, cell, line, column, end_line, end_column, excerpt)

    def offset_in(self, source: Source) -> int:
        return source.offset(self.cell, self.line, self.column)


@dataclass(frozen=True)
class Related:
    """One of the steps that led to a finding."""

    location: Location
    message: str


@dataclass(frozen=True)
class Change:
    """`start` and `end` are `location` as offsets in the source's text."""

    location: Location
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Repair:
    title: str
    safe: bool
    changes: tuple[Change, ...]

    @property
    def replacements(self) -> list[tuple[int, int, str]]:
        return [(change.start, change.end, change.text) for change in self.changes]


@dataclass(frozen=True)
class Assumed:
    """Something that a finding takes to be true, and that the code does not show."""

    name: str
    text: str  # in the user's terms, to follow "assuming"


@dataclass(frozen=True)
class Confirmation:
    """What running the code showed."""

    verdict: str
    device: str | None
    evidence: str


@dataclass(frozen=True)
class Diagnostic:
    code: str
    name: str
    severity: str
    message: str
    remedy: str
    location: Location
    related: tuple[Related, ...] = ()
    fix: Repair | None = None
    confirmation: Confirmation | None = None
    doc: str = ""  # the rule's page, so that no format has to load the rules
    assumptions: tuple[Assumed, ...] = ()
    is_relayed: bool = False  # it stands at a call, and its last related place is the real one

    @property
    def _real_place(self) -> Location:
        return self.related[-1].location if self.is_relayed else self.location

    @property
    def home(self) -> str:
        """The path of the file that it is about."""
        return self._real_place.path

    @property
    def site(self) -> str:
        """The same for a finding and for each copy of it at a call."""
        at = self._real_place
        return f"{self.code} {at.line}:{at.column}"

    @property
    def assumption_names(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.assumptions))

    @property
    def broken_import(self) -> Path | None:
        """The file that was not checked, if this finding stands at an import of it."""
        is_about_import = self.code in NOT_CHECKED and self.related
        return Path(self.related[0].location.path) if is_about_import else None

    @property
    def is_confirmed(self) -> bool:
        return self.confirmation is not None and self.confirmation.verdict == "confirmed"

    @property
    def order(self) -> tuple[str, int, int, int, str, str]:
        at = self.location
        return at.path, at.cell or 0, at.line, at.column, self.code, self.message

    @property
    def fingerprint(self) -> str:
        """Tells findings of one file apart. Place, spacing, quotes and comments do not count."""
        line = _STRING_OR_COMMENT.sub(r"\1", "".join(self.location.excerpt[:1]))
        line = "".join(line.split()).replace("'", '"')
        digest = hashlib.sha256(line.encode("utf-8", "surrogatepass")).hexdigest()
        return f"{self.code}:{digest[:16]}"
