"""A fix is not safe if it writes what the oldest torch that the project allows does not have."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchlint.engine import analysis
from torchlint.engine.catalog import catalog
from torchlint.engine.diagnostic import Repair
from torchlint.engine.placement import findings_in
from torchlint.fixes.apply import compatible
from torchlint.libraries.pytorch.target import Version
from torchlint.libraries.pytorch.versions.keywords import is_too_new
from torchlint.libraries.pytorch.versions.table import label
from torchlint.project.loader import Project
from torchlint.syntax.encoding import Replacement, replaced
from torchlint.syntax.names import names_in
from torchlint.syntax.parsing import parse
from torchlint.syntax.source import Cell, Source, SourceError

# A name that is too new, an unknown keyword, and a wrong count of arguments.
_REFUSALS = ("TL134", "TL136", "TL137")


def unportable(
    fixes: list[Repair | None], source: Source, project: Project, floor: tuple[Version, Path]
) -> dict[Repair | None, Repair]:
    """The unsafe form of each safe fix that the floor refuses.

    The fixed code is checked against the floor, so that no rule needs to know about it.
    """
    version, file = floor
    pending = list(dict.fromkeys(fix for fix in fixes if fix and fix.safe))
    caveat = f", which needs a newer torch than the {label(version)} that {file.name} allows"
    unsafe: dict[Repair | None, Repair] = {}
    while pending:
        chosen, replacements = compatible(fix.replacements for fix in pending)
        refused = set(_refused(source, replacements, project, version))
        for fix in map(pending.pop, reversed(chosen)):
            if any((change.start, change.end) in refused for change in fix.changes):
                unsafe[fix] = replace(fix, title=fix.title + caveat, safe=False)
    return unsafe


def _refused(
    source: Source, replacements: list[Replacement], project: Project, version: Version
) -> Iterator[tuple[int, int]]:
    """The span of each replacement whose new text is part of something that `version` refuses."""
    try:
        module = parse(_changed(source, replacements))
    except SourceError:
        return  # making the fix will fail, and say so
    trace = analysis.trace_of(module, project, version)
    findings = findings_in(trace, project, [catalog()[code] for code in _REFUSALS])
    refused = [finding.node for _, finding in findings]
    for _, dotted, call in names_in(module).references:
        arguments = call.arguments if call else ()
        refused += [a for a in arguments if a.keyword and is_too_new(dotted, a.keyword, version)]
    growth = 0
    for start, end, new in replacements:
        first, last = start + growth, start + growth + len(new)
        if any(each.start < last and first < each.end for each in refused):
            yield start, end
        growth += len(new) - (end - start)


def _changed(source: Source, replacements: list[Replacement]) -> Source:
    def moved(offset: int) -> int:
        return offset + sum(len(new) - (b - a) for a, b, new in replacements if a < offset)

    text = replaced(source.text, replacements)
    gap = len(source.text) - source.cells[-1].end if source.cells else 0
    cells = (
        Cell(each.number, moved(each.start), moved(each.end + gap) - gap) for each in source.cells
    )
    return Source(source.path, text, text, tuple(cells))
