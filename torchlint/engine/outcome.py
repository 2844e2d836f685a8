"""What is asked of the engine for one file, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from torchlint.engine.diagnostic import Diagnostic, Location
from torchlint.engine.settings import Settings


class Action(Enum):
    CHECK = "check"
    FIX = "fix"
    FIX_UNSAFE = "fix-unsafe"
    ADD_NOQA = "add-noqa"


@dataclass(frozen=True)
class Job:
    path: Path  # absolute
    settings: Settings
    action: Action = Action.CHECK
    write: bool = True  # whether a changed file is saved, or only returned
    data: bytes | None = None  # stands in for the file, as standard input does


@dataclass(frozen=True)
class Notice:
    """Something about a file that the user should know, and that does not fail the run."""

    path: str
    message: str
    is_skip: bool = False  # whether the file holds code that was not checked

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


@dataclass(frozen=True)
class Unknown:
    """A place where the analysis went dark."""

    location: Location
    cause: str
    remedy: str
    layer_calls: Sequence[str] = ()  # the places of those that it leaves without a known size


@dataclass
class Seen:
    """How much the analysis saw."""

    layer_calls: dict[str, bool] = field(default_factory=dict)  # by place: whether a size is known
    budgets: list[str] = field(default_factory=list)  # those that ran out
    unknowns: list[Unknown] = field(default_factory=list)  # only if they were asked for

    def add(self, other: "Seen") -> None:
        for place, is_known in other.layer_calls.items():
            self.layer_calls[place] = is_known or self.layer_calls.get(place, False)
        self.budgets += (each for each in other.budgets if each not in self.budgets)
        self.unknowns += (each for each in other.unknowns if each not in self.unknowns)


@dataclass
class Outcome:
    path: Path
    diagnostics: list[Diagnostic] = field(default_factory=list)
    known: int = 0  # findings that the baseline hides
    # The other files that the findings depend on, as `Project.consulted` has them.
    consulted: dict[str, str | None] = field(default_factory=dict)
    digest: str = ""  # of the bytes that the findings describe
    changed: list[str] = field(default_factory=list)  # the code of each finding that was dealt with
    rewrite: tuple[bytes, bytes] | None = None  # before and after, when not saved
    errors: list[str] = field(default_factory=list)  # why a change was not saved
    notices: list[Notice] = field(default_factory=list)
    seen: Seen = field(default_factory=Seen)
    # The `site` of each finding in the file, also of those that are suppressed.
    sites: list[str] = field(default_factory=list)
