"""What runs under `torch.compile`."""

from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain import guards
from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event, Region
from torchlint.domain.objects import Bound, Function, Instance
from torchlint.domain.tensors import presumed
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Api,
    Guard,
    Items,
    Predicate,
    Symbol,
    Value,
    as_text,
    kind_of,
)
from torchlint.facts.absence import attributes_in
from torchlint.facts.bindings import target_of
from torchlint.facts.control import calls_around, may_coincide
from torchlint.facts.order import changing_tests, during, rounds_around
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import Trace, once
from torchlint.libraries.pytorch.compiling import COMPILE, EXPORT
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, TRAINING, is_module
from torchlint.syntax import ir

_RECOMPILES = 8  # then Dynamo gives up on a function


def may_be_compiled(trace: Trace, event: Event) -> bool:
    calls = calls_around(event)
    return any(_covers(each, call) for each in trace.find(COMPILE) for call in calls)


def _covers(compiling: Event, call: Region) -> bool:
    decorators = call.function.node.decorators if call.function else []
    if "model" not in compiling.given and compiling.node in decorators:
        return True
    return _may_run(compiling["model"], call) and compiling.index < call.start


def _may_run(compiled: Value, call: Region) -> bool:
    if isinstance(compiled, Bound):
        return _may_run(compiled.callee, call)
    if isinstance(compiled, Function):
        return call.function is not None and call.function.node is compiled.node
    return call.receiver is compiled if isinstance(compiled, Instance) else True


class Compiled(NamedTuple):
    """One run of compiled or exported code, over the events from `start` up to `stop`."""

    by: Event
    start: int
    stop: int
    guard: Guard

    @property
    def is_one_graph(self) -> bool:
        return self.by.op == EXPORT or self.by["fullgraph"] == TRUE

    @property
    def name(self) -> str:
        return "`torch.export`" if self.by.op == EXPORT else "`fullgraph=True`"


@once
def compiled_runs(trace: Trace) -> list[Compiled]:
    found = [Compiled(each, each.index, each.stop, each.guard) for each in trace.find(EXPORT)]
    for made in trace.find(COMPILE):
        if (
            made["disable"] != FALSE
            or (made.dropped and not is_in_place(trace, made))
            or made.speculative
        ):
            continue
        calls = (
            e
            for e in trace.find(MODULE_CALL)
            if e.receiver is made["model"] and e.index > made.index
            if not _is_eager(trace, made, e.node)
        )
        found += (Compiled(made, e.index, e.stop, e.guard) for e in calls if may_coincide(e, made))
        if not isinstance(made["model"], (Instance, Symbol)) or "model" not in made.given:
            regions = (each for each in trace.regions if each.function and _is_target(made, each))
            runs = (each for each in regions if not _is_eager(trace, made, each.node))
            found += (Compiled(made, each.start, each.stop, each.guard) for each in runs)
    return found


def _is_eager(trace: Trace, compiling: Event, call: ir.Node) -> bool:
    """Whether it calls the original by its name, where the compiled result has got another."""
    original, module = compiling.given.get("model"), trace.files.get(compiling.node.source)
    target = target_of(module, compiling.node) if module else None
    if not (original and target and isinstance(call, ir.Call)):
        return False
    return call.callee.text == original.text != target.text


def _is_target(compiling: Event, call: Region) -> bool:
    is_decorator = call.function is not None and compiling.node in call.function.node.decorators
    is_named = isinstance(compiling["model"], (Function, Bound)) and "model" in compiling.given
    return is_decorator or (is_named and _covers(compiling, call))


def is_in_place(trace: Trace, compiling: Event) -> bool:
    """As `model.compile()`."""
    return any(each.op == f"{MODULE}.compile" for each in trace.at(compiling.node))


def graph_breaks(trace: Trace) -> Iterator[tuple[Compiled, ir.Node, Event, str]]:
    """What Dynamo cannot put into a graph: the place, an event there, and what it is."""
    for run in compiled_runs(trace):
        for turn in trace.turns:
            is_test = (
                isinstance(turn.node, (ir.If, ir.While)) and run.start < turn.start <= run.stop
            )
            made = is_test and _is_traced(trace, run, turn.guard) and _data_behind(turn.test)
            if made and _is_traced(trace, run, made.guard):
                yield (
                    run,
                    getattr(turn.node, "test", turn.node),
                    made,
                    "a branch on the values of a tensor",
                )
        for call in (
            during(trace.find(UNKNOWN_CALL, "print"), run.start, run.stop)
            if run.by.op == COMPILE
            else ()
        ):
            is_print = call.op == "print" or call["callee"] == Api("print")
            if is_print and not call.speculative and _is_traced(trace, run, call.guard):
                yield run, call.node, call, "`print`"


def _is_traced(trace: Trace, run: Compiled, guard: Guard) -> bool:
    """A test that is not read, such as `is_compiling()`, may keep Dynamo away."""
    own = {test: held for test, held in guard.items() if test not in run.guard}
    asked = (each for test in own for each in guards.subjects(test))
    is_read = all(
        getattr(each, "default", None) or getattr(each, "name", "") == TRAINING for each in asked
    )
    return is_read and guards.follows_defaults(own) and not trace.store.assumed_of(guard)


def _data_behind(test: Value) -> Event | None:
    if isinstance(test, Predicate):
        is_about_values = test.operator != "isinstance" and NONE not in test.operands
        return (
            next(filter(None, map(_data_behind, test.operands)), None) if is_about_values else None
        )
    made = origin(test)
    if made is None or made.speculative:
        return None
    if made.op in ("float", "int", "bool") or made.op.startswith("operator."):
        is_lookup = made.name in ("getitem", "is", "in")
        return None if is_lookup else next(filter(None, map(_data_behind, operands_of(made))), None)
    is_data = presumed(test) is not None or made.name in ("item", "equal", "allclose")
    return made if is_data and made.op.startswith("torch.") and made.inputs else None


def changing_attributes(trace: Trace) -> Iterator[tuple[Compiled, Event]]:
    """Each write in a loop that gives a new integer to an attribute which compiled code reads."""
    runs = compiled_runs(trace)
    if not runs or "allow_unspec_int_on_nn_module" in trace.module.mentions:
        return
    for write in trace.find(ASSIGN):
        owner, value, rounds = write["owner"], write["value"], rounds_around(write)
        if not is_module(owner) or not rounds or not _counts(trace, write) or write.speculative:
            continue
        for run in (each for each in runs if rounds[0][0].start <= each.start < rounds[0][0].stop):
            calls = (
                e for e in trace.regions if run.start <= e.start < run.stop and e.receiver is owner
            )
            name = as_text(write["name"])
            if kind_of(value) == "int" and any(
                e.function and name in attributes_in(e.function.node) for e in calls
            ):
                yield run, write
                break


def _counts(trace: Trace, write: Event) -> bool:
    """It adds to what was there, or stores the counter of a loop that has many passes."""
    region, loop = rounds_around(write)[0]
    count = loop.iterable.count if isinstance(loop.iterable, Items) else None
    if (count is not None and count <= _RECOMPILES) or changing_tests(write, region):
        return False
    steps = (
        each for each in trace.events[write.index - 1 : write.index] if each.op == "operator.add"
    )
    if any(write["previous"] in operands_of(each) for each in steps):
        return True
    named = trace.assignments(write["value"])[:1]
    return isinstance(loop.node, ir.For) and any(
        loop.node.target.contains(each.node) for each in named
    )
