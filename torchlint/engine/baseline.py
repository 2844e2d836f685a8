"""The file of findings that a project already knows about."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchlint.engine.diagnostic import NOT_CHECKED, Diagnostic
from torchlint.engine.settings import UsageError
from torchlint.syntax.encoding import decode
from torchlint.syntax.reading import read_bytes
from torchlint.syntax.source import SourceError

DEFAULT_NAME = "torchlint-baseline.json"
_FORMAT = 1


@dataclass
class Baseline:
    """The fingerprints of each file's findings, by the file's path from the baseline's folder."""

    path: Path
    files: dict[str, list[str]] = field(default_factory=dict)

    def _key(self, file: Path) -> str:
        return Path(os.path.relpath(file, self.path.parent)).as_posix()

    def known_in(self, file: Path) -> tuple[str, ...]:
        return tuple(self.files.get(self._key(file), ()))

    def record(self, file: Path, diagnostics: Sequence[Diagnostic]) -> int:
        """How many findings the file now has. One that was not checked in full loses none."""
        found = Counter(each.fingerprint for each in diagnostics if each.code not in NOT_CHECKED)
        if found.total() < len(diagnostics):
            found |= Counter(self.known_in(file))
        self.files[self._key(file)] = sorted(found.elements())
        return found.total()

    def to_bytes(self) -> bytes:
        """Sorted, so that it diffs well, and without the files that are clean or gone."""
        files = {
            name: found
            for name, found in sorted(self.files.items())
            if found and os.path.lexists(self.path.parent / name)
        }
        return json.dumps({"version": _FORMAT, "files": files}, indent=2).encode() + b"\n"


def read_baseline(path: Path) -> Baseline:
    try:
        stored = json.loads(decode(read_bytes(path)).text)
    except (SourceError, ValueError, RecursionError) as error:
        advice = "" if path.exists() else "; create it with --write-baseline"
        raise UsageError(f"{path}: cannot read the baseline: {error}{advice}") from None
    match stored:
        case {"version": int(version)} if version > _FORMAT:
            raise UsageError(f"{path}: the baseline has format {version}; upgrade torchlint")
        case {"version": int(), "files": dict(files)} if all(map(_is_strings, files.values())):
            return Baseline(path, files)
    raise UsageError(f"{path}: this is not a torchlint baseline")


def _is_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)
