"""What the rules on typed constructors share: their words, and their modern spelling."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import is_floating
from torchlint.domain.values import Items, Value, as_text
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR, LEGACY_TYPES
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_SET_TYPE = "torch.set_default_tensor_type"
_SHORT_DTYPES = {"int64": "long"}


def constructor_name(event: Event) -> str:
    return (as_text(event["type"]) or "").removeprefix("torch.")


def sole_argument(event: Event) -> Value | None:
    given = event["args"]
    return given.values[0] if isinstance(given, Items) and given.count == 1 else None


def is_sample(event: Event) -> bool:
    """An element that `__getitem__` picks is data for every caller, and never meant as a size."""
    written, function = event.given.get("args"), event.region.function
    is_element = isinstance(written, ir.Subscript) and written.index.text in event.region.parameters
    return is_element and function is not None and function.node.name == "__getitem__"


def unknown_sample(event: Event) -> ir.Node | None:
    """The argument, if it is a sample of unknown type."""
    return event.given["args"] if as_text(event["form"]) == "unknown" and is_sample(event) else None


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
        safe=safe,
    )


def _device(name: str, trace: Trace) -> str | None:
    """A typed constructor ignores the default device, which its successors follow."""
    if ".cuda." in name:
        return "cuda"
    entered = (each for each in ir.walk(trace.module) if isinstance(each, ir.WithItem))
    is_moved = trace.find("torch.set_default_device", _SET_TYPE) or any(
        each.node is item.manager for item in entered for each in trace.find("torch.device")
    )
    return "cpu" if is_moved and name != CONSTRUCTOR else None
