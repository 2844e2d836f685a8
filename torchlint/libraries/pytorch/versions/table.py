"""Look names up in `api.tsv`, which scripts/api_table generates from torch's wheels.

A row holds a name, its kind, the releases that have it, those that deprecate it, and its
signature at each release that changed it. A module's name ends with a dot. The rows are sorted,
and each is parsed when it is first asked for.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, cast

from torchlint.libraries.pytorch.target import Version, parse_version
from torchlint.libraries.pytorch.versions.signature import (
    Arguments,
    Signature,
    complaint_about,
    parse_signature,
)

# A "namespace" is a module whose members are all listed; a "stray" is one of a module's imports.
Kind = Literal["namespace", "module", "class", "function", "native", "value", "stray"]
Span = tuple[Version, Version]  # the first release with, and the first without

ALWAYS: Version = (0, 0)
NEVER: Version = (1000, 0)


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Kind
    lifetime: tuple[Span, ...]
    deprecation: tuple[Span, ...]
    history: tuple[tuple[Version, tuple[Signature, ...]], ...]

    def exists(self, version: Version) -> bool:
        return any(start <= version < end for start, end in self.lifetime)

    def removed_by(self, version: Version) -> Version | None:
        """The release that last removed it, up to `version`."""
        return max((end for _, end in self.lifetime if end <= version), default=None)

    def added_after(self, version: Version) -> Version | None:
        return min((start for start, _ in self.lifetime if start > version), default=None)

    def deprecated_since(self, version: Version) -> Version | None:
        return next((start for start, end in self.deprecation if start <= version < end), None)

    def overloads(self, version: Version) -> tuple[Signature, ...]:
        """Empty where the signature is unknown."""
        return next((each for since, each in reversed(self.history) if since <= version), ())

    def takes(self, keyword: str, version: Version) -> bool:
        return any(each.takes(keyword) for each in self.overloads(version))

    def keyword_changes(
        self, keyword: str, version: Version
    ) -> tuple[Version | None, Version | None]:
        """The next release that has a keyword, and the last one, up to `version`, to drop it."""
        added = removed = None
        was_there = False
        for since, overloads in self.history:
            is_there = any(keyword in each.names for each in overloads)
            if since > version and is_there:
                added = added or since
            elif since <= version and was_there and not is_there:
                removed = since
            was_there = is_there
        return added, removed

    def complaint(self, given: Arguments, version: Version) -> str | None:
        """What is wrong with a call whose keywords all exist."""
        complaint = complaint_about(self.overloads(version), given)
        is_plain = complaint and all(self.takes(each, version) for each in given.keywords)
        return complaint if is_plain else None

    def accepts(self, given: Arguments, version: Version) -> bool:
        return complaint_about(self.overloads(version), given) is None


@cache
def _rows() -> list[str]:
    return Path(__file__).with_name("api.tsv").read_text(encoding="ascii").splitlines()


@cache
def releases() -> tuple[Version, ...]:
    """The releases that the table covers, oldest first."""
    return tuple(map(parse_version, _rows()[0].partition("from torch ")[2].split()))


def newest() -> Version:
    return releases()[-1]


def label(version: Version) -> str:
    return "{}.{}".format(*version)


@cache
def lookup(name: str) -> Entry | None:
    rows = _rows()
    index = bisect_left(rows, f"{name}\t")
    if index == len(rows) or not rows[index].startswith(f"{name}\t"):
        return None
    _, kind, lifetime, deprecation, signatures = (*rows[index].split("\t"), "", "", "")[:5]
    history = []
    for change in filter(None, signatures.split(";")):
        since, _, overloads = change.partition("(")
        texts = overloads.removesuffix(")").split(")|(") if overloads else []
        parsed = tuple(parse_signature(text, is_native=kind == "native") for text in texts)
        history.append((parse_version(since), parsed))
    return Entry(name, cast(Kind, kind), _spans(lifetime), _spans(deprecation), tuple(history))


def members(owner: str, version: Version) -> list[str]:
    """The names that a namespace or class offers."""
    rows = _rows()
    inside = rows[bisect_left(rows, f"{owner}.") : bisect_left(rows, f"{owner}/")]
    found = []
    for row in inside:
        name, kind, lifetime = (*row.split("\t", 3), "")[:3]
        member = name.removeprefix(f"{owner}.").removesuffix(".")
        is_member = member and "." not in member and kind != "stray"
        if is_member and any(start <= version < end for start, end in _spans(lifetime)):
            found.append(member)
    return found


@cache
def _spans(text: str) -> tuple[Span, ...]:
    """What the oldest release has is taken to be older still."""
    spans = []
    for span in filter(None, text.split(",")):
        first, _, last = span.partition("-")
        start = parse_version(first)
        spans.append(
            (ALWAYS if start == releases()[0] else start, parse_version(last) if last else NEVER)
        )
    return tuple(spans)
