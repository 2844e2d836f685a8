"""Get back from a reported finding to what the analysis knew about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from torchlint.confirm.child.plan import EVENT, FLAGGED, STEP
from torchlint.domain.events import Event
from torchlint.domain.guards import implies
from torchlint.engine.analysis import project_for
from torchlint.engine.catalog import catalog
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.examination import traced
from torchlint.engine.outcome import Job
from torchlint.engine.placement import findings_in
from torchlint.engine.settings import Launch
from torchlint.engine.target import target_for
from torchlint.facts.trace import Trace
from torchlint.project.loader import Project
from torchlint.rules.finding import Finding
from torchlint.rules.symptom import Symptom
from torchlint.syntax import ir
from torchlint.syntax.parsing import parse
from torchlint.syntax.reading import from_bytes, read_bytes


@dataclass
class Subject:
    diagnostic: Diagnostic
    symptom: Symptom
    finding: Finding
    trace: Trace
    project: Project
    importers: Sequence[Path] = ()  # the checked files that import the flagged one

    @cached_property
    def node(self) -> ir.Node:
        """The flagged code. For a finding that was moved to a call, the code that it leads to."""
        return (self.finding.inner or self.finding).node

    @cached_property
    def places(self) -> list[tuple[ir.Node, str]]:
        event = self.finding.event
        places = [(self.node, FLAGGED)]
        if event and event.node is not self.node and not isinstance(event.node, ir.Module):
            # A helper that the flagged call leads to may serve other callers too.
            is_below = any(each.node is self.node for each in event.region.outward())
            places.append((event.node, STEP if is_below else EVENT))
        steps = (step.node for step in self.finding.steps)
        return places + [(node, STEP) for node in steps if node is not self.node]

    @cached_property
    def event(self) -> Event | None:
        """The finding's own event, or else one that shows how its line is reached."""
        return self.finding.event or event_at(self.node, self.trace)

    @cached_property
    def way(self) -> list[ir.Node]:
        """The calls that lead to the line, and code from each branch that the finding takes."""
        event = self.event
        if event is None:
            return []
        calls = [each.node for each in event.region.outward() if each.parent and each.function]
        branches: dict[int, ir.Node] = {}
        for each in self.trace.events[event.region.entry.start : event.index]:
            if each.guard and id(each.guard) not in branches and implies(event.guard, each.guard):
                branches[id(each.guard)] = each.node
        nodes = dict.fromkeys([*calls, *branches.values()])
        return [each for each in nodes if not isinstance(each, ir.Module)]

    @property
    def needs_gpu(self) -> bool:
        return any("device" in each.about for each in self.symptom.alternatives)


def event_at(node: ir.Node, trace: Trace) -> Event | None:
    """The first event on the lines of a node, which may come from another parse of its file."""
    path = node.source.path.absolute()
    start, end = node.source.line_span(node.start)[0], node.source.line_span(node.end)[1]
    nearby = (each for each in trace.events if start <= each.node.start <= end)
    return next((each for each in nearby if each.node.source.path == path), None)


def subjects_in(
    job: Job, diagnostics: Sequence[Diagnostic], importers: Sequence[Path] = ()
) -> Iterator[Subject]:
    """Analyse a file again: the cache and the workers keep no traces. Raises `SourceError`."""
    source = from_bytes(job.path, read_bytes(job.path) if job.data is None else job.data)
    version = target_for(source.path, job.settings, {}).version
    rules = [catalog()[code] for code in sorted({each.code for each in diagnostics})]
    wanted = {
        (each.code, each.location.offset_in(source), each.message): each for each in diagnostics
    }
    launches = job.settings.launches or (Launch(job.path),)
    for launch in sorted(launches, key=lambda each: each.script != job.path):
        project = project_for(launch, replace(job.settings, cache=None))
        is_own = launch.script == job.path
        module = (parse(source) if is_own else project.load(launch.script)) if wanted else None
        if module is None:
            continue
        trace = traced(module, launch, project, version)
        for rule, finding in findings_in(trace, rules):
            shown = finding if is_own else finding.inner
            if shown is None or shown.node.source.path != job.path:
                continue
            diagnostic = wanted.pop((rule.code, shown.node.start, shown.message), None)
            if diagnostic and (symptom := finding.symptom or rule.symptom):
                yield Subject(diagnostic, symptom, finding, trace, project, importers)
