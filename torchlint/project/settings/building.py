"""Make a tree of settings from parsed data, within limits."""

import re
from dataclasses import dataclass

from torchlint.project.settings.tree import UNKNOWN, Setting
from torchlint.syntax import ir
from torchlint.syntax.source import Source, SourceError

MAX_VALUES, MAX_DEPTH = 20_000, 40


@dataclass
class Builder:
    source: Source
    count: int = 0

    def spend(self, depth: int) -> None:
        self.count += 1
        if self.count > MAX_VALUES:
            raise SourceError(f"it has more than {MAX_VALUES:,} values, with its aliases")
        if depth > MAX_DEPTH:
            raise SourceError(f"it nests more than {MAX_DEPTH} deep")

    def place(self, start: int) -> ir.Node:
        return ir.Node(self.source, start, self.source.line_span(start)[1])

    def from_data(self, data: object, start: int, depth: int) -> Setting:
        """These parsers keep no places, so each key is looked for after its parent's."""
        self.spend(depth)
        if isinstance(data, dict):
            entries, at = {}, start
            for key, each in data.items():
                written = re.compile(rf"(?<![\w-]){re.escape(key)}[\"']?\s*[:=.\]]")
                match = written.search(self.source.text, at)
                at = match.start() if match else at
                entries[key] = self.from_data(each, at, depth + 1)
                at = max([at, *(part.node.start for part in entries[key].entries.values())])
            return Setting(entries, self.place(start))
        if isinstance(data, list):
            return Setting([self.from_data(e, start, depth + 1) for e in data], self.place(start))
        is_plain = data is None or isinstance(data, (str, int, float))
        return Setting(data if is_plain else UNKNOWN, self.place(start))
