"""Analyse one run of one file. It serves that file, and each that the run reaches."""

import os
import shlex
import traceback
import zlib
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from torchlint.engine import analysis
from torchlint.engine.catalog import catalog, diagnose
from torchlint.engine.diagnostic import (
    ANALYSIS_FAILED,
    Assumed,
    Change,
    Diagnostic,
    Location,
    Related,
    Repair,
)
from torchlint.engine.noqa import Suppressions
from torchlint.engine.outcome import Notice, Seen, Unknown
from torchlint.engine.placement import findings_in
from torchlint.engine.portability import unportable
from torchlint.engine.settings import Launch, Settings
from torchlint.engine.target import release_of, target_for
from torchlint.engine.unchecked import imports_not_checked, not_checked
from torchlint.facts.coverage import gaps_in, layer_calls
from torchlint.facts.trace import Trace
from torchlint.libraries.tables import library
from torchlint.project.consulted import Stamp, digest_of, stamp_of
from torchlint.project.imports import uses_only
from torchlint.project.loader import Project
from torchlint.project.locating import Added
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Rule
from torchlint.syntax import ir
from torchlint.syntax.encoding import Replacement
from torchlint.syntax.source import Source

_PACKAGE_FILE = f"{os.sep}__init__.py"


class Placed(NamedTuple):
    diagnostic: Diagnostic
    offset: int


@dataclass
class Examination:
    found: list[Placed] = field(default_factory=list)  # in the file itself
    problems: list[Placed] = field(default_factory=list)  # its code that was not checked
    failures: list[Diagnostic] = field(default_factory=list)
    elsewhere: list[Placed] = field(default_factory=list)  # in the files that it reaches
    seen: Seen = field(default_factory=Seen)
    notices: list[Notice] = field(default_factory=list)
    consulted: dict[str, str | None] = field(default_factory=dict)
    stamps: dict[str, Stamp] = field(default_factory=dict)  # of the files that were read


def traced(
    module: ir.Module, launch: Launch, project: Project, version: tuple[int, int] | None
) -> Trace:
    if uses_only(library().foreign_packages, library().own_package, module, project):
        return Trace(module, version, files={module.source: module})
    trace = analysis.trace_of(module, project, version)
    trace.release_of = partial(_release_in_use, module.source.path, project)
    others = replace(project, arguments=(), added=Added(), broken={}, unread_settings={})
    trace.trace_writers = lambda: [
        trace.adopt(analysis.trace_of(each, others, version))
        for each in filter(None, map(others.load, launch.writers))
    ]
    return trace


def _release_in_use(file: Path, project: Project, package: str) -> tuple[int, int]:
    """A copy that the project keeps in a folder of its own may be of any age."""
    found = project.locate(package, file)
    is_copy = found and (found.stem == "__init__" or project.locate_below(found / "src", package))
    return (0, 0) if is_copy else release_of(package, file, project.consulted)


def examined(
    module: ir.Module, launch: Launch, settings: Settings, codes: frozenset[str], project: Project
) -> Examination:
    source, made = module.source, Examination()

    def note(rule: Rule, error: Exception) -> None:
        made.failures.append(failure_of(source, f"rule {rule.code}", error))

    target = target_for(source.path, settings, project.consulted)
    trace = traced(module, launch, project, target.version)
    rules = [rule for code, rule in catalog().items() if code in codes]
    for rule, finding in findings_in(trace, rules, note):
        own = Placed(_diagnostic(rule, finding), finding.node.start)
        inner = finding.inner
        if inner and settings.respect_noqa and _is_suppressed(rule, inner.node):
            made.elsewhere.append(Placed(_diagnostic(rule, inner), inner.node.start))
            continue
        made.found.append(own)
        is_excused = settings.respect_noqa and any(_is_suppressed(rule, c) for c in finding.calls)
        if inner and not is_excused and own.diagnostic.fingerprint not in launch.baseline:
            made.elsewhere.append(Placed(_diagnostic(rule, inner), inner.node.start))
    if target.floor:
        unsafe = unportable([each.fix for each, _ in made.found], source, project, target.floor)
        made.found = [Placed(replace(d, fix=unsafe.get(d.fix, d.fix)), at) for d, at in made.found]
    unchecked = [not_checked(source, error) for error in (*source.broken_cells, *source.skipped)]
    made.problems = [Placed(*each) for each in (*unchecked, *imports_not_checked(module, project))]
    made.notices = [*target.notices] + [
        Notice(str(path), f"its settings are taken for unknown: {cause}")
        for path, cause in project.unread_settings.items()
    ]
    line = shlex.join((source.path.name, *launch.arguments))
    made.notices += (
        Notice(str(source.path), f"the run `{line}` is not followed in full: {cause}")
        for cause in dict.fromkeys(project.unfollowed)
    )
    made.seen, made.consulted = _seen(trace, settings), _consulted(project)
    others = (path for path, digest in project.consulted.items() if digest and path.suffix != ".py")
    made.stamps = {str(path): stamp_of(path) for path in (*project.loaded, *others)}
    trace.release()
    return made


def _is_suppressed(rule: Rule, node: ir.Node) -> bool:
    return Suppressions(node.source).hides(rule.code, node.start)


def _place(node: ir.Node) -> str:
    return f"{zlib.crc32(os.fsencode(node.source.path)):x}:{node.start}:{node.end}"


def _seen(trace: Trace, settings: Settings) -> Seen:
    places = {_place(node): is_known for node, is_known in layer_calls(trace).items()}
    gaps = gaps_in(trace) if settings.shows_unknowns else ()
    unknowns = [
        Unknown(
            Location.of(node.source, node.start, node.start),
            cause,
            remedy,
            list(map(_place, calls)),
        )
        for node, cause, remedy, calls in gaps
        if node.source in trace.files
    ]
    return Seen(places, list(trace.exhausted), unknowns)


def _consulted(project: Project) -> dict[str, str | None]:
    consulted = {str(path): digest for path, digest in project.consulted.items()}
    for path, digest in list(consulted.items()):
        # Without an `__init__.py`, it is the folder that decides whether there is a package.
        if digest is None and path.endswith(_PACKAGE_FILE):
            folder = path.removesuffix(_PACKAGE_FILE)
            consulted[folder] = digest_of(Path(folder)) if os.path.lexists(folder) else None
    return consulted


def _diagnostic(rule: Rule, finding: Finding) -> Diagnostic:
    node, fix = finding.node, finding.fix
    related = tuple(
        Related(Location.of(step.node.source, step.node.start, step.node.end), step.message)
        for step in finding.steps
    )
    repair = None
    if fix and fix.edits and all(edit.source is node.source for edit in fix.edits):
        changes = (change_of(node.source, (edit.start, edit.end, edit.text)) for edit in fix.edits)
        repair = Repair(fix.title, fix.safe, tuple(changes))
    plain = diagnose(rule.code, finding.message, Location.of(node.source, node.start, node.end))
    return replace(
        plain,
        related=related,
        fix=repair,
        remedy=finding.remedy or plain.remedy,
        assumptions=tuple(Assumed(name, text) for name, text in finding.assumptions),
        is_relayed=finding.inner is not None,
    )


def change_of(source: Source, replacement: Replacement) -> Change:
    start, end, text = replacement
    return Change(Location.of(source, start, end), start, end, text)


def failure_of(source: Source, what: str, error: Exception) -> Diagnostic:
    if os.environ.get("TORCHLINT_TRACEBACK"):
        traceback.print_exception(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__}: {error} ({Path(frame.filename).name}:{frame.lineno})"
    return diagnose(ANALYSIS_FAILED, f"{what} failed: {cause}", Location(str(source.path)))
