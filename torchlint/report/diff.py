"""What `--diff` prints."""

import difflib
import io
import os
import re
from pathlib import Path

from torchlint.report.text import Palette, printable, shown_path


def patch(path: Path, old: bytes, new: bytes) -> bytes:
    """A unified diff of the bytes themselves, so that `patch -p0` applies it."""
    # Neither git nor `patch` writes through a symbolic link.
    name = _header_name(Path(shown_path(path.resolve())).as_posix())
    before, after = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in difflib.diff_bytes(difflib.unified_diff, before, after, name, name)
    )


def _header_name(name: str) -> bytes:
    """In git's quotes, which `patch` reads too, where a terminal or they would misread it."""
    data = os.fsencode(name)
    if name != printable(name).strip() or '"' in name:
        return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % ord(byte[0]), data)
    return data + b"\t" if b" " in data else data  # the tab shows `patch` where the name ends


def for_terminal(diff: bytes, paint: Palette) -> str:
    styles = {"+": "added", "-": "removed", "@": "frame"}
    lines = (line.decode("utf-8", "replace").expandtabs(4) for line in diff.splitlines())
    return "".join(
        f"{paint(styles[line[0]], printable(line)) if line[:1] in styles else printable(line)}\n"
        for line in lines
    )
