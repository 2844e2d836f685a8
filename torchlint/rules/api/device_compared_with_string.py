import re
from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Device
from torchlint.domain.values import as_text
from torchlint.facts.absence import attributes_in
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_DEVICE = re.compile(r"(cpu|cuda|mps|xpu|meta)(:\d+)?")


@rule(
    "TL117",
    "device-compared-with-string",
    Severity.WARNING,
    on=("operator.eq", "operator.ne"),
    remedy="compare `device.type`",
    symptom=shows("device_against_text"),
)
def device_compared_with_string(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `torch.device` is compared with a string, which it never equals.

    `device == "cuda"` is false on every machine, so the branch for the GPU never runs.

    ## Bad
    ```python
    import torch

    device = torch.device("cpu")
    workers = 0 if device == "cpu" else 4
    ```

    ## Good
    ```python
    import torch

    device = torch.device("cpu")
    workers = 0 if device.type == "cpu" else 4
    ```
    """
    for side, other in (("left", "right"), ("right", "left")):
        written, text = event.given.get(side), as_text(event[other])
        if not isinstance(event.given.get(other), ir.Literal) or not _DEVICE.fullmatch(text or ""):
            continue  # as `device == "auto"`, in a function that takes both forms
        if (
            isinstance(event[side], Device)
            and written
            and text
            and not _has_alternative(event, trace)
        ):
            outcome = "never" if event.name == "eq" else "always"
            edits = (
                build.append(written, ".type")
                if ":" not in text and _is_always_device(event, side, trace)
                else None
            )
            message = f"`{written.text}` is a `torch.device`, so this test {outcome} holds"
            yield Finding(
                event.node,
                message,
                event,
                fix=build.make_fix("compare its type", edits, safe=False),
                remedy=f'compare it with `torch.device("{text}")`' if ":" in text else None,
            )


def _has_alternative(event: Event, trace: Trace) -> bool:
    """As in `device == "cpu" or device.type == "cpu"`, which serves both forms."""
    tests = [
        each for each in ancestors(trace.module, event.node)[:1] if isinstance(each, ir.Logical)
    ]
    uses = trace.find("torch.device", "torch.device.type")
    return any(test.contains(each.node) for test in tests for each in uses) or any(
        "type" in attributes_in(each) for each in tests
    )


def _is_always_device(event: Event, side: str, trace: Trace) -> bool:
    here = (each for each in trace.find(event.op) if each.node is event.node)
    return all(isinstance(each[side], Device) for each in here)
