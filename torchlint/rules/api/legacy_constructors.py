"""What the rules on typed constructors share: their words, and their modern spelling."""

from torchlint.domain.events import Event
from torchlint.domain.values import Items, Value, as_text
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR, LEGACY_TYPES
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_SHORT_DTYPES = {"int64": "long"}


def constructor_name(event: Event) -> str:
    return (as_text(event["type"]) or "").removeprefix("torch.")


def sole_argument(event: Event) -> Value | None:
    given = event["args"]
    return given.values[0] if isinstance(given, Items) and given.count == 1 else None


def modernised(event: Event, trace: Trace, function: str, *, safe: bool) -> Fix | None:
    """Call `torch.<function>` with the constructor's dtype and device."""
    call, name = event.node, as_text(event["type"]) or ""
    if not isinstance(call, ir.Call) or call.source is not trace.module.source:
        return None
    if names_in(trace.module).called(call) != name:  # a variable may hold another type elsewhere
        return None
    dtype = "float32" if name == CONSTRUCTOR else LEGACY_TYPES[name][0]
    callee = spell(trace.module, call, f"torch.{function}")
    kind = spell(trace.module, call, f"torch.{_SHORT_DTYPES.get(dtype, dtype)}")
    if callee is None or kind is None:
        return None
    keywords = [f"dtype={kind.text}"] * (not call.keyword("dtype"))
    keywords += ['device="cuda"'] * (".cuda." in name and not call.keyword("device"))
    return build.make_fix(
        f"use `torch.{function}`",
        build.replace(call.callee, callee.text),
        build.add_argument(call, ", ".join(keywords)) if keywords else (),
        callee.edits,
        kind.edits,
        safe=safe,
    )
