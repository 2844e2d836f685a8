"""Follow the source text while the tree is lowered, which gives every node its position.

libcst's own position metadata costs three times the parse, and drifts where its round trip
changes bytes. Stepping over each token in order costs little and cannot drift unnoticed.
"""

import re

from torchlint.syntax.source import Source

# No expression starts with a separator, so they are skipped along with the white space.
_BETWEEN_TOKENS = re.compile(r"(?:[\s\\,;:=]+|#[^\n]*)*")
_SPACE = re.compile(r"(?:[\s\\]+|#[^\n]*)*")


class UnknownSyntax(Exception):
    """libcst has parsed something for which there is no lowering."""


class Cursor:
    __slots__ = (
        "code",
        "mentions",
        "offset",
        "packages",
        "rebound_globals",
        "source",
        "stored",
        "yields",
    )

    def __init__(self, source: Source) -> None:
        self.source = source
        self.code = source.code
        self.offset = 0
        self.rebound_globals: set[str] = set()
        self.packages: set[str] = set()
        # Seen so far in the function that is being lowered.
        self.mentions: set[str] = set()
        self.stored: set[str] = set()
        self.yields = False

    def peek(self) -> int:
        """Where the next token starts."""
        return _BETWEEN_TOKENS.match(self.code, self.offset).end()  # type: ignore[union-attr]

    def after_space(self) -> int:
        return _SPACE.match(self.code, self.offset).end()  # type: ignore[union-attr]

    def take(self, token: str) -> int:
        """Step over `token`, and return where it starts."""
        start = self.offset
        if not self.code.startswith(token, start):
            start = self.peek()
            if not self.code.startswith(token, start):
                line, column = self.source.position(start)
                raise ValueError(f"expected {token!r} at {line}:{column}")
        self.offset = start + len(token)
        return start

    def take_if(self, token: str) -> bool:
        """Step over `token` if only white space stands before it."""
        start = self.after_space()
        found = self.code.startswith(token, start)
        if found:
            self.offset = start + len(token)
        return found

    def take_words(self, words: str) -> None:
        for word in words.split():
            self.take(word)
