"""Run the rules on a trace, and put each finding in the traced file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from torchlint.domain.assumptions import GUESSES, MOST_STAND_INS, STAND_INS, Assumption, Premise
from torchlint.domain.events import Event
from torchlint.facts.effort import OutOfSteps, budget_for
from torchlint.facts.premises import premises_of, settings_named
from torchlint.facts.trace import Trace, forget_events
from torchlint.fixes.edit import Fix
from torchlint.libraries.summaries import is_summary
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Rule, Severity
from torchlint.syntax import ir
from torchlint.syntax.source import Source

REACHED = "it is reached from here"
_UNLIKELY_PATHS = (Assumption.UNREAD_BRANCH, Assumption.ODD_COMBINATION)


def findings_in(
    trace: Trace,
    rules: Sequence[Rule],
    on_failure: Callable[[Rule, Exception], None] | None = None,
) -> list[tuple[Rule, Finding]]:
    """Each finding once. One in an imported file stands at the call, and has it as `inner`."""
    found: dict[object, tuple[Rule, Finding]] = {}
    placer = _Placer(trace)
    for rule in rules:
        if rule.on and not trace.has_any(rule.on):
            continue
        try:
            for finding in placer.placed(rule):
                inner = finding.inner.node if finding.inner else None
                key = rule.code, finding.node.start, finding.node.end, inner
                first = found.setdefault(key, (rule, finding))[1]
                if first.fix != finding.fix:  # a fix must hold for all callers
                    found[key] = rule, replace(first, fix=None)
        except Exception as error:
            if on_failure is None:
                raise
            on_failure(rule, error)
    forget_events()
    return list(found.values())


@dataclass
class _Placer:
    trace: Trace
    inner: dict[tuple[str, Source], list[Finding]] = field(default_factory=dict)

    def placed(self, rule: Rule) -> Iterator[Finding]:
        trace, seen = self.trace, set[ir.Node]()
        for raw in _checked(rule, trace):
            weighed = _weighed(rule, raw, trace)
            finding = weighed and _in_users_code(weighed, trace)
            if finding and finding.node.source is trace.module.source:
                yield finding
            elif finding and finding.node not in seen:
                seen.add(finding.node)
                calls = calls_to(finding, trace)
                call = next((each for each in calls if each.source is trace.module.source), None)
                if call:
                    yield _at_the_call(finding, call, self._own_fix(rule, finding), calls)

    def _own_fix(self, rule: Rule, finding: Finding) -> Fix | None:
        """A rule writes its fix for the file that it takes for the checked one."""
        source = finding.node.source
        if (rule.code, source) not in self.inner:
            inside = replace(self.trace, module=self.trace.files[source], answers={})
            self.inner[rule.code, source] = _checked(rule, inside)
        fix = next((e.fix for e in self.inner[rule.code, source] if e.node is finding.node), None)
        if fix and all(edit.source is source for edit in fix.edits):
            return replace(fix, safe=False)  # other callers may need the code as it is
        return None


def _checked(rule: Rule, trace: Trace) -> list[Finding]:
    """What it finds within its budget."""
    found = []
    try:
        with budget_for(len(trace.events)):
            for each in rule.check(trace):
                found.append(each)
    except OutOfSteps:
        trace.exhausted.setdefault(f"rule {rule.code}", trace.module)
    return found


def _weighed(rule: Rule, finding: Finding, trace: Trace) -> Finding | None:
    """Say what a finding assumes, or drop it. A fix that rests on a guess is never safe."""
    if finding.event is None:
        return finding
    events, facts = (finding.event, *finding.grounds), rule.facts(finding)
    premises = list(dict.fromkeys(p for each in events for p in premises_of(trace, each, facts)))
    kinds, fix = {each.assumption for each in premises}, finding.fix
    if kinds.intersection(_UNLIKELY_PATHS).difference(trace.premises.trusted):
        return None
    if rule.severity is Severity.ERROR and len(kinds & STAND_INS) > MOST_STAND_INS:
        return None
    if fix and not GUESSES.isdisjoint(kinds):
        fix = replace(fix, safe=False)
    named = settings_named(trace, finding.event, finding.message)
    others = [each for each in premises if each.assumption is Assumption.SETTINGS_FILE]
    shown = [each for each in premises if each not in others] + (named or others[:1])
    trusted = [each for each in shown if each.assumption in trace.premises.trusted]
    assumptions = tuple((each.assumption.label, str(each)) for each in trusted)
    return _naming(replace(finding, fix=fix, assumptions=assumptions), named, trace)


def _naming(finding: Finding, settings: list[Premise], trace: Trace) -> Finding:
    places = {each.subject: trace.premises.settings[each] for each in settings}
    new = {k: v for k, v in places.items() if f"`{k}`" not in finding.message}
    if not new:
        return finding
    steps = (
        Step(node, f"`{name}` is set to {value!r} here") for name, (value, node) in new.items()
    )
    listed = " and ".join(f"`{name}` at {_where(node)}" for name, (_, node) in new.items())
    return replace(
        finding, message=f"{finding.message}; see {listed}", steps=(*steps, *finding.steps)
    )


def _where(node: ir.Node) -> str:
    return f"{node.source.path.name}:{node.line}"


def _enclosing(event: Event, trace: Trace) -> list[ir.Node]:
    """The calls during which an event happens, innermost first: of functions, and of rows."""
    regions = ((each.start, each.node) for each in event.region.outward() if not each.loop)
    earlier = trace.events[max(event.region.entry.start, 0) : max(event.index, 0)]
    rows = ((each.index, each.node) for each in earlier if each.stop > event.index)
    ordered = sorted((*rows, *reversed(list(regions))), key=lambda each: each[0])
    nodes = dict.fromkeys(node for _, node in reversed(ordered))
    entered = (ir.Module, ir.Class, ir.Function)
    return [each for each in nodes if each.source in trace.files and not isinstance(each, entered)]


def calls_to(finding: Finding, trace: Trace) -> list[ir.Node]:
    """The calls in the user's other files that lead to a finding, innermost first."""
    calls = _enclosing(finding.event, trace) if finding.event else []
    return [each for each in calls if each.source is not finding.node.source]


def _in_users_code(finding: Finding, trace: Trace) -> Finding | None:
    """Move a finding out of a settings file, or out of the summary of a library."""
    steps = tuple(each for each in finding.steps if not is_summary(each.node.source))
    node, event = finding.node, finding.event
    if node.source in trace.files:
        return replace(finding, steps=steps)
    if (
        node.source.path.suffix == ".py"
        and not is_summary(node.source)
        and not (event and event.fault)
    ):
        return None  # a package answers for its own style, but not for what it is given
    nearby = [*([event.node, *_enclosing(event, trace)] if event else ()), *(s.node for s in steps)]
    if is_summary(node.source):  # the user's own step says more than the call of `fit`
        nearby = [*(each.node for each in reversed(steps)), *nearby]
    place = next((each for each in nearby if each.source in trace.files), None)
    if place is None:
        return None
    steps = tuple(each for each in steps if each.node is not place)
    if is_summary(node.source):
        return replace(finding, node=place, steps=steps, fix=None)
    message = (
        finding.message
        if _where(node) in finding.message
        else f"{finding.message} ({_where(node)})"
    )
    steps = (*steps, Step(node, "it is set up here"))
    return replace(finding, node=place, message=message, steps=steps, fix=None)


def _at_the_call(finding: Finding, call: ir.Node, fix: Fix | None, calls: list[ir.Node]) -> Finding:
    by_file = {each.source: each for each in reversed(calls)}
    callers = (Step(each, REACHED) for each in by_file.values())
    inner = replace(finding, steps=(*callers, *finding.steps), fix=fix)
    is_local = finding.fix and all(edit.source is call.source for edit in finding.fix.edits)
    return replace(
        finding,
        node=call,
        message=f"{finding.message} ({_where(finding.node)})",
        steps=(*finding.steps, Step(finding.node, "it happens here")),
        fix=finding.fix if is_local else None,
        inner=inner,
        calls=tuple(calls),
    )
