"""The ways by which a snippet may get to a flagged line."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

from torchlint.confirm.child.plan import Entry, Fact
from torchlint.confirm.facts import choices_under, fact_of
from torchlint.confirm.subjects import Subject, event_at
from torchlint.domain.events import Event, Region
from torchlint.domain.values import Const, Reason, Symbol, Value
from torchlint.engine import analysis
from torchlint.engine.runtime import with_room
from torchlint.facts.trace import Trace
from torchlint.syntax import ir
from torchlint.syntax.source import Source

_RUNS_A_MODEL = ("torch.Tensor.backward", "torch.nn.Module.__call__")
_MOST_IMPORTERS = 8  # to analyse, in search of a script that leads to the line


@dataclass(frozen=True)
class Route:
    """A file to run, or to import in order to call `entry`. `event` is at the end of the way."""

    source: Source
    entry: Entry | None
    trace: Trace
    event: Event | None


def routes(subject: Subject) -> Iterator[Route]:
    """A script that leads to the line. Failing that, the function where the analysis began."""
    trace, event = subject.trace, subject.event
    if _is_in_script(event):
        yield Route(trace.module.source, None, trace, event)
        return
    regions = list(event.region.outward()) if event else []
    calls = [each.function.node for each in regions if each.function]
    entered = _route_into(calls[-1] if calls else subject.node, subject)
    if entered.entry and (script := with_room(lambda: _script_for(subject))):
        yield script
    yield entered


def _is_in_script(event: Event | None) -> bool:
    return event is not None and isinstance(event.region.entry.node, ir.Module)


def _script_for(subject: Subject) -> Route | None:
    """Where the analysis sees no way to the line, torch may be the caller, as of a hook."""
    unproven = None
    modules = [
        subject.trace.module,
        *map(subject.project.load, subject.importers[:_MOST_IMPORTERS]),
    ]
    for module in filter(None, modules):
        trace = subject.trace
        if module is not trace.module:
            trace = analysis.trace_of(module, subject.project, trace.torch_version)
        event = event_at(subject.node, trace)
        if _is_in_script(event):
            return Route(module.source, None, trace, event)
        if not unproven and _is_a_script(trace):
            unproven = Route(module.source, None, trace, None)
    return unproven


def _is_a_script(trace: Trace) -> bool:
    tests = (each.test for each in trace.module.body if isinstance(each, ir.If))
    has_main_block = any("__main__" in each.text for each in tests)
    return has_main_block or any(map(_is_in_script, trace.find(*_RUNS_A_MODEL)))


def _route_into(node: ir.Node, subject: Subject) -> Route:
    module: ir.Module | None = subject.trace.module
    if node.source is not subject.trace.module.source:
        module = subject.project.load(node.source.path)
    definitions = list(_definitions_around(node, module.body if module else []))
    if not definitions:
        return Route(node.source, None, subject.trace, subject.event)
    if isinstance(last := definitions[-1], ir.Function) and last.name == "__init__":
        definitions.pop()
    names = [each.name for each in definitions]
    arguments = [_arguments(each, subject) for each in definitions]
    entry = Entry(names=names, arguments=arguments)
    return Route(node.source, entry, subject.trace, subject.event)


def _definitions_around(node: ir.Node, body: list[ir.Node]) -> Iterator[ir.Function | ir.Class]:
    for each in body:
        if each.start <= node.start and node.end <= each.end:
            if isinstance(each, (ir.Function, ir.Class)):
                yield each
            if not isinstance(each, ir.Function):
                yield from _definitions_around(node, each.children())


def _is_switch(value: Value, chosen: Container[str]) -> bool:
    """A parameter with a default, which the way to the finding has to change."""
    has_default = isinstance(value, Symbol) and isinstance(value.default, Const)
    return has_default and getattr(value, "name", "") in chosen


def _arguments(definition: ir.Function | ir.Class, subject: Subject) -> dict[str, Fact]:
    """What the analysis passed, on the way to the finding if it can be."""
    functions: list[ir.Node] = [definition]
    if isinstance(definition, ir.Class):
        functions = [each for each in definition.body if getattr(each, "name", "") == "__init__"]
    on_the_way: list[Region] = list(subject.event.region.outward()) if subject.event else []
    for region in (*on_the_way, *subject.trace.regions):
        if region.function and region.function.node in functions:
            chosen = choices_under(subject.event.guard if subject.event else {}, Reason.PARAMETER)
            return {
                name: fact_of(
                    Const(chosen[getattr(value, "name", name)])
                    if _is_switch(value, chosen)
                    else value
                )
                for name, value in region.parameters.items()
            }
    return {}
