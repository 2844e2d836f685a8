"""What a rule hands over when it knows the repair."""

from dataclasses import dataclass

from torchlint.syntax.source import Source


@dataclass(frozen=True)
class Edit:
    """Replace `source.text[start:end]`. Line ends in `text` are "\\n"."""

    source: Source
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Fix:
    """Edits that apply together or not at all.

    Safe means that, for every caller that could exist, a working program computes the same
    afterwards, or a certain crash gets its one evident repair.
    """

    title: str
    edits: tuple[Edit, ...]
    safe: bool
