"""Lint one source: the model, the rules, `noqa` and the baseline."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torchlint.engine.catalog import catalog, diagnose
from torchlint.engine.diagnostic import (
    ANALYSIS_FAILED,
    UNREADABLE,
    UNUSED_NOQA,
    Diagnostic,
    Location,
    Repair,
)
from torchlint.engine.examination import Examination, Placed, change_of, failure_of
from torchlint.engine.noqa import Suppressions
from torchlint.engine.outcome import Notice, Outcome
from torchlint.engine.placement import REACHED
from torchlint.engine.remembering import examination_of
from torchlint.engine.runtime import with_room
from torchlint.engine.selection import enabled_codes
from torchlint.engine.settings import Launch, Settings
from torchlint.engine.unchecked import not_checked
from torchlint.project.loader import Project, parsed
from torchlint.syntax import ir
from torchlint.syntax.notebook import OtherLanguage
from torchlint.syntax.reading import from_bytes, read_bytes
from torchlint.syntax.source import Source, SourceError


def lint(source: Source, settings: Settings) -> Outcome:
    """Never raises for what a file holds: a file that cannot be checked is a finding."""
    return with_room(lambda: _lint(source, settings))


def unreadable(path: Path, error: SourceError, settings: Settings) -> Outcome:
    """The outcome for a file that gave no source."""
    if isinstance(error, OtherLanguage):
        return Outcome(path, notices=[Notice(str(path), f"skipped: {error}", is_skip=True)])
    found = diagnose(UNREADABLE, f"not checked: {error}", Location(str(path)))
    return _outcome(
        path, [found] if UNREADABLE in enabled_codes(settings.selections) else [], settings
    )


def _lint(source: Source, settings: Settings) -> Outcome:
    enabled, whole = enabled_codes(settings.selections), Examination()
    try:
        module = parsed(source, settings.cache)
        source = module.source
        whole = _from_all_runs(module, settings, enabled)
    except SourceError as error:
        whole.problems = [Placed(*not_checked(source, error))]
    except Exception as error:
        whole.failures = [failure_of(source, "the analysis", error)]
    found = [each for each in whole.found + whole.problems if each.diagnostic.code in enabled]
    sites = [each.site for each, _ in found if not each.is_relayed]
    if settings.respect_noqa:
        noqa = Suppressions(source)
        found = [Placed(_respecting(noqa, d), at) for d, at in found if not noqa.hides(d.code, at)]
        if UNUSED_NOQA in enabled and not (whole.problems or whole.failures):
            found += _unused_noqa(noqa, enabled)
    outcome = _outcome(source.path, [each for each, _ in found] + whole.failures, settings)
    outcome.consulted, outcome.notices = whole.consulted, list(dict.fromkeys(whole.notices))
    outcome.seen, outcome.sites = whole.seen, sites
    return outcome


def _from_all_runs(module: ir.Module, settings: Settings, codes: frozenset[str]) -> Examination:
    """The file's own runs, then those of the scripts that reach it. A finding comes once."""
    path, whole = module.source.path, Examination()
    launches = settings.launches or (Launch(path),)
    found: dict[object, Placed] = {}
    unsaved = (
        None
        if all(each.script == path for each in launches) or _is_saved(module.source)
        else module
    )
    for launch in sorted(launches, key=lambda each: each.script != path):
        if launch.script == path:
            part = examination_of(module, launch, settings, codes)
            own = _not_found_at_home(part, whole, settings, codes)
            whole.problems, whole.failures = part.problems, whole.failures + part.failures
        else:
            part = _examined_script(launch, settings, codes, unsaved)
            own = [each for each in part.elsewhere if each.diagnostic.location.path == str(path)]
        for each in own:
            at = each.diagnostic
            key = at.code, at.location, at.related[-1].location if at.is_relayed else None
            found[key] = _with_callers(found[key], at) if key in found else each
        whole.seen.add(part.seen)
        whole.notices += part.notices
        whole.consulted |= part.consulted
    whole.found = list(found.values())
    whole.consulted.pop(str(path), None)
    return whole


def _not_found_at_home(
    part: Examination, whole: Examination, settings: Settings, codes: frozenset[str]
) -> list[Placed]:
    """What an imported file has whoever calls it is left to that file's own check."""
    relayed = (each for each, _ in part.found if each.is_relayed)
    sites = set[tuple[str, str]]()
    for home in dict.fromkeys(each.home for each in relayed):
        alone = _examined_script(Launch(Path(home)), settings, codes, None)
        sites.update((home, each.site) for each, _ in alone.found if not each.is_relayed)
        whole.consulted |= alone.consulted
    return [Placed(each, at) for each, at in part.found if (each.home, each.site) not in sites]


def _is_saved(source: Source) -> bool:
    with suppress(SourceError):
        return from_bytes(source.path, read_bytes(source.path)).text == source.text
    return False


def _examined_script(
    launch: Launch, settings: Settings, codes: frozenset[str], unsaved: ir.Module | None
) -> Examination:
    """What goes wrong in the script itself is left to its own check."""
    reader = Project(cache=settings.cache)
    script = reader.load(launch.script)
    consulted = {str(path): digest for path, digest in reader.consulted.items()}
    with suppress(Exception):
        if script:
            part = examination_of(script, launch, settings, codes, unsaved)
            part.consulted |= consulted
            return part
    return Examination(consulted=consulted)


def _with_callers(first: Placed, again: Diagnostic) -> Placed:
    known = first.diagnostic
    more = [each for each in again.related if each.message == REACHED and each not in known.related]
    is_run_by_others = any(each.message == REACHED for each in known.related)
    related = (*more, *known.related) if is_run_by_others else known.related
    return Placed(replace(known, related=related), first.offset)


def _outcome(path: Path, found: list[Diagnostic], settings: Settings) -> Outcome:
    outcome, known = Outcome(path), Counter(settings.baseline)
    for each in sorted(found, key=lambda each: each.order):
        if known and known[each.fingerprint] and each.code != ANALYSIS_FAILED:
            known[each.fingerprint] -= 1
            outcome.known += 1
        else:
            outcome.diagnostics.append(each)
    return outcome


def _respecting(noqa: Suppressions, found: Diagnostic) -> Diagnostic:
    """Withhold a fix that would edit another line, on which its rule is turned off."""
    if found.fix and any(noqa.names(found.code, change.start) for change in found.fix.changes):
        return replace(found, fix=None)
    return found


def _unused_noqa(noqa: Suppressions, enabled: frozenset[str]) -> Iterator[Placed]:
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
            change = change_of(noqa.source, noqa.removal(directive, stale))
            found = diagnose(UNUSED_NOQA, message, Location.of(noqa.source, start, end))
            yield Placed(
                replace(found, fix=Repair("remove the unused `noqa`", True, (change,))), start
            )
