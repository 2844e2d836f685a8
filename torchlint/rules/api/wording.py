"""Findings that several rules of this family word alike."""

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.operands import gets_positions, is_always_mask
from torchlint.rules.finding import Finding, Step


def byte_mask(event: Event, trace: Trace, parameter: str, outcome: str) -> Iterator[Finding]:
    mask, written = event.args.get(parameter), event.given.get(parameter)
    like = presumed(mask) if mask else None
    if like and like.dtype == "uint8" and written:
        steps = tuple(Step(each, "it is made here") for each in made_at(mask, event))
        is_safe = parameter == "mask" or is_always_mask(event, trace, parameter, written)
        edits = None if gets_positions(event, trace) else build.append(written, ".bool()")
        fix = build.make_fix("convert it", edits, safe=is_safe)
        yield Finding(
            written, f"the mask `{written.text}` is uint8, which {outcome}", event, steps, fix
        )
