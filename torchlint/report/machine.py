"""The formats for other programs: `json`, `github` and `gitlab`."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torchlint.engine.config import FILE_NAMES
from torchlint.engine.diagnostic import Diagnostic, Location
from torchlint.report.text import place, printable, shown_path, verdict

_GITHUB_LEVELS = {"error": "error", "warning": "warning", "advice": "notice"}
_GITLAB_LEVELS = {"error": "critical", "warning": "major", "advice": "minor"}


def dumped(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def as_json(diagnostics: Sequence[Diagnostic]) -> str:
    return dumped([_record(each) for each in diagnostics])


def _record(found: Diagnostic) -> dict[str, Any]:
    fix = found.fix and {
        "title": found.fix.title,
        "safe": found.fix.safe,
        "edits": [_span(each.location) | {"text": each.text} for each in found.fix.changes],
    }
    return _span(found.location) | {
        "code": found.code,
        "name": found.name,
        "severity": found.severity,
        "message": found.message,
        "help": found.remedy,
        "assumptions": found.assumption_names,
        "related": [_span(each.location) | {"message": each.message} for each in found.related],
        "fix": fix,
        "confirmation": found.confirmation and asdict(found.confirmation),
    }


def _span(at: Location) -> dict[str, Any]:
    return {
        "path": shown_path(at.path),
        "cell": at.cell,
        "line": at.line,
        "column": at.column,
        "end_line": at.end_line,
        "end_column": at.end_column,
    }


def github(diagnostics: Sequence[Diagnostic]) -> str:
    return "".join(_annotation(each) for each in diagnostics)


def _annotation(found: Diagnostic) -> str:
    at = found.location
    properties: dict[str, object] = {
        "title": f"torchlint {found.code} ({found.name})",
        "file": repository_path(at.path, "GITHUB_WORKSPACE"),
    }
    if at.cell is None:  # the lines of a cell are not lines of the file
        properties |= {"line": at.line, "endLine": at.end_line}
        if at.line == at.end_line:  # GitHub rejects columns on several lines
            properties |= {"col": at.column, "endColumn": at.end_column}
    lines = [f"{place(at)}: {found.code} {found.message}"]
    lines += [f"  {place(step.location)}: {step.message}" for step in found.related]
    lines += [f"assuming: {each.text}" for each in found.assumptions]
    lines += [f"run: {verdict(found.confirmation)}"] if found.confirmation else []
    lines.append(f"help: {found.remedy}")
    listed = ",".join(f"{key}={_property(str(value))}" for key, value in properties.items())
    message = "%0A".join(_escaped(printable(line)) for line in lines)
    return f"::{_GITHUB_LEVELS[found.severity]} {listed}::{message}\n"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return printable(_escaped(text)).replace(":", "%3A").replace(",", "%2C")


def gitlab(diagnostics: Sequence[Diagnostic]) -> str:
    issues = []
    for found, fingerprint in with_fingerprints(diagnostics, "CI_PROJECT_DIR"):
        at = found.location
        begin, end = (at.line, at.end_line) if at.cell is None else (1, 1)
        path = repository_path(at.path, "CI_PROJECT_DIR")
        issues.append(
            {
                "check_name": found.code,
                "description": f"{found.code} {standalone_message(found)}",
                "severity": _GITLAB_LEVELS[found.severity],
                "fingerprint": fingerprint,
                "location": {"path": path, "lines": {"begin": begin, "end": end}},
            }
        )
    return dumped(issues)


def repository_path(path: str, root_variable: str) -> str:
    """CI services want paths from the repository's root, wherever the command ran."""
    root = os.environ.get(root_variable)
    if root and Path(path).is_relative_to(root):
        return Path(path).relative_to(root).as_posix()
    return Path(shown_path(path)).as_posix()


def standalone_message(found: Diagnostic) -> str:
    """The message, with what a format has no field for: the cell, and the confirmation."""
    at = found.location
    cell = "" if at.cell is None else f"cell {at.cell}, line {at.line}: "
    return (
        cell + found.message + (f" [{verdict(found.confirmation)}]" if found.confirmation else "")
    )


def _lasting_name(path: Path, root_variable: str) -> str:
    """The path from its repository, else from its project: the same wherever the command ran."""
    roots = [
        *map(Path, filter(None, [os.environ.get(root_variable)])),
        *(each for each in path.parents if os.path.exists(each / ".git")),
        *(each for each in path.parents if any(os.path.exists(each / n) for n in FILE_NAMES)),
    ]
    return next((path.relative_to(r) for r in roots if path.is_relative_to(r)), path).as_posix()


def with_fingerprints(
    diagnostics: Sequence[Diagnostic], root_variable: str
) -> Iterator[tuple[Diagnostic, str]]:
    """An identity for each finding that is unique in the run, and stays when lines move."""
    paths = {each.location.path for each in diagnostics}
    names = {path: _lasting_name(Path(path), root_variable) for path in paths}
    seen: Counter[str] = Counter()
    for found in diagnostics:
        key = f"{names[found.location.path]!a} {found.fingerprint}"
        seen[key] += 1
        yield found, hashlib.sha256(f"{key} {seen[key]}".encode()).hexdigest()[:32]
