"""Signatures from the table, and how a call can fail to fit them.

The notation lists parameters between spaces: `input dim? ... out? **`. A `?` marks an optional
one. `*` starts those that need a keyword; `...` does too, after any number of positional ones.
`**` takes any keyword.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

# Native functions also take NumPy's names for these parameters.
_NUMPY_KEYWORDS = {
    "axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other",
}  # fmt: skip


class Arguments(NamedTuple):
    """The shape of a call."""

    positional: int
    keywords: tuple[str, ...]
    unpacks: bool = False  # it has `*` or `**` arguments as well


class Signature(NamedTuple):
    positional: tuple[str, ...]
    names: frozenset[str]
    required: tuple[str, ...]
    any_positional: bool
    any_keyword: bool
    is_native: bool

    def takes(self, keyword: str) -> bool:
        return self.any_keyword or self._parameter(keyword) in self.names

    def _parameter(self, keyword: str) -> str:
        is_own = keyword in self.names or not self.is_native
        return keyword if is_own else _NUMPY_KEYWORDS.get(keyword, keyword)

    def complaint(self, given: Arguments) -> str | None:
        """Why the call does not fit, as the end of a sentence about the callee."""
        most = len(self.positional)
        if given.positional > most and not self.any_positional:
            limit = f"at most {most}" if most else "no"
            noun = "argument" if most == 1 else "arguments"
            return f"takes {limit} positional {noun} but gets {given.positional}"
        filled = self.positional[: given.positional]
        keywords = [self._parameter(each) for each in given.keywords]
        for keyword in keywords:
            if keyword in filled:
                return f"gets `{keyword}` twice, by position and by keyword"
            if not self.takes(keyword):
                return f"does not take `{keyword}` with these arguments"
        missing = [name for name in self.required if name not in (*filled, *keywords)]
        if missing and not given.unpacks:
            return "is missing " + " and ".join(f"`{name}`" for name in missing)
        return None


@cache
def parse_signature(text: str, *, is_native: bool = False) -> Signature:
    words = text.split()
    markers = [index for index, word in enumerate(words) if word in ("*", "...", "**")]
    names = [word for word in words if word not in ("*", "...", "**")]
    return Signature(
        positional=tuple(word.rstrip("?") for word in words[: markers[0] if markers else None]),
        names=frozenset(word.rstrip("?") for word in names),
        required=tuple(word for word in names if not word.endswith("?")),
        any_positional="..." in words,
        any_keyword="**" in words,
        is_native=is_native,
    )


def complaint_about(overloads: Sequence[Signature], given: Arguments) -> str | None:
    """What the nearest overload objects to. None if one fits, or none is known."""

    def distance(overload: Signature) -> tuple[bool, int, int]:
        too_many = given.positional > len(overload.positional) and not overload.any_positional
        refused = sum(not overload.takes(keyword) for keyword in given.keywords)
        return too_many, refused, -len(overload.positional) if too_many else len(overload.required)

    if not overloads or any(each.complaint(given) is None for each in overloads):
        return None
    return min(overloads, key=distance).complaint(given)
