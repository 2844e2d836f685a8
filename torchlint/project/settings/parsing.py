"""Parse YAML, JSON and TOML into trees of settings."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import yaml

from torchlint.project.settings.tree import UNKNOWN, Setting
from torchlint.project.toml import parse_toml
from torchlint.syntax import ir
from torchlint.syntax.source import Source, SourceError

YAML, OMEGACONF, JSON, TOML = "yaml", "omegaconf", "json", "toml"
COMMAND_LINE = Path("<command line>")
MAX_CHARACTERS, MAX_VALUES, MAX_DEPTH = 200_000, 20_000, 40
_SCALAR_TAGS = {f"tag:yaml.org,2002:{each}" for each in ("str", "int", "float", "bool", "null")}
_PLAIN_TAGS = {f"tag:yaml.org,2002:{each}" for each in ("map", "seq")}
_MERGE_TAG = "tag:yaml.org,2002:merge"


class _WithExponents(yaml.SafeLoader):
    """PyYAML takes `1e-5` for text. OmegaConf takes it for a number."""


_WithExponents.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"),
    list("-+0123456789"),
)


@dataclass
class _Builder:
    source: Source
    count: int = 0

    def _spend(self, depth: int) -> None:
        self.count += 1
        if self.count > MAX_VALUES:
            raise SourceError(f"it has more than {MAX_VALUES:,} values, with its aliases")
        if depth > MAX_DEPTH:
            raise SourceError(f"it nests more than {MAX_DEPTH} deep")

    def _at(self, start: int) -> ir.Node:
        return ir.Node(self.source, start, self.source.line_span(start)[1])

    def from_yaml(
        self, loader: yaml.SafeLoader, node: yaml.Node, start: int, depth: int
    ) -> Setting:
        self._spend(depth)
        place = self._at(start)
        if isinstance(node, yaml.ScalarNode) and node.tag in _SCALAR_TAGS:
            return Setting(loader.construct_object(node), place)
        if node.tag not in _PLAIN_TAGS or isinstance(node, yaml.ScalarNode):
            return Setting(UNKNOWN, place)
        if isinstance(node, yaml.SequenceNode):
            parts = (self.from_yaml(loader, e, e.start_mark.index, depth + 1) for e in node.value)
            return Setting(list(parts), place)
        inherited: dict[object, Setting] = {}
        own: dict[object, Setting] = {}
        for key, value in node.value:
            part = self.from_yaml(loader, value, key.start_mark.index, depth + 1)
            if key.tag == _MERGE_TAG:
                for base in reversed(part.elements or [part]):
                    inherited |= base.entries
            elif isinstance(key, yaml.ScalarNode) and key.tag in _SCALAR_TAGS:
                own[loader.construct_object(key)] = part
            else:
                return Setting(UNKNOWN, place)
        return Setting(inherited | own, place)

    def from_data(self, data: object, start: int, depth: int) -> Setting:
        """These parsers keep no places, so each key is looked for after its parent's."""
        self._spend(depth)
        if isinstance(data, dict):
            entries, at = {}, start
            for key, each in data.items():
                written = re.compile(rf"(?<![\w-]){re.escape(key)}[\"']?\s*[:=.\]]")
                match = written.search(self.source.text, at)
                at = match.start() if match else at
                entries[key] = self.from_data(each, at, depth + 1)
                at = max([at, *(part.node.start for part in entries[key].entries.values())])
            return Setting(entries, self._at(start))
        if isinstance(data, list):
            return Setting([self.from_data(e, start, depth + 1) for e in data], self._at(start))
        is_plain = data is None or isinstance(data, (str, int, float))
        return Setting(data if is_plain else UNKNOWN, self._at(start))


def _parse_yaml(builder: _Builder, kind: type[yaml.SafeLoader]) -> Setting:
    loader = kind(builder.source.text)
    root = loader.get_single_node()
    return builder.from_yaml(loader, root, 0, 0) if root else builder.from_data(None, 0, 0)


_PARSERS: dict[str, Callable[[_Builder], Setting]] = {
    YAML: lambda builder: _parse_yaml(builder, yaml.SafeLoader),
    OMEGACONF: lambda builder: _parse_yaml(builder, _WithExponents),
    JSON: lambda builder: builder.from_data(json.loads(builder.source.text), 0, 0),
    TOML: lambda builder: builder.from_data(parse_toml(builder.source.text), 0, 0),
}


@lru_cache(maxsize=256)
def parse_settings(path: Path, text: str, dialect: str) -> Setting:
    """Raises `SourceError`."""
    if len(text) > MAX_CHARACTERS:
        raise SourceError(f"it has more than {MAX_CHARACTERS:,} characters")
    try:
        return _PARSERS[dialect](_Builder(Source(path, text, text)))
    except yaml.MarkedYAMLError as error:
        line = f", at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SourceError(f"it is not valid YAML: {error.problem}{line}") from None
    except RecursionError:
        raise SourceError(f"it nests more than {MAX_DEPTH} deep") from None
    except (yaml.YAMLError, ValueError, LookupError) as error:
        raise SourceError(f"it cannot be parsed: {str(error).splitlines()[0]}") from None


def from_command_line(word: str, text: str) -> Setting:
    """The value `text`, as it is written in one word of a command line."""
    source = Source(COMMAND_LINE, word, word)
    try:
        value = parse_settings(COMMAND_LINE, text, OMEGACONF).value if text else ""
    except SourceError:
        value = UNKNOWN
    return Setting(value, ir.Node(source, 0, len(word)))
