"""Fixes for jobs of several ranks. Each changes what the job does, so none is safe."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Place, presumed
from torchlint.domain.values import NONE
from torchlint.facts.callers import has_one_caller
from torchlint.facts.control import always_with
from torchlint.facts.distributed.ranks import job_of
from torchlint.facts.objects import setting_of
from torchlint.facts.provenance import operands_of
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.distributed.ranks import PACKAGE, START
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.syntax import ir
from torchlint.syntax.ancestry import statement_of


def call_inner_module(call: Event) -> Fix | None:
    """The wrapper would also have moved the inputs, if it was given a device."""
    is_plain = (
        call.grad_enabled is False and not call.receiver.guard
        if isinstance(call.receiver, Instance)
        else False
    )
    if not is_plain or not isinstance(call.node, ir.Call) or call.op != MODULE_CALL:
        return None
    places = {getattr(presumed(each), "device", None) for each in operands_of(call)[1:]}
    if setting_of(call.receiver, "device_ids") != NONE and places != {Place.GPU}:
        return None
    return build.make_fix(
        "call the wrapped model", build.append(call.node.callee, ".module"), safe=False
    )


def call_wrapper(call: Event, wrapping: Event) -> Fix | None:
    match call.node:
        case ir.Call(callee=ir.Attribute(name="module", value=wrapper) as callee) if (
            call.receiver is wrapping["module"]
        ):
            return build.make_fix(
                "call the wrapper", build.replace(callee, wrapper.text), safe=False
            )
    return None


def wait_before(trace: Trace, load: Event) -> Fix | None:
    """Only where a group is sure to exist, and every rank gets to the line."""
    has_group = any(
        each.index < load.index and always_with(load, each) for each in trace.find(START)
    )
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
    is_read = any(each.text == statement.targets[0].text for each in ir.walk(*passed))
    if is_read or not any(
        isinstance(e, ir.Attribute) and e.name == "parameters" for e in ir.walk(statement)
    ):
        return None
    edits = (
        build.delete_statement(trace.module, statement),
        build.insert_after(trace.module, last, statement.text),
    )
    return build.make_fix("make the optimizer after the sharding", *edits, safe=False)
