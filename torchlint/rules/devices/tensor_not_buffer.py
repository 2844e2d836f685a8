from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import MISSING, NONE, Api, Class, Symbol, as_text, kind_of
from torchlint.facts.mismatches import (
    Cause,
    mismatches,
)
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.module import MODULE, is_module
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted, where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import LATER_DEVICE_ERROR
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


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
            _register(trace, kept, found.source),
        )


def _moves_its_own(kept: Event) -> bool:
    """`to` and `cuda` go through `_apply`, which a class may extend to its plain attributes."""
    lineage = getattr(kept.args.get("owner"), "lineage", ())
    return any(isinstance(each, Class) and "_apply" in each.slots for each in lineage)


def _is_refused(trace: Trace, kept: Event) -> bool:
    """A buffer needs a name that is free and is not mangled, and then holds only tensors."""
    owner, name = kept["owner"], as_text(kept["name"]) or ""
    lineage = getattr(owner, "lineage", ())
    is_taken = any(isinstance(each, Class) and name in each.slots for each in lineage)
    is_early = not any(e.receiver is owner for e in trace.find(MODULE) if e.index < kept.index)
    is_early &= Api(MODULE) in lineage[1:2]
    stores = (each for each in trace.assignments_to(name) if is_module(each["owner"]))
    values = (value for each in stores for value in members(each["value"]) if value != NONE)
    holds_other = any(kind_of(each) or not isinstance(each, (Tensor, Symbol)) for each in values)
    return is_taken or is_early or holds_other or name.startswith("__")


def _register(trace: Trace, kept: Event, tensor: Tensor) -> Fix | None:
    if tensor.requires_grad or kept["previous"] is not MISSING or _is_refused(trace, kept):
        return None
    match kept.node, ancestors(trace.module, kept.node)[:1]:
        case ir.Attribute() as target, [ir.Assign(targets=[_], value=ir.Node() as value) as whole]:
            opening = f'{target.value.text}.register_buffer("{target.name}", '
            is_bare = whole.end == value.end and "(" not in whole.text[: value.start - whole.start]
            return build.make_fix(
                "register it as a buffer",
                build.splice(whole, whole.start, value.start, opening) if is_bare else None,
                build.insert(whole, whole.end, ", persistent=False)"),
                safe=False,
            )
    return None
