"""Name a broken file once, though its own check and those of its importers all find it."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from torchlint.engine.diagnostic import NOT_CHECKED
from torchlint.engine.outcome import Job, Notice, Outcome
from torchlint.engine.workspace import Workspace


def settle_imports(outcomes: Sequence[Outcome], workspace: Workspace) -> None:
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

    for outcome in outcomes:
        for found in list(outcome.diagnostics):
            if not (path := found.broken_import):
                continue
            if os.path.realpath(path) in checked:
                outcome.diagnostics.remove(found)
            elif is_accepted(path):
                outcome.diagnostics.remove(found)
                message = f"it is imported, and not checked: {found.related[0].message}"
                outcome.notices.append(Notice(str(path), message, is_skip=True))
