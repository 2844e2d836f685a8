"""Lint one source: the model, the rules, `noqa` and the baseline."""

import os
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchlint.engine import analysis
from torchlint.engine.catalog import catalog, diagnose
from torchlint.engine.diagnostic import (
    ANALYSIS_FAILED,
    UNREADABLE,
    UNUSED_NOQA,
    Assumed,
    Change,
    Diagnostic,
    Location,
    Related,
    Repair,
)
from torchlint.engine.noqa import Suppressions
from torchlint.engine.outcome import Notice, Outcome
from torchlint.engine.portability import unportable
from torchlint.engine.runtime import with_room
from torchlint.engine.selection import enabled_codes
from torchlint.engine.settings import Settings
from torchlint.engine.target import Target, target_for
from torchlint.engine.unchecked import imports_not_checked, not_checked
from torchlint.facts.trace import Trace
from torchlint.project.consulted import digest_of
from torchlint.project.loader import Project, parsed
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Rule
from torchlint.syntax import ir
from torchlint.syntax.encoding import Replacement
from torchlint.syntax.notebook import OtherLanguage
from torchlint.syntax.source import Source, SourceError


def lint(source: Source, settings: Settings) -> Outcome:
    """Never raises for what a file holds: a file that cannot be checked is a finding."""
    return with_room(lambda: _lint(source, settings))


def describe(source: Source, settings: Settings, offset: int) -> tuple[ir.Node, str] | None:
    """The expression at an offset, and what the model knows of its value."""
    return with_room(lambda: analysis.describe_at(parsed(source), Project(settings.roots), offset))


def unreadable(path: Path, error: SourceError, settings: Settings) -> Outcome:
    """The outcome for a file that gave no source."""
    if isinstance(error, OtherLanguage):
        return Outcome(path, notices=[Notice(str(path), f"skipped: {error}", is_skip=True)])
    found = diagnose(UNREADABLE, f"not checked: {error}", Location(str(path)))
    return _outcome(
        path, [found] if UNREADABLE in enabled_codes(settings.selections) else [], settings
    )


def _lint(source: Source, settings: Settings) -> Outcome:
    enabled = enabled_codes(settings.selections)
    project = Project(settings.roots)
    found: list[tuple[Diagnostic, int]] = []
    failures: list[Diagnostic] = []
    target = Target(None)
    try:
        target = target_for(source.path, settings, project.consulted)
        trace = analysis.trace_of(parsed(source), project, target.version)
        source = trace.module.source
        rules = [rule for code, rule in catalog().items() if code in enabled]
        found, failures = _run_rules(trace, project, rules)
        problems = [not_checked(source, error) for error in (*source.broken_cells, *source.skipped)]
        problems += imports_not_checked(trace.module, project)
        if target.floor:
            unsafe = unportable([each.fix for each, _ in found], source, project, target.floor)
            found = [(replace(each, fix=unsafe.get(each.fix, each.fix)), at) for each, at in found]
    except SourceError as error:
        problems = [not_checked(source, error)]
    except Exception as error:
        problems, failures = [], [_failure(source, "the analysis", error)]
    found = [(each, offset) for each, offset in found + problems if each.code in enabled]
    if settings.respect_noqa:
        noqa = Suppressions(source)
        found = [(_respecting(noqa, d), at) for d, at in found if not noqa.hides(d.code, at)]
        if UNUSED_NOQA in enabled and not (problems or failures):
            found += _unused_noqa(noqa, enabled)
    outcome = _outcome(source.path, [each for each, _ in found] + failures, settings)
    outcome.consulted, outcome.notices = _consulted(project), list(target.notices)
    return outcome


def _consulted(project: Project) -> dict[str, str | None]:
    consulted = {str(path): digest for path, digest in project.consulted.items()}
    for path, digest in project.consulted.items():
        # Without an `__init__.py`, it is the folder that decides whether there is a package.
        if digest is None and path.name == "__init__.py":
            consulted[str(path.parent)] = digest_of(path.parent)
    return consulted


def _outcome(path: Path, found: list[Diagnostic], settings: Settings) -> Outcome:
    outcome, known = Outcome(path), Counter(settings.baseline)
    for each in sorted(found, key=lambda each: each.order):
        if known and known[each.fingerprint] and each.code != ANALYSIS_FAILED:
            known[each.fingerprint] -= 1
            outcome.known += 1
        else:
            outcome.diagnostics.append(each)
    return outcome


def _run_rules(
    trace: Trace, project: Project, rules: list[Rule]
) -> tuple[list[tuple[Diagnostic, int]], list[Diagnostic]]:
    """Each finding with its offset, and a failure for each rule that raised."""
    source, failures = trace.module.source, []

    def note(rule: Rule, error: Exception) -> None:
        failures.append(_failure(source, f"rule {rule.code}", error))

    findings = analysis.findings_in(trace, project, rules, note)
    return [(_diagnostic(rule, each), each.node.start) for rule, each in findings], failures


def _diagnostic(rule: Rule, finding: Finding) -> Diagnostic:
    node, fix = finding.node, finding.fix
    related = tuple(
        Related(Location.of(step.node.source, step.node.start, step.node.end), step.message)
        for step in finding.steps
    )
    repair = None
    if fix and fix.edits and all(edit.source is node.source for edit in fix.edits):
        changes = (_change(node.source, (edit.start, edit.end, edit.text)) for edit in fix.edits)
        repair = Repair(fix.title, fix.safe, tuple(changes))
    plain = diagnose(rule.code, finding.message, Location.of(node.source, node.start, node.end))
    return replace(
        plain,
        related=related,
        fix=repair,
        remedy=finding.remedy or plain.remedy,
        assumptions=tuple(Assumed(name, text) for name, text in finding.assumptions),
    )


def _change(source: Source, replacement: Replacement) -> Change:
    start, end, text = replacement
    return Change(Location.of(source, start, end), start, end, text)


def _failure(source: Source, what: str, error: Exception) -> Diagnostic:
    if os.environ.get("TORCHLINT_TRACEBACK"):
        traceback.print_exception(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__}: {error} ({Path(frame.filename).name}:{frame.lineno})"
    return diagnose(ANALYSIS_FAILED, f"{what} failed: {cause}", Location(str(source.path)))


def _respecting(noqa: Suppressions, found: Diagnostic) -> Diagnostic:
    """Withhold a fix that would edit another line, on which its rule is turned off."""
    if found.fix and any(noqa.names(found.code, change.start) for change in found.fix.changes):
        return replace(found, fix=None)
    return found


def _unused_noqa(noqa: Suppressions, enabled: frozenset[str]) -> Iterator[tuple[Diagnostic, int]]:
    # A code that is turned off had no chance to be used.
    off = catalog().keys() - enabled
    for directive, codes in noqa.unused():
        start, end = directive.match.span()
        stale = [
            each
            for each in codes
            if each != UNUSED_NOQA and not any(code.startswith(each) for code in off)
        ]
        if stale and not noqa.hides(UNUSED_NOQA, start):
            message = f"`noqa` names {', '.join(stale)}, which is not reported here"
            change = _change(noqa.source, noqa.removal(directive, stale))
            found = diagnose(UNUSED_NOQA, message, Location.of(noqa.source, start, end))
            yield replace(found, fix=Repair("remove the unused `noqa`", True, (change,))), start
