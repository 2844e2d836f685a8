"""Make a tensor with its device and dtype, in place of converting it at once."""

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Device, Tensor
from torchlint.domain.values import Api, Value, kind_of
from torchlint.facts.caller_inputs import rests_on_caller, runs_at
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.syntax import ir

CONSTANT_FACTORIES = frozenset({"zeros", "ones", "empty", "full", "eye"})


def device_keyword(move: Event, call: ir.Call, trace: Trace) -> str | None:
    match call.arguments:
        case [] if move.name == "cuda":
            return 'device="cuda"'
        case [ir.Argument(keyword=None | "device", star="", value=value)] if move.name == "to":
            is_device = not any(isinstance(each, (Api, Tensor)) for each in _targets(trace, call))
            return f"device={build.operand(value, ',')}" if is_device else None
    return None


def _names_a_device(trace: Trace, call: ir.Call) -> bool:
    """`to` also takes a dtype or a tensor, which a caller may pass in its place."""
    match call.arguments:
        case [] | [ir.Argument(keyword="device") | ir.Argument(value=ir.Attribute(name="device"))]:
            return True
    given = (each for value in _targets(trace, call) for each in members(value))
    is_known = all(isinstance(each, Device) or kind_of(each) in ("str", "int") for each in given)
    return is_known and not rests_on_caller(trace, call.arguments[0])


def _targets(trace: Trace, move: ir.Call) -> list[Value]:
    return [each.passed.values()[-1] for each in runs_at(trace, move) if each.passed]


def merge_into_factory(trace: Trace, made: Event, call: ir.Call, keyword: str | None) -> Fix | None:
    factory = made.node
    if not (keyword and isinstance(factory, ir.Call)) or factory.start != call.start:
        return None
    if made.given.keys() & {"requires_grad", "generator", "out", "pin_memory"}:
        return None
    if call.source is not trace.module.source or any(e.star == "**" for e in factory.arguments):
        return None
    edits = build.add_argument(factory, keyword), build.splice(call, factory.end, call.end, "")
    is_safe = made.name in CONSTANT_FACTORIES and _names_a_device(trace, call)
    return build.make_fix(f"pass `{keyword}`", *edits, safe=is_safe)
