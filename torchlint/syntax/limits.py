"""Refuse code that would crash or stall the parser, before it is parsed."""

import re
from functools import lru_cache

from torchlint.syntax.lexical import COMMENT, STRING
from torchlint.syntax.source import SourceError

FILE_BYTES = 200_000_000  # a notebook's outputs count
CODE_CHARACTERS = 2_000_000
NESTING = 100  # of brackets; Python itself allows no more than 99 nested blocks
CHAIN = 1_000  # operators, attributes and calls, each applied to the result of the last
BRANCHES = 1_000  # of one `if`

_TEXT = re.compile(f"{STRING}|{COMMENT}")
_FIELD = re.compile(r"\{[^{}]*\}")
_TOKEN = re.compile(
    r"\n(?:[ \t\f]*\n)*[ \t]*(?:elif\b)?|[][(){},;]|\*\*|//|<<|>>|[-+*/%@&|^~]|\.(?!\d)"
    r"|\b(?:and|or|not|if|for|await)\b|\blambda\b[\w ,*=]*"
)


def check_size(code: str) -> None:
    if len(code) > CODE_CHARACTERS:
        raise SourceError(f"it has more than {CODE_CHARACTERS:,} characters of code")


@lru_cache(maxsize=256)
def check_shape(code: str) -> None:
    """Raise a `SourceError` where brackets, chains or branches pass their limit."""
    skeleton = "\n" + _TEXT.sub(_without_text, code).replace("\\\n", "  ")
    # For the innermost bracket: the links of the current item, and the longest chain inside it.
    links = inner = 0
    outer: list[tuple[int, int, int]] = []
    longest = 0  # among the earlier items of the innermost bracket
    blocks = [[-1, 0]]  # the indentation of each open block, and its latest run of `elif`s
    for match in _TOKEN.finditer(skeleton):
        token = match[0]
        if token in ",;":
            longest = max(longest, links + inner)
            links = inner = 0
        elif token in "([{":
            outer.append((links + 1, inner, longest))
            links = inner = longest = 0
            if len(outer) > NESTING:
                raise _refusal(f"brackets are nested more than {NESTING} deep", match)
        elif token in ")]}":
            if outer:
                closed = max(longest, links + inner)
                links, inner, longest = outer.pop()
                inner = max(inner, closed)
        elif token[0] != "\n":
            links += 1
        elif not outer:
            links = inner = 0
            _enter_line(blocks, match)
        if links + inner > CHAIN:
            raise _refusal(f"an expression chains more than {CHAIN:,} operations", match)


def _enter_line(blocks: list[list[int]], match: re.Match[str]) -> None:
    margin = match[0].rpartition("\n")[2]
    indentation = len(margin.removesuffix("elif"))
    while blocks[-1][0] > indentation:
        blocks.pop()
    if blocks[-1][0] < indentation:
        blocks.append([indentation, 0])
    if len(margin) == indentation:
        blocks[-1][1] = 0
        return
    blocks[-1][1] += 1
    if sum(branches for _, branches in blocks) > BRANCHES:
        raise _refusal(f"an `if` has more than {BRANCHES:,} `elif` branches", match)


def _without_text(match: re.Match[str]) -> str:
    """A string or comment at equal length, with only the code of an f-string left in it."""
    text, start = match[0], match.start()
    if text[0] == "#":
        return " " * len(text)
    prefix = match.string[max(start - 2, 0) : start].lower()
    if len(text) > NESTING and ("f" in prefix or "t" in prefix):
        longest = max(_FIELD.findall(text), key=len, default="")
        if longest.count("(") == longest.count(")") and longest.count("[") == longest.count("]"):
            return longest.ljust(len(text), "s")
    return "s" * len(text)


def _refusal(reason: str, match: re.Match[str]) -> SourceError:
    return SourceError(reason, match.end() - 2)
