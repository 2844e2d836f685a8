"""Remember each file's findings until it, a file it imports, the settings or torchlint changes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torchlint.engine.diagnostic import (
    ANALYSIS_FAILED,
    Assumed,
    Change,
    Diagnostic,
    Location,
    Related,
    Repair,
)
from torchlint.engine.outcome import Job, Notice, Outcome, Seen, Unknown
from torchlint.engine.workspace import Workspace
from torchlint.project.consulted import digest_of
from torchlint.project.shelf import NAME, Shelf


def default_folder(workspace: Workspace) -> Path:
    return workspace.config_for(Path.cwd()).root / NAME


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


@dataclass
class Cache:
    folder: Path
    _digests: Digests = field(default_factory=Digests, init=False)

    @property
    def _shelf(self) -> Shelf:
        return Shelf(self.folder, "v1")

    def load(self, job: Job) -> Outcome | None:
        digest = self._digests.of(str(job.path))
        body = self._shelf.get(_name_of(job), f"{job.settings}{digest}") if digest else None
        if digest is None or body is None:
            return None
        stored = json.loads(body)
        if not self._digests.hold(stored["consulted"]):
            return None
        diagnostics = [_diagnostic(each, stored["docs"]) for each in stored["diagnostics"]]
        outcome = Outcome(job.path, diagnostics, stored["known"], stored["consulted"], digest)
        outcome.notices = [Notice(**each) for each in stored["notices"]]
        unknowns = [Unknown(**_located(each)) for each in stored["seen"]["unknowns"]]
        outcome.seen, outcome.sites = (
            Seen(**stored["seen"] | {"unknowns": unknowns}),
            stored["sites"],
        )
        return outcome

    def store(self, job: Job, outcome: Outcome) -> None:
        failed = any(each.code == ANALYSIS_FAILED for each in outcome.diagnostics)
        if failed or outcome.rewrite or not outcome.digest:
            return
        body = json.dumps(
            {
                "diagnostics": [asdict(each) | {"doc": None} for each in outcome.diagnostics],
                "docs": {each.code: each.doc for each in outcome.diagnostics},
                "known": outcome.known,
                "notices": [asdict(each) for each in outcome.notices],
                "consulted": outcome.consulted,
                "seen": asdict(outcome.seen),
                "sites": outcome.sites,
            }
        )
        self._shelf.put(_name_of(job), f"{job.settings}{outcome.digest}", body.encode())


def _name_of(job: Job) -> str:
    """With the selection, so that a run with other rules does not evict an entry."""
    return f"{job.path}{job.settings.selections}"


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
