"""Run the model and the rules on one parsed file."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from torchlint.domain.assumptions import GUESSES, TRUSTED, Assumption
from torchlint.domain.values import Value
from torchlint.facts.describe import describe
from torchlint.facts.premises import doubt_sorted_values, premises_of
from torchlint.facts.trace import Trace
from torchlint.interp.entries import interpret
from torchlint.libraries.tables import library
from torchlint.project.loader import Project
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Rule
from torchlint.syntax import ir


def trace_of(
    module: ir.Module,
    project: Project,
    torch_version: tuple[int, int] | None = None,
    observer: Callable[[ir.Node, Value], None] | None = None,
    trusted: Collection[Assumption] = TRUSTED,
) -> Trace:
    run = interpret(module, project, library(), observer, trusted)
    store = run.store
    trace = Trace(
        module,
        torch_version,
        run.events,
        run.regions,
        store.gpu_world,
        run.receivers,
        store.premises,
    )
    doubt_sorted_values(trace)
    return trace


def findings_in(
    trace: Trace,
    project: Project,
    rules: Sequence[Rule],
    on_failure: Callable[[Rule, Exception], None] | None = None,
) -> list[tuple[Rule, Finding]]:
    """Each finding once, with its `node` and its fix in the traced file."""
    found: dict[tuple[str, int, int], tuple[Rule, Finding]] = {}
    imported: dict[ir.Module, Trace] = {}
    for rule in rules:
        try:
            for finding in _placed(rule, trace, project, imported):
                key = rule.code, finding.node.start, finding.node.end
                first = found.setdefault(key, (rule, finding))[1]
                if first.fix != finding.fix:  # a fix must hold for all callers
                    found[key] = rule, replace(first, fix=None)
        except Exception as error:
            if on_failure is None:
                raise
            on_failure(rule, error)
    return list(found.values())


def _placed(
    rule: Rule, trace: Trace, project: Project, imported: dict[ir.Module, Trace]
) -> Iterator[Finding]:
    inner_places: set[ir.Node] = set()
    for finding in filter(None, (_weighed(rule, each, trace) for each in rule.check(trace))):
        if finding.node.source is trace.module.source:
            yield finding
        elif finding.node not in inner_places:
            inner_places.add(finding.node)
            moved = _at_the_call(finding, trace)
            if moved and not _reported_there(rule, finding, trace, project, imported):
                yield moved


def _weighed(rule: Rule, finding: Finding, trace: Trace) -> Finding | None:
    """Say what a finding assumes, or drop it. A fix that rests on a guess is never safe."""
    if finding.event is None:
        return finding
    premises = premises_of(trace, finding.event, rule.facts(finding))
    kinds, fix = {each.assumption for each in premises}, finding.fix
    if Assumption.UNREAD_BRANCH in kinds.difference(trace.premises.trusted):
        return None
    if fix and not GUESSES.isdisjoint(kinds):
        fix = replace(fix, safe=False)
    trusted = [each for each in premises if each.assumption in trace.premises.trusted]
    assumptions = tuple((each.assumption.label, str(each)) for each in trusted)
    return replace(finding, fix=fix, assumptions=assumptions)


def _at_the_call(finding: Finding, trace: Trace) -> Finding | None:
    """Move a finding in imported code to the call in this file that leads there."""
    source, inner = trace.module.source, finding.node
    regions = finding.event.region.outward() if finding.event else ()
    call = next((each.node for each in regions if each.node.source is source), None)
    if call is None or isinstance(call, (ir.Module, ir.Class, ir.Function)):
        return None
    message = f"{finding.message} ({inner.source.path.name}:{inner.line})"
    steps = (*finding.steps, Step(inner, "it happens here"))
    is_local = finding.fix and all(edit.source is source for edit in finding.fix.edits)
    fix = finding.fix if is_local else None
    return replace(finding, node=call, message=message, steps=steps, fix=fix)


def _reported_there(
    rule: Rule, finding: Finding, trace: Trace, project: Project, traces: dict[ir.Module, Trace]
) -> bool:
    """Whether the imported file has this finding whoever calls it. Then it belongs to that file."""
    module = project.load(finding.node.source.path)
    if module is None:
        return True
    if module not in traces:
        traces[module] = trace_of(module, project, trace.torch_version)
    return any(
        each.node.source is module.source and each.node.start == finding.node.start
        for each in rule.check(traces[module])
    )


def values_in(module: ir.Module, project: Project) -> dict[ir.Node, list[str]]:
    """What each expression and each assigned name was seen to be."""
    seen: dict[ir.Node, list[str]] = {}
    trace_of(module, project, None, lambda n, value: seen.setdefault(n, []).append(describe(value)))
    return {node: list(dict.fromkeys(texts)) for node, texts in seen.items()}


def describe_at(module: ir.Module, project: Project, offset: int) -> tuple[ir.Node, str] | None:
    """The smallest expression at an offset, and what the model knows of it."""
    seen = values_in(module, project)
    around = [node for node in seen if node.start <= offset < node.end]
    node = min(around, key=lambda each: each.end - each.start, default=None)
    known = [text for text in seen[node] if text != "unknown"] if node else []
    return (node, " | ".join(known[:4])) if node and known else None
