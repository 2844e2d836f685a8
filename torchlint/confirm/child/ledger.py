"""The record of all that was made up or left out in a run, which decides what the run proves."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

FACTS = ("type", "shape", "dtype", "device", "graph", "value")


@dataclass
class Ledger:
    stand_ins: dict[str, None] = field(default_factory=dict)  # in order, each once
    guesses: dict[str, str] = field(default_factory=dict)  # by kind of fact: the first guess
    omitted: list[str] = field(default_factory=list)  # code that failed, and calls of stand-ins
    unseen: str | None = None  # the first omission that could have changed anything
    gap: str | None = None  # the first way in which the run fell short of the real program
    cut: bool = False
    waiting: dict[int, str] = field(default_factory=dict)  # branches that a later pass may take
    launched: bool = False  # the run was given the variables of a launcher
    files: list[str] = field(default_factory=list)  # the project's modules that were run

    def note(self, what: str, *, is_faithful: bool = False) -> None:
        """A faithful stand-in is what the finding describes, or makes no difference."""
        self.stand_ins[what] = None
        if not is_faithful:
            self.fall_short(f"there was a stand-in for {what}")

    def fall_short(self, reason: str) -> None:
        self.gap = self.gap or reason

    def guess(self, what: str, *kinds: str) -> None:
        self.fall_short(f"there was a stand-in for {what}")
        for kind in kinds:
            self.guesses.setdefault(kind, what)

    def miss(self, reason: str) -> None:
        """Something was left out that could have prevented any symptom."""
        self.fall_short(reason)
        self.unseen = self.unseen or reason

    def doubt(self, about: Iterable[str], undone_by: str = "") -> str | None:
        """Why a symptom may be the stand-ins' doing. `undone_by` matches calls that prevent it."""
        if self.unseen:
            return self.unseen
        if self.cut and self.waiting:
            return f"a loop was cut short before {next(iter(self.waiting.values()))} ran"
        for kind in about:
            if kind in self.guesses:
                return f"it turns on a {kind} that was guessed for {self.guesses[kind]}"
        for code in self.omitted if undone_by else ():
            if re.search(undone_by, code):
                return f"`{code}` could not run"
        return None


LEDGER = Ledger()
