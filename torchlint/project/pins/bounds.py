"""Ranges of minor releases, and the ways in which package managers write them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from packaging.version import Version

Minor = tuple[int, int]

LAST = 10_000  # stands for the last release of a series, whichever that is
_CLAUSE = re.compile(r"(===?|[!~<>]=|[<>=^~]|) *(\*|v?\d[\w.+*]*)[, ]*")


@dataclass(frozen=True)
class Bounds:
    """Both ends are allowed."""

    oldest: Minor = (0, 0)
    newest: Minor = (LAST, LAST)

    def __and__(self, other: Bounds) -> Bounds:
        return Bounds(max(self.oldest, other.oldest), min(self.newest, other.newest))

    def __or__(self, other: Bounds) -> Bounds:
        return Bounds(min(self.oldest, other.oldest), max(self.newest, other.newest))

    def __contains__(self, version: Minor) -> bool:
        return self.oldest <= version <= self.newest

    @property
    def is_exact(self) -> bool:
        return self.oldest == self.newest

    @property
    def is_empty(self) -> bool:
        return self.oldest > self.newest


ANY = Bounds()


def all_of(bounds: Iterable[Bounds]) -> Bounds:
    return reduce(Bounds.__and__, bounds, ANY)


def any_of(bounds: list[Bounds]) -> Bounds:
    return reduce(Bounds.__or__, bounds) if bounds else ANY


def clause(operator: str, text: str) -> Bounds:
    """One comparison of pip, conda or Poetry. Raises `ValueError`."""
    if text == "*" or operator == "!=":
        return ANY
    release = Version(text.rstrip(".*")).release
    major, minor, patch = (*release, 0, 0)[:3]
    version, series = (major, minor), Bounds((major, 0), (major, LAST))
    match operator:
        case ">" | ">=":
            return Bounds(oldest=version)
        case "<" if not patch:
            return Bounds(newest=(major, minor - 1) if minor else (major - 1, LAST))
        case "<" | "<=":
            return Bounds(newest=version)
        case "^" | "~=" if major > 0 if operator == "^" else len(release) < 3:
            return series & Bounds(oldest=version)
    is_series = len(release) == 1 and (text.endswith("*") or not operator.startswith("=="))
    return series if is_series else Bounds(version, version)


def constraint(text: str) -> Bounds:
    """What conda and Poetry write, such as `^2.1` or `>=1.8,<1.9|2.0`. Raises `ValueError`."""
    choices = []
    for choice in re.split(r" *\|+ *", text.strip()):
        if _CLAUSE.sub("", choice):
            raise ValueError(f"`{text}` is not a version")
        choices.append(all_of(clause(*each) for each in _CLAUSE.findall(choice)))
    return any_of(choices)
