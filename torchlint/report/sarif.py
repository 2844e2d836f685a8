"""SARIF 2.1.0, as GitHub code scanning and editors read it."""

import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from torchlint import __version__
from torchlint.engine.diagnostic import ANALYSIS_FAILED, Diagnostic, Location, Repair
from torchlint.report.machine import dumped, repository_path, standalone_message, with_fingerprints

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {"error": "error", "warning": "warning", "advice": "note"}


def sarif(diagnostics: Sequence[Diagnostic]) -> str:
    by_code = {each.code: each for each in diagnostics}
    codes = sorted(by_code)
    rules = [_rule(by_code[code]) for code in codes]
    run = {
        "tool": {"driver": {"name": "torchlint", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": ANALYSIS_FAILED not in codes}],
        "columnKind": "unicodeCodePoints",
        "results": [
            _result(found, codes.index(found.code), fingerprint)
            for found, fingerprint in with_fingerprints(diagnostics, "GITHUB_WORKSPACE")
        ],
    }
    return dumped({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _text(text: str) -> dict[str, str]:
    """Braces would be read as a placeholder, and `[a](b)` as a link."""
    text = re.sub(r"\[([^][]*)\]\(", r"\\[\1\\](", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _rule(found: Diagnostic) -> dict[str, Any]:
    return {
        "id": found.code,
        "name": found.name,
        "shortDescription": _text(found.doc.partition("\n")[0] or found.name),
        "fullDescription": _text(" ".join(found.doc.partition("\n## ")[0].split()) or found.name),
        "help": _text(found.remedy) | {"markdown": found.doc},
        "defaultConfiguration": {"level": _LEVELS[found.severity]},
    }


def _result(found: Diagnostic, rule_index: int, fingerprint: str) -> dict[str, Any]:
    properties: dict[str, Any] = {"assumptions": found.assumption_names}
    result = {
        "ruleId": found.code,
        "ruleIndex": rule_index,
        "level": _LEVELS[found.severity],
        "message": _text(standalone_message(found)),
        "locations": [_location(found.location)],
        "relatedLocations": [
            {"id": number, "message": _text(step.message), **_location(step.location)}
            for number, step in enumerate(found.related, 1)
        ],
        "partialFingerprints": {"torchlint/v1": fingerprint},
        "properties": properties,
    }
    if found.confirmation:
        properties["confirmation"] = asdict(found.confirmation)
    if found.fix and found.location.cell is None:
        result["fixes"] = [_fix(found.location, found.fix)]
    return result


def _location(at: Location) -> dict[str, Any]:
    if at.cell is None:
        return {"physicalLocation": {"artifactLocation": _artifact(at), "region": _region(at)}}
    return {
        "physicalLocation": {"artifactLocation": _artifact(at), "region": {"startLine": 1}},
        "logicalLocations": [{"name": f"cell {at.cell}:{at.line}:{at.column}"}],
    }


def _artifact(at: Location) -> dict[str, str]:
    path = repository_path(at.path, "GITHUB_WORKSPACE")
    return {"uri": Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))}


def _region(at: Location) -> dict[str, int]:
    return {
        "startLine": at.line,
        "startColumn": at.column,
        "endLine": at.end_line,
        "endColumn": at.end_column,
    }


def _fix(at: Location, fix: Repair) -> dict[str, Any]:
    replacements = [
        {"deletedRegion": _region(change.location), "insertedContent": {"text": change.text}}
        for change in fix.changes
    ]
    return {
        "description": _text(fix.title),
        "artifactChanges": [{"artifactLocation": _artifact(at), "replacements": replacements}],
        "properties": {"safe": fix.safe},
    }
