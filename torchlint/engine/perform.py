"""Carry out one job: read the file, lint it, and make the changes that were asked for."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from torchlint.engine.catalog import diagnose
from torchlint.engine.diagnostic import (
    ANALYSIS_FAILED,
    NOT_CHECKED,
    UNUSED_NOQA,
    Diagnostic,
    Location,
)
from torchlint.engine.lint import lint, unreadable
from torchlint.engine.noqa import Suppressions
from torchlint.engine.outcome import Action, Job, Outcome
from torchlint.engine.runtime import with_room
from torchlint.engine.saving import save
from torchlint.engine.settings import Settings
from torchlint.fixes.apply import compatible
from torchlint.syntax.encoding import Replacement
from torchlint.syntax.parsing import parse
from torchlint.syntax.reading import from_bytes, read_bytes, rewritten
from torchlint.syntax.source import Source, SourceError

# Each pass makes every fix that overlaps no other, so only nested fixes need another.
_MOST_PASSES = 25


@dataclass
class _Version:
    """A file's content at one point of the fix loop, with its findings."""

    data: bytes
    source: Source
    outcome: Outcome


def perform(job: Job) -> Outcome:
    data = job.data
    try:
        data = read_bytes(job.path) if data is None else data
        original = _linted(data, from_bytes(job.path, data), job.settings)
    except SourceError as error:
        refusal = unreadable(job.path, error, job.settings)
        refusal.digest = "" if data is None else hashlib.sha256(data).hexdigest()
        return refusal
    if job.action is Action.CHECK:
        return original.outcome
    final = _settled(original, job)
    if final.data == data:
        return final.outcome
    if not job.write:
        final.outcome.rewrite = data, final.data
        return final.outcome
    try:
        save(job.path, final.data, expected=data)
    except OSError as error:
        original.outcome.errors.append(str(error.strerror).lower())
        return original.outcome
    return final.outcome


def _linted(data: bytes, source: Source, settings: Settings) -> _Version:
    outcome = lint(source, settings)
    outcome.digest = hashlib.sha256(data).hexdigest()
    return _Version(data, source, outcome)


def _settled(original: _Version, job: Job) -> _Version:
    """Change what can be changed and lint again, until nothing is left to do."""
    current = original
    changed: list[str] = []
    refused: dict[str, str] = {}  # why the changes for a code are not made
    for _ in range(_MOST_PASSES):
        wanted = [each for each in current.outcome.diagnostics if each.code not in refused]
        codes, replacements = _plan(current.source, wanted, job.action)
        if not codes:
            break
        try:
            data = rewritten(current.source, current.data, replacements)
            following = _linted(data, from_bytes(job.path, data), job.settings)
            if _unchecked(following.outcome.diagnostics) > _unchecked(wanted):
                raise SourceError("the result could not be checked")
        except SourceError as error:
            culprits = [code for code in codes if _breaks(current, code, wanted, job)]
            refused |= dict.fromkeys(culprits or codes, str(error))
        else:
            current, changed = following, changed + codes
    else:
        current, changed = original, []
        refused = dict.fromkeys(codes, f"it still changes the file after {_MOST_PASSES} passes")
    current.outcome.changed = changed
    for code, reason in refused.items():
        message = f"the fix for {code} was not made: {reason}"
        current.outcome.diagnostics.append(
            diagnose(ANALYSIS_FAILED, message, Location(str(job.path)))
        )
    return current


def _plan(
    source: Source, diagnostics: list[Diagnostic], action: Action
) -> tuple[list[str], list[Replacement]]:
    """The code of each finding that one pass deals with, and the replacements that do so."""
    if action is Action.ADD_NOQA:
        found = [each for each in diagnostics if each.code not in (*NOT_CHECKED, UNUSED_NOQA)]
        places = [(each.code, each.location.offset_in(source)) for each in found]
        return [each.code for each in found], list(Suppressions(source).additions(places))
    fixes = [
        (each.code, each.fix)
        for each in diagnostics
        if each.fix and (each.fix.safe or action is Action.FIX_UNSAFE)
    ]
    fixes.sort(key=lambda pair: not pair[1].safe)
    chosen, replacements = compatible(fix.replacements for _, fix in fixes)
    return [fixes[index][0] for index in chosen], replacements


def _unchecked(diagnostics: Iterable[Diagnostic]) -> int:
    return sum(each.code in NOT_CHECKED and not each.broken_import for each in diagnostics)


def _breaks(version: _Version, code: str, diagnostics: list[Diagnostic], job: Job) -> bool:
    """Whether the changes for one code, made alone, leave a file that does not parse."""
    own = [each for each in diagnostics if each.code == code]
    try:
        data = rewritten(version.source, version.data, _plan(version.source, own, job.action)[1])
        source = from_bytes(job.path, data)
        with_room(lambda: parse(source))
    except SourceError:
        return True
    return len(source.broken_cells) > len(version.source.broken_cells)
