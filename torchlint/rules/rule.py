"""How a rule is declared."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.fixes.f_strings import fitted
from torchlint.rules.finding import Finding
from torchlint.rules.symptom import ANY_EXCEPTION, UNOBSERVABLE, Symptom

FileCheck = Callable[[Trace], Iterable[Finding]]
EventCheck = Callable[[Event, Trace], Iterable[Finding]]


class Severity(str, Enum):
    ERROR = "error"  # raises when reached
    WARNING = "warning"  # runs, with a wrong or wasteful result
    ADVICE = "advice"  # legacy form, speed


@dataclass(frozen=True)
class Rule:
    """`doc` is Markdown: a one-line summary, why it matters, then `## Bad` and `## Good`."""

    code: str
    name: str
    severity: Severity
    remedy: str
    doc: str
    check: FileCheck
    opt_in: bool = False
    symptom: Symptom | None = None  # None where running the code shows nothing
    on: tuple[str, ...] = ()  # if given, a trace with none of these has no finding

    def facts(self, finding: Finding) -> set[str]:
        """What a finding turns on, of "type", "shape", "dtype", "device", "graph" and "value"."""
        symptom = finding.symptom or self.symptom
        named = {fact for each in symptom.alternatives for fact in each.about} if symptom else set()
        is_silent = self.severity is Severity.WARNING and not named
        return {"type", *named, *finding.turns_on, *(("graph", "value") if is_silent else ())}


def file_rule(
    code: str,
    name: str,
    severity: Severity,
    *,
    remedy: str,
    opt_in: bool = False,
    symptom: Symptom | None = None,
) -> Callable[[FileCheck], Rule]:
    """Declare a rule that looks at a whole file: its syntax, or the order of its events.

    An error that names no `symptom` is expected to raise something at the flagged line.
    """
    if symptom is None and severity is Severity.ERROR:
        symptom = ANY_EXCEPTION
    elif symptom is UNOBSERVABLE:
        symptom = None

    def declare(check: FileCheck) -> Rule:
        def check_and_fit(trace: Trace) -> Iterable[Finding]:
            for each in check(trace):
                yield replace(each, fix=fitted(each.fix, trace.module)) if each.fix else each

        doc = inspect.cleandoc(check.__doc__ or "")
        return Rule(code, name, severity, remedy, doc, check_and_fit, opt_in, symptom)

    return declare


def rule(
    code: str,
    name: str,
    severity: Severity,
    *,
    on: str | Iterable[str],
    remedy: str,
    opt_in: bool = False,
    symptom: Symptom | None = None,
) -> Callable[[EventCheck], Rule]:
    """Declare a rule that looks at each event with one of the operations or faults in `on`."""
    keys = (on,) if isinstance(on, str) else tuple(on)

    def declare(check: EventCheck) -> Rule:
        def check_each(trace: Trace) -> Iterable[Finding]:
            for event in trace.find(*keys):
                if not event.speculative:
                    yield from check(event, trace)

        check_each.__doc__ = check.__doc__
        declared = file_rule(code, name, severity, remedy=remedy, opt_in=opt_in, symptom=symptom)
        return replace(declared(check_each), on=keys)

    return declare
