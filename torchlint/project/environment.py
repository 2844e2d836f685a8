"""The installed packages whose source is followed. They are read, and never imported."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from torchlint.project.locating import root_above

_NEEDS_TORCH = re.compile(r"^Requires-Dist: torch(?![\w.-])(?!.*extra *==)", re.MULTILINE)
_TOP_LEVEL = re.compile(r"^(\w+)/__init__\.py,", re.MULTILINE)


def packages_folder(python: str | None, folder: Path) -> Path | None:
    """Of the Python that was named, else of `VIRTUAL_ENV`, else of the project's `.venv`."""
    named = python or os.environ.get("VIRTUAL_ENV")
    place = Path(os.path.abspath(named)) if named else (root_above(folder) or folder) / ".venv"
    return _site_packages(place)


@cache
def _site_packages(place: Path) -> Path | None:
    for home in (place, *place.parents[:2]) if place.is_file() else (place,):
        found = [*home.glob("lib/python3*/site-packages"), *home.glob("Lib/site-packages")]
        if found:
            return max(found)
    return None


@cache
def built_on_torch(folder: Path) -> frozenset[str]:
    """The top-level names of the installed distributions that require torch."""
    names: set[str] = set()
    for metadata in folder.glob("*.dist-info/METADATA"):
        with suppress(OSError):
            if _NEEDS_TORCH.search(metadata.read_text("utf-8", "replace").partition("\n\n")[0]):
                listing = metadata.with_name("RECORD").read_text("utf-8", "replace")
                names.update(_TOP_LEVEL.findall(listing))
    return frozenset(names)
