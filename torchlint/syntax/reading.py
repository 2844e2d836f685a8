"""Turn a file's bytes into a `Source`, and changes to its text back into bytes."""

import os
import stat
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from torchlint.syntax.encoding import Replacement, decode, normalize, with_own_line_ends
from torchlint.syntax.limits import FILE_BYTES
from torchlint.syntax.notebook import in_document, is_notebook, read_notebook
from torchlint.syntax.source import Source, SourceError


def read_bytes(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
            raise SourceError("it is not a regular file")
        with path.open("rb") as stream:
            return read_stream(stream)
    except OSError as error:
        link = f"it links to {os.readlink(path)}: " if os.path.islink(path) else ""
        raise SourceError(link + str(error.strerror).lower()) from None


def read_stream(stream: BinaryIO) -> bytes:
    data = bytearray()
    while chunk := stream.read(1 << 20):
        data += chunk
        if len(data) > FILE_BYTES:
            raise SourceError(f"it is larger than {FILE_BYTES // 1_000_000} MB")
    return bytes(data)


def from_text(path: Path, text: str) -> Source:
    text = text.removeprefix("\ufeff")
    if is_notebook(path):
        return read_notebook(path, text)
    text = normalize(text)
    return Source(path, text, text)


def from_bytes(path: Path, data: bytes) -> Source:
    return from_text(path, decode(data, cookie=not is_notebook(path)).text)


def rewritten(source: Source, data: bytes, replacements: Sequence[Replacement]) -> bytes:
    """`data`, from which `source` was read, after sorted, disjoint replacements in its text."""
    if any(one[1] > other[0] for one, other in pairwise(replacements)):
        raise SourceError("its edits overlap")
    decoded = decode(data, cookie=not is_notebook(source.path))
    if is_notebook(source.path):
        return decoded.splice(list(in_document(source, decoded.text, replacements)))
    return decoded.splice(with_own_line_ends(decoded.text, replacements))
