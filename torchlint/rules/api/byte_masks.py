"""What the rules on `uint8` masks share."""

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.domain.values import NONE
from torchlint.facts.caller_inputs import is_known_tensor, keeps_dtype, runs_at
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.syntax import ir


def byte_mask(event: Event, trace: Trace, parameter: str, outcome: str) -> Iterator[Finding]:
    mask, written = event.args.get(parameter), event.given.get(parameter)
    like = presumed(mask) if mask else None
    if like and like.dtype == "uint8" and written:
        steps = tuple(Step(each, "it is made here") for each in made_at(mask, event))
        is_safe = parameter == "mask" or _is_always_mask(event, trace, parameter, written)
        edits = None if _gets_positions(event, trace) else build.append(written, ".bool()")
        fix = build.make_fix("convert it", edits, safe=is_safe)
        yield Finding(
            written, f"the mask `{written.text}` is uint8, which {outcome}", event, steps, fix
        )


def _is_always_mask(event: Event, trace: Trace, parameter: str, written: ir.Node) -> bool:
    """An index may be positions or a number for another caller, and `.bool()` would spoil it."""
    runs = runs_at(trace, event.node)
    is_seen = all(is_known_tensor(each.args.get(parameter, NONE)) for each in runs)
    return is_seen and keeps_dtype(trace, written)


def _gets_positions(event: Event, trace: Trace) -> bool:
    """Whether some run of the subscript has an index that is no mask."""
    indices = (each["index"] for each in runs_at(trace, event.node) if "index" in each.args)
    return any(getattr(presumed(each), "dtype", None) not in ("uint8", "bool") for each in indices)
