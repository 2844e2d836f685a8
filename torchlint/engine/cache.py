"""Remember each file's findings until it, a file it imports, the settings or torchlint changes.

The cache is disposable: an entry that is damaged or cannot be written only costs time.
"""

import hashlib
import importlib.util
import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import torchlint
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
from torchlint.syntax.reading import read_bytes
from torchlint.syntax.source import SourceError

_FORMAT = "v1"
_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
}


def default_folder(workspace: Workspace) -> Path:
    return workspace.config_for(Path.cwd()).root / ".torchlint_cache"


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

    def _entry(self, job: Job) -> Path:
        # Named by the selection too, so that a run with other rules does not evict it.
        return self.folder / _FORMAT / _hash(f"{job.path}{job.settings.selections}")[:32]

    def load(self, job: Job) -> Outcome | None:
        digest = self._digests.of(str(job.path))
        try:
            seal, _, body = read_bytes(self._entry(job)).decode().partition("\n")
        except (SourceError, UnicodeError):
            return None
        if digest is None or seal != _seal(job, digest, body):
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
        entry = self._entry(job)
        temporary = entry.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            if not entry.parent.is_dir():
                self._create()
            temporary.write_bytes(f"{_seal(job, outcome.digest, body)}\n{body}".encode())
            os.replace(temporary, entry)
            return
        with suppress(OSError):
            temporary.unlink()

    def _create(self) -> None:
        is_ours = not self.folder.exists()  # never hide a folder of the user's from git
        (self.folder / _FORMAT).mkdir(parents=True, exist_ok=True)
        for name, text in _MARKERS.items() if is_ours else ():
            (self.folder / name).write_text(text)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def _seal(job: Job, digest: str, body: str) -> str:
    """Both the key of an entry and its checksum."""
    return _hash(f"{_program()}\n{job.path}\n{job.settings}\n{digest}\n{body}")


@cache
def _program() -> str:
    """Changes with any file of torchlint, since one version number covers many git commits."""
    libcst = importlib.util.find_spec("libcst")
    # The folder of installed packages changes when torch is first installed there.
    files = [libcst.origin, str(Path(libcst.origin).parents[1])] if libcst and libcst.origin else []
    for folder, subfolders, names in os.walk(torchlint.__path__[0]):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        files += [os.path.join(folder, name) for name in names]
    stamps = [sys.version, torchlint.__version__]
    for file in sorted(files):
        with suppress(OSError):
            status = os.stat(file)
            stamps.append(f"{file} {status.st_mtime_ns} {status.st_size}")
    return _hash("\n".join(stamps))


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
