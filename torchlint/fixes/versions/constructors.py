"""The modern spelling of a typed constructor."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import is_floating
from torchlint.domain.values import as_text
from torchlint.facts.caller_inputs import rests_on_machine
from torchlint.facts.trace import Trace, once
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR, LEGACY_TYPES
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_SET_TYPE = "torch.set_default_tensor_type"
_SHORT_DTYPES = {"int64": "long"}


def modernised(event: Event, trace: Trace, function: str, *, safe: bool) -> Fix | None:
    """Call `torch.<function>` with the constructor's dtype and device."""
    call, name = event.node, as_text(event["type"]) or ""
    if not isinstance(call, ir.Call) or call.source is not trace.module.source:
        return None
    if names_in(trace.module).called(call) != name:  # a variable may hold another type elsewhere
        return None
    dtype = "float32" if name == CONSTRUCTOR else LEGACY_TYPES[name][0]
    if (trace.torch_version or (1,)) < (1,) or (
        call.keyword("requires_grad") and not is_floating(dtype)
    ):
        return None
    callee = spell(trace.module, call, f"torch.{function}")
    is_default = name == CONSTRUCTOR and trace.find("torch.set_default_dtype", _SET_TYPE)
    word = "get_default_dtype" if is_default else _SHORT_DTYPES.get(dtype, dtype)
    kind = spell(trace.module, call, f"torch.{word}")
    if callee is None or kind is None:
        return None
    keywords = [f"dtype={kind.text}{'()' if is_default else ''}"] * (not call.keyword("dtype"))
    if not call.keyword("device") and (device := _device(name, trace)):
        keywords.append(f'device="{device}"')
    return build.make_fix(
        f"use `torch.{function}`",
        build.replace(call.callee, callee.text),
        build.add_argument(call, ", ".join(keywords)) if keywords else (),
        callee.edits,
        kind.edits,
        safe=safe and not rests_on_machine(trace, call),
    )


def _device(name: str, trace: Trace) -> str | None:
    """A typed constructor ignores the default device, which its successors follow."""
    if ".cuda." in name:
        return "cuda"
    return "cpu" if name != CONSTRUCTOR and _changes_default_device(trace) else None


@once
def _changes_default_device(trace: Trace) -> bool:
    entered = (each for each in ir.walk(trace.module) if isinstance(each, ir.WithItem))
    devices = trace.find("torch.device")
    named = (each for made in devices for each in trace.assignments(made.result))
    spellings = {each.node.text for each in (*devices, *named)}
    return bool(trace.find("torch.set_default_device", _SET_TYPE)) or any(
        item.manager.text in spellings for item in entered
    )
