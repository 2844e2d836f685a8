"""Remember each file's findings until it, a file it imports, the settings or torchlint changes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from torchlint.engine.diagnostic import (
    ANALYSIS_FAILED,
)
from torchlint.engine.outcome import Job, Notice, Outcome
from torchlint.engine.stored import Digests, diagnostics_from, plain, seen_from
from torchlint.engine.workspace import Workspace
from torchlint.project.shelf import NAME, Shelf


def default_folder(workspace: Workspace) -> Path:
    return workspace.config_for(Path.cwd()).root / NAME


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
        found = diagnostics_from(stored["diagnostics"])
        outcome = Outcome(job.path, found, stored["known"], stored["consulted"], digest)
        outcome.notices = [Notice(**each) for each in stored["notices"]]
        outcome.seen, outcome.sites = seen_from(stored["seen"]), stored["sites"]
        return outcome

    def store(self, job: Job, outcome: Outcome) -> None:
        failed = any(each.code == ANALYSIS_FAILED for each in outcome.diagnostics)
        if failed or outcome.rewrite or not outcome.digest:
            return
        body = json.dumps(
            {
                "diagnostics": plain(outcome.diagnostics),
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
