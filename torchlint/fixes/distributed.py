"""Fixes for jobs of several ranks. Each changes what the job does, so none is safe."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Place, presumed
from torchlint.domain.values import NONE
from torchlint.facts.bindings import binds, reads_of, stores_in
from torchlint.facts.callers import has_one_caller
from torchlint.facts.control import always_with
from torchlint.facts.distributed.ranks import job_of
from torchlint.facts.objects import setting_of
from torchlint.facts.order import earlier_in_run
from torchlint.facts.provenance import operands_of
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.fixes.readers import is_deleted
from torchlint.libraries.pytorch.distributed.ranks import PACKAGE, START
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.libraries.pytorch.wrappers import is_parallel
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, statement_of


def _calls_at(trace: Trace, node: ir.Node) -> list[Event]:
    """Each run of a module's call, without those of its parts."""
    found: list[Event] = []
    for each in trace.at(node):
        if each.op == MODULE_CALL and not (found and each.index < found[-1].stop):
            found.append(each)
    return found


def call_inner_module(trace: Trace, call: Event) -> Fix | None:
    """The wrapper would also have moved the inputs, if it was given a device."""
    is_plain = (
        call.grad_enabled is False and not call.receiver.guard
        if isinstance(call.receiver, Instance)
        else False
    )
    if not is_plain or not isinstance(call.node, ir.Call) or call.op != MODULE_CALL:
        return None
    runs = _calls_at(trace, call.node)
    if any(each.grad_enabled is not False or not is_parallel(each.receiver) for each in runs):
        return None  # the same line also trains, or gets a bare model
    places = {getattr(presumed(each), "device", None) for each in operands_of(call)[1:]}
    if setting_of(call.receiver, "device_ids") != NONE and places != {Place.GPU}:
        return None
    return build.make_fix(
        "call the wrapped model", build.append(call.node.callee, ".module"), safe=False
    )


def call_wrapper(trace: Trace, call: Event, wrapping: Event) -> Fix | None:
    """Not where one rank runs the line alone: the wrapper would wait for the others."""
    if any(job_of(trace).only_rank(e.guard) is not None for e in _calls_at(trace, call.node)):
        return None
    match call.node:
        case ir.Call(callee=ir.Attribute(name="module", value=wrapper) as callee) if (
            call.receiver is wrapping["module"]
        ):
            return build.make_fix(
                "call the wrapper", build.replace(callee, wrapper.text), safe=False
            )
    return None


def unwrap_if_wrapped(trace: Trace, event: Event, wrapping: Event) -> Fix | None:
    """At each place that reads this `.module`, since only the first to raise is reported."""
    node, module = event.node, trace.module
    if not isinstance(node, ir.Attribute) or not isinstance(node.value, (ir.Name, ir.Attribute)):
        return None
    branch = next((e for e in ancestors(module, wrapping.node) if isinstance(e, ir.If)), None)
    reads = (each for each in reads_of(module, node) if each.text == node.text)
    others = [each for each in reads if not (branch and branch.contains(each))]
    text = f'getattr({node.value.text}, "module", {node.value.text})'
    edits = (build.replace(each, text) for each in (node, *others))
    return build.make_fix("unwrap it only if it is wrapped", *edits, safe=False)


def wait_before(trace: Trace, load: Event) -> Fix | None:
    """Only where a group is sure to exist, and every rank gets to the line."""
    has_group = any(
        each.index < load.index and always_with(load, each) for each in trace.find(START)
    ) and not any(earlier_in_run(trace, load, f"{PACKAGE}.destroy_process_group"))
    is_for_all = job_of(trace).only_rank(load.guard) is None and has_one_caller(trace, load)
    spelling = (
        spell(trace.module, load.node, f"{PACKAGE}.barrier")
        if load.node.source is trace.module.source
        else None
    )
    if not has_group or not is_for_all or load.guard or not spelling:
        return None
    edits = build.insert_before(trace.module, load.node, f"{spelling.text}()")
    return build.make_fix("wait for all ranks first", spelling.edits, edits, safe=False)


def make_after(trace: Trace, made: Event, sharding: Event) -> Fix | None:
    """Move the statement that makes an optimizer, if nothing reads its name on the way."""
    found = (
        statement_of(trace.module, made.node) if made.node.source is trace.module.source else None
    )
    if not found or not isinstance(found[0], ir.Assign) or "\n" in found[0].text:
        return None
    statement, block = found
    last = next((each for each in block if each.contains(sharding.node)), None)
    if last is None or not isinstance(statement, ir.Assign):
        return None
    passed = block[block.index(statement) + 1 : block.index(last) + 1]
    calls = (e.function for e in trace.regions if made.stop <= e.start <= sharding.index)
    run = ir.walk(*passed, *(each.node for each in calls if each))
    targets = {each.text for each in stores_in(statement)}
    if any(each.text in targets for each in run) or not _keeps_its_inputs(statement, passed):
        return None
    edits = (
        build.delete_statement(trace.module, statement),
        build.insert_after(trace.module, last, statement.text),
    )
    return build.make_fix("make the optimizer after the sharding", *edits, safe=False)


def _keeps_its_inputs(statement: ir.Node, passed: list[ir.Node]) -> bool:
    """Whether it asks a model for its parameters, and finds all else as it was after `passed`."""
    read = [each for each in ir.walk(statement) if isinstance(each, (ir.Name, ir.Attribute))]
    asked = [e for e in read if isinstance(e, ir.Attribute) and e.name == "parameters"]
    others = {each.text for each in read} - {each.text for each in ir.walk(*asked)}
    return bool(asked) and not any(binds(e, *others) or is_deleted(e, *others) for e in passed)
