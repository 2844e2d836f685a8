"""A fix is not safe if it writes what the oldest torch that the project allows does not have."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchlint.engine import analysis
from torchlint.engine.catalog import catalog
from torchlint.engine.diagnostic import Repair
from torchlint.engine.placement import findings_in
from torchlint.facts.trace import Trace
from torchlint.fixes.apply import compatible
from torchlint.libraries.pytorch.target import Version
from torchlint.libraries.pytorch.versions.keywords import is_too_new
from torchlint.libraries.pytorch.versions.table import label
from torchlint.project.loader import Project
from torchlint.syntax import ir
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
    written = _spans_after(replacements)
    trace = Trace(module, version, files={module.source: module})
    if any(_overlaps(call, span) for call in _calls_on_values(module) for span in written):
        trace = analysis.trace_of(module, project, version)
    findings = findings_in(trace, [catalog()[code] for code in _REFUSALS])
    refused = [finding.node for _, finding in findings if not finding.inner]
    for _, dotted, call in names_in(module).references:
        arguments = call.arguments if call else ()
        refused += [a for a in arguments if a.keyword and is_too_new(dotted, a.keyword, version)]
    for (start, end, _), span in zip(replacements, written, strict=True):
        if any(_overlaps(each, span) for each in refused):
            yield start, end


def _spans_after(replacements: list[Replacement]) -> list[tuple[int, int]]:
    """Where each new text stands in the changed source."""
    spans, growth = [], 0
    for start, end, new in replacements:
        spans.append((start + growth, start + growth + len(new)))
        growth += len(new) - (end - start)
    return spans


def _overlaps(node: ir.Node, span: tuple[int, int]) -> bool:
    return node.start < span[1] and span[0] < node.end


def _calls_on_values(module: ir.Module) -> Iterator[ir.Call]:
    """Only a run shows whose method is called, or what a `**` holds."""
    names = names_in(module)
    for callee, call in names.calls.items():
        is_method = isinstance(callee, ir.Attribute) and not names.called(call)
        if is_method or any(each.star == "**" for each in call.arguments):
            yield call


def _changed(source: Source, replacements: list[Replacement]) -> Source:
    def moved(offset: int) -> int:
        return offset + sum(len(new) - (b - a) for a, b, new in replacements if a < offset)

    text = replaced(source.text, replacements)
    gap = len(source.text) - source.cells[-1].end if source.cells else 0
    cells = (
        Cell(each.number, moved(each.start), moved(each.end + gap) - gap) for each in source.cells
    )
    return Source(source.path, text, text, tuple(cells))
