"""Report once what a file's own check and those of its importers all find."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from torchlint.engine.diagnostic import NOT_CHECKED, Diagnostic
from torchlint.engine.outcome import Job, Notice, Outcome
from torchlint.engine.workspace import Workspace


def settle_imports(
    outcomes: Sequence[Outcome],
    workspace: Workspace,
    also_checked: Callable[[Path], bool] = lambda _: False,
) -> None:
    """Drop the findings about imported files that are in this run themselves.

    Where the user has excluded the file, or turned off its own finding, a notice is left.
    """
    checked = {os.path.realpath(each.path) for each in outcomes}

    @cache
    def is_accepted(path: Path) -> bool:
        from torchlint.engine.perform import perform  # a cached run rarely needs the model

        if workspace.excludes(path):
            return True
        own = perform(Job(path, workspace.settings_for(path))).diagnostics
        return not any(each.code in NOT_CHECKED for each in own)

    sites = {str(each.path): each.sites for each in outcomes}

    relayed: set[tuple[str, str]] = set()

    def is_repeated(found: Diagnostic) -> bool:
        key = found.home, found.site
        is_known = key in relayed
        relayed.add(key)
        return is_known

    def is_reported_there(found: Diagnostic) -> bool:
        from torchlint.engine.selection import enabled_codes  # it loads the rules

        at = found.related[-1].location
        if at.path in sites and found.site in sites[at.path]:
            return True
        settings = workspace.settings_for(path := Path(at.path))
        if at.path not in sites and also_checked(path) and not workspace.excludes(path):
            from torchlint.engine.perform import perform

            sites[at.path] = perform(Job(path, settings)).sites
            return is_reported_there(found)
        is_known = replace(found, location=at).fingerprint in settings.baseline
        has_own_rules = (
            settings.selections != workspace.settings_for(Path(found.location.path)).selections
        )
        return is_known or (has_own_rules and found.code not in enabled_codes(settings.selections))

    for outcome in outcomes:
        for found in list(outcome.diagnostics):
            if found.is_relayed and (is_repeated(found) or is_reported_there(found)):
                outcome.diagnostics.remove(found)
            if not (path := found.broken_import):
                continue
            if os.path.realpath(path) in checked:
                outcome.diagnostics.remove(found)
            elif is_accepted(path):
                outcome.diagnostics.remove(found)
                message = f"it is imported, and not checked: {found.related[0].message}"
                outcome.notices.append(Notice(str(path), message, is_skip=True))
