"""What the server says about a snapshot: findings and code actions."""

from collections.abc import Iterator
from contextlib import suppress

from lsprotocol import types

from torchlint.engine.catalog import diagnose
from torchlint.engine.diagnostic import ANALYSIS_FAILED, NOT_CHECKED, Diagnostic, Location
from torchlint.engine.importers import settle_imports
from torchlint.engine.lint import lint
from torchlint.engine.noqa import Suppressions
from torchlint.engine.outcome import Action, Job, Outcome
from torchlint.engine.perform import perform
from torchlint.engine.selection import validate
from torchlint.engine.settings import Settings, UsageError
from torchlint.engine.workspace import Workspace
from torchlint.lsp.snapshot import Snapshot
from torchlint.syntax.reading import from_bytes
from torchlint.syntax.source import SourceError

# An editor asks for the second once for a notebook, where it would ask for the first in each cell.
FIX_ALL_KINDS = ("source.fixAll.torchlint", "notebook.source.fixAll.torchlint")
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "advice": types.DiagnosticSeverity.Information,
}


def settings_of(snapshot: Snapshot, workspace: Workspace | None = None) -> Settings | None:
    """None for an excluded file. The configuration is read afresh, as it may have been edited."""
    workspace = workspace or Workspace(finds_cache=True)
    settings = workspace.settings_for(snapshot.path)
    validate(settings)
    return None if workspace.excludes(snapshot.path) else settings


def checked(snapshot: Snapshot, *, alone: bool = False) -> Outcome:
    """If `alone`, the scripts that reach the file are left out, which is many times quicker."""
    workspace, path = Workspace(finds_cache=True, follows_scripts=not alone), snapshot.path
    try:
        settings = settings_of(snapshot, workspace)
        outcome = lint(snapshot.source, settings) if settings else Outcome(path)
        settle_imports([outcome], workspace)
    except UsageError as error:
        refusal = diagnose(ANALYSIS_FAILED, f"not checked: {error}", Location(str(path)))
        return Outcome(path, [refusal])
    return outcome


def published(snapshot: Snapshot, found: list[Diagnostic]) -> dict[str, list[types.Diagnostic]]:
    """The diagnostics of each part. An empty list clears what the editor showed before."""
    by_uri: dict[str, list[types.Diagnostic]] = {part.uri: [] for part in snapshot.parts.values()}
    for each in found:
        by_uri[snapshot.location(each.location).uri].append(_diagnostic(snapshot, each))
    return by_uri


def _diagnostic(snapshot: Snapshot, found: Diagnostic) -> types.Diagnostic:
    lines = [found.message, *(f"assuming: {each.text}" for each in found.assumptions)]
    if found.code != ANALYSIS_FAILED:
        lines.append(f"help: {found.remedy}")
    return types.Diagnostic(
        snapshot.location(found.location).range,
        "\n".join(lines),
        severity=_SEVERITIES[found.severity],
        code=found.code,
        source="torchlint",
        related_information=[
            types.DiagnosticRelatedInformation(snapshot.location(step.location), step.message)
            for step in found.related
        ],
    )


def quick_fixes(
    snapshot: Snapshot, found: list[Diagnostic], uri: str, within: types.Range
) -> Iterator[types.CodeAction]:
    for each in found:
        at = snapshot.location(each.location)
        touched = at.uri == uri and at.range.start <= within.end and within.start <= at.range.end
        if not touched or each.code in NOT_CHECKED:
            continue
        offers = []
        if fix := each.fix:
            offers.append(
                (fix.title + ("" if fix.safe else " (unsafe)"), fix.replacements, fix.safe)
            )
        place = each.code, each.location.offset_in(snapshot.source)
        noqa = list(Suppressions(snapshot.source).additions([place]))
        for title, replacements, preferred in (*offers, ("ignore on this line", noqa, False)):
            with suppress(SourceError):
                yield types.CodeAction(
                    f"{each.code}: {title}",
                    types.CodeActionKind.QuickFix,
                    diagnostics=[_diagnostic(snapshot, each)],
                    is_preferred=preferred,
                    edit=snapshot.edit(replacements),
                )


def fix_all(snapshot: Snapshot, kind: str) -> list[types.CodeAction]:
    """What `--fix` would do."""
    with suppress(UsageError, SourceError):
        if settings := settings_of(snapshot):
            job = Job(snapshot.path, settings, Action.FIX, write=False, data=snapshot.data)
            if rewrite := perform(job).rewrite:
                edit = snapshot.edit_into(from_bytes(snapshot.path, rewrite[1]))
                return [types.CodeAction("torchlint: make every safe fix", kind, edit=edit)]
    return []
