"""TOML, on every Python that torchlint runs on."""

import sys
from typing import Any


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError`. The parser is loaded only by a run that has a file for it."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)
