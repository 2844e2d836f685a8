"""Go between a file's bytes and its text, so that an edit changes no byte outside itself."""

import codecs
import re
import tokenize
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, AnyStr

from torchlint.syntax.source import SourceError

Replacement = tuple[int, int, str]  # start, end and the new text

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Decoded:
    """`text` is `data` without its byte order mark, and still has its own line ends."""

    data: bytes
    mark: bytes
    encoding: str
    text: str

    def splice(self, replacements: Sequence[Replacement]) -> bytes:
        """The bytes after sorted, disjoint replacements in `text`."""
        in_bytes, characters, size = [], 0, len(self.mark)
        try:
            for start, end, new in replacements:
                first = size + len(self.text[characters:start].encode(self.encoding))
                characters, size = end, first + len(self.text[start:end].encode(self.encoding))
                in_bytes.append((first, size, new.encode(self.encoding)))
            data = b"".join(_parts(memoryview(self.data), in_bytes))  # no copy of each part
            if self.encoding == "utf-8":  # it has no state, and one spelling for each character
                return data
            if data[len(self.mark) :].decode(self.encoding) == replaced(self.text, replacements):
                return data
        except UnicodeError:
            pass
        raise SourceError(f"the change cannot be written in {self.encoding}")


def decode(data: bytes, *, cookie: bool = False) -> Decoded:
    """Decode by the byte order mark, else by Python's coding comment if asked, else as UTF-8."""
    mark = _mark_of(data)
    if not mark and b"\0" in data:
        raise _nul_error(data.decode("latin-1"))
    encoding = _MARKS[mark] if mark else _declared_encoding(data) if cookie else "utf-8"
    try:
        return Decoded(data, mark, encoding, data[len(mark) :].decode(encoding))
    except UnicodeDecodeError as error:
        line = normalize(error.object[: error.start].decode(encoding, "replace")).count("\n") + 1
        raise SourceError(
            f"byte 0x{error.object[error.start]:02x} on line {line} is not valid {encoding}; "
            "save the file as UTF-8" + (", or declare its encoding" if cookie else "")
        ) from None
    except (LookupError, UnicodeError):
        raise SourceError(f"`{encoding}` is not an encoding of text") from None


def lenient_text(data: bytes) -> str:
    """For a file of which only the ASCII matters, so that a comment's stray byte costs nothing."""
    mark = _mark_of(data)
    text = data[len(mark) :].decode(_MARKS.get(mark, "utf-8"), "replace")
    if "\0" in text:
        raise _nul_error(text)
    return normalize(text)


def _nul_error(text: str) -> SourceError:
    line = normalize(text.partition("\0")[0]).count("\n") + 1
    return SourceError(
        f"line {line} holds NUL bytes, so the file is damaged, or is UTF-16 without a byte order "
        "mark; save it as UTF-8"
    )


def _mark_of(data: bytes) -> bytes:
    return next((mark for mark in _MARKS if data.startswith(mark)), b"")


def _declared_encoding(data: bytes) -> str:
    lines = (line.decode("ascii", "replace").encode() for line in data[:4096].splitlines(True))
    try:
        return tokenize.detect_encoding(lines.__next__)[0]
    except SyntaxError as error:
        raise SourceError(error.msg) from None


def normalize(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def replaced(whole: str, replacements: Iterable[Replacement]) -> str:
    return "".join(_parts(whole, replacements))


def _parts(whole: Any, replacements: Iterable[tuple[int, int, AnyStr]]) -> Iterator[AnyStr]:
    done = 0
    for start, end, new in replacements:
        yield from (whole[done:start], new)
        done = end
    yield whole[done:]


def with_own_line_ends(text: str, replacements: Iterable[Replacement]) -> list[Replacement]:
    """Move replacements from `normalize(text)` to `text`. New lines end as their neighbours do."""
    normal = normalize(text)
    pairs = [match.start() - index for index, match in enumerate(re.finditer("\r\n", text))]
    moved = []
    for replacement in replacements:
        start, end, new = narrowed(normal, replacement)
        start, end = start + bisect_left(pairs, start), end + bisect_left(pairs, end)
        line_end = _LINE_END.search(text, start) or _LINE_END.search(text)
        moved.append((start, end, new.replace("\n", line_end[0]) if line_end else new))
    return moved


def narrowed(text: str, replacement: Replacement) -> Replacement:
    """Leave out what stays the same at both ends, so that it keeps its bytes."""
    start, end, new = replacement
    head = _shared_length(text[start:end], new)
    tail = _shared_length(text[start + head : end][::-1], new[head:][::-1])
    return start + head, end - tail, new[head : len(new) - tail]


def _shared_length(one: str, other: str) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
