"""What the rules on `uint8` masks share."""

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.facts.provenance import made_at
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step


def byte_mask(event: Event, parameter: str, outcome: str) -> Iterator[Finding]:
    mask, written = event.args.get(parameter), event.given.get(parameter)
    like = presumed(mask) if mask else None
    if like and like.dtype == "uint8" and written:
        steps = tuple(Step(each, "it is made here") for each in made_at(mask, event))
        fix = build.make_fix("convert it", build.append(written, ".bool()"), safe=True)
        yield Finding(
            written, f"the mask `{written.text}` is uint8, which {outcome}", event, steps, fix
        )
