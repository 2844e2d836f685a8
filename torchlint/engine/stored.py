"""Findings as the cache holds them, and whether the files behind them are as they were."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torchlint.engine.diagnostic import Assumed, Change, Diagnostic, Location, Related, Repair
from torchlint.engine.outcome import Seen, Unknown
from torchlint.project.consulted import digest_of


@dataclass
class Digests:
    """The SHA-256 of files as they are now, each read once. None where there is nothing."""

    _known: dict[str, str | None] = field(default_factory=dict)

    def of(self, path: str) -> str | None:
        if path not in self._known:
            self._known[path] = digest_of(Path(path))
        return self._known[path]

    def hold(self, consulted: dict[str, str | None]) -> bool:
        return all(self.of(path) == digest for path, digest in consulted.items())


def plain(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    """For JSON, with each rule's page only once."""
    return {
        "each": [asdict(each) | {"doc": None} for each in diagnostics],
        "docs": {each.code: each.doc for each in diagnostics},
    }


def diagnostics_from(stored: dict[str, Any]) -> list[Diagnostic]:
    return [_diagnostic(each, stored["docs"]) for each in stored["each"]]


def seen_from(stored: dict[str, Any]) -> Seen:
    unknowns = [Unknown(**_located(each)) for each in stored["unknowns"]]
    return Seen(stored["layer_calls"], stored["budgets"], unknowns)


def _diagnostic(stored: dict[str, Any], docs: dict[str, str]) -> Diagnostic:
    related = tuple(Related(**_located(each)) for each in stored["related"])
    if fix := stored["fix"]:
        changes = tuple(Change(**_located(each)) for each in fix["changes"])
        fix = Repair(fix["title"], fix["safe"], changes)
    assumed = tuple(Assumed(**each) for each in stored["assumptions"])
    rebuilt = {"related": related, "fix": fix, "doc": docs[stored["code"]], "assumptions": assumed}
    return Diagnostic(**_located(stored | rebuilt))


def _located(stored: dict[str, Any]) -> dict[str, Any]:
    place = stored["location"]
    return stored | {"location": Location(**place | {"excerpt": tuple(place["excerpt"])})}
