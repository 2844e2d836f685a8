from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import NONE
from torchlint.facts.devices.mismatches import Cause, mismatches
from torchlint.facts.objects import defines
from torchlint.facts.trace import Trace
from torchlint.fixes.buffers import register_buffer
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted, where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import LATER_DEVICE_ERROR


@file_rule(
    "TL504",
    "tensor-not-buffer",
    Severity.ERROR,
    remedy="register it with `register_buffer`, or as an `nn.Parameter` if it is trained",
    symptom=LATER_DEVICE_ERROR,
)
def tensor_not_buffer(trace: Trace) -> Iterator[Finding]:
    """A module holds a tensor as a plain attribute, so the tensor stays on the CPU.

    `to` and `cuda` move only parameters and buffers. The fix registers a buffer that is not
    persistent, so that existing checkpoints still load.

    ## Bad
    ```python
    import torch


    class Shift(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.offsets = torch.ones(8)

        def forward(self, x):
            return x + self.offsets
    ```

    ## Good
    ```python
    import torch


    class Shift(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("offsets", torch.ones(8), persistent=False)

        def forward(self, x):
            return x + self.offsets
    ```
    """
    for found in mismatches(trace, Cause.ATTRIBUTE):
        kept, use = found.kept or found.event, found.event
        if _moves_its_own(kept):
            continue
        yield Finding(
            kept.node,
            f"{quoted(kept.node, 'this tensor')} is not a buffer, so it stays on the CPU "
            f"and meets a tensor on {found.place} at {where(use.node)}",
            use,
            (Step(use.node, "the two devices meet here"),),
            register_buffer(trace, kept, found.source),
        )


def _moves_its_own(kept: Event) -> bool:
    """`to` and `cuda` go through `_apply`, which a class may extend to its plain attributes."""
    return defines(kept.args.get("owner", NONE), "_apply")
