"""Parse YAML, JSON and TOML into trees of settings."""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from torchlint.project.settings.building import MAX_DEPTH, Builder
from torchlint.project.settings.tree import UNKNOWN, Setting
from torchlint.project.toml import parse_toml
from torchlint.syntax import ir
from torchlint.syntax.source import Source, SourceError

YAML, OMEGACONF, JSON, TOML = "yaml", "omegaconf", "json", "toml"
COMMAND_LINE = Path("<command line>")
MAX_CHARACTERS = 200_000


def _parse_yaml(builder: Builder, *, reads_exponents: bool = False) -> Setting:
    from torchlint.project.settings import from_yaml  # slow to import, and often not needed

    return from_yaml.parse(builder, reads_exponents)


_PARSERS: dict[str, Callable[[Builder], Setting]] = {
    YAML: _parse_yaml,
    OMEGACONF: lambda builder: _parse_yaml(builder, reads_exponents=True),
    JSON: lambda builder: builder.from_data(json.loads(builder.source.text), 0, 0),
    TOML: lambda builder: builder.from_data(parse_toml(builder.source.text), 0, 0),
}


@lru_cache(maxsize=256)
def parse_settings(path: Path, text: str, dialect: str) -> Setting:
    """Raises `SourceError`."""
    if len(text) > MAX_CHARACTERS:
        raise SourceError(f"it has more than {MAX_CHARACTERS:,} characters")
    try:
        return _PARSERS[dialect](Builder(Source(path, text, text)))
    except RecursionError:
        raise SourceError(f"it nests more than {MAX_DEPTH} deep") from None
    except (ValueError, LookupError) as error:
        raise SourceError(f"it cannot be parsed: {str(error).splitlines()[0]}") from None


def from_command_line(word: str, text: str) -> Setting:
    """The value `text`, as it is written in one word of a command line."""
    source = Source(COMMAND_LINE, word, word)
    try:
        value = parse_settings(COMMAND_LINE, text, OMEGACONF).value if text else ""
    except SourceError:
        value = UNKNOWN
    return Setting(value, ir.Node(source, 0, len(word)))
