from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.tensors import Place, presumed
from torchlint.domain.values import Cell, Const, Value
from torchlint.facts.control import calls_around
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR
from torchlint.libraries.pytorch.nn.module import STAND_IN, is_module, parameters
from torchlint.rules.devices.mismatches import Cause, Mismatch, mismatches, written_as
from torchlint.rules.devices.spelling import device_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted, where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import LATER_DEVICE_ERROR
from torchlint.syntax import ir


@file_rule(
    "TL503",
    "cpu-tensor-in-module",
    Severity.ERROR,
    remedy="make it on the device of the input, with `device=x.device`",
    symptom=LATER_DEVICE_ERROR,
)
def cpu_tensor_in_module(trace: Trace) -> Iterator[Finding]:
    """A method of a module makes a tensor on the CPU, and combines it with the module's own.

    `torch.zeros`, `torch.arange` and the like make CPU tensors wherever the module is. The module
    works on the CPU, and raises once somebody moves it to a GPU. A script that runs its modules
    and never moves anything is not reported.

    ## Bad
    ```python
    import torch


    class Noisy(torch.nn.Module):
        def forward(self, x):
            return x + torch.randn(8)
    ```

    ## Good
    ```python
    import torch


    class Noisy(torch.nn.Module):
        def forward(self, x):
            return x + torch.randn(8, device=x.device)
    ```
    """
    for found in mismatches(trace, Cause.MADE_INSIDE):
        made, use = found.source.origin or found.event, found.event
        name = trace.name_of(found.source)
        subject = f"`{name}`" if name else quoted(made.node, "this tensor")
        partner = quoted(written_as(use, found.moved), "a tensor")
        is_same_line = made.node.source is use.node.source and made.node.line == use.node.line
        place = "" if is_same_line else f" at {where(use.node)}"
        yield Finding(
            made.node,
            f"{subject} is made on the CPU, but meets {partner} on {found.place}{place}",
            use,
            () if is_same_line else (Step(use.node, "the two devices meet here"),),
            _made_in_place(trace, found, made),
        )


def _is_on_device(value: Value) -> bool:
    like = presumed(value)
    return like is not None and like.device in (Place.GPU, Place.MODULE)


def _device_at(trace: Trace, found: Mismatch, made: Event) -> str | None:
    """The device of a tensor that is in reach, or else that of the module's parameters."""
    region = next(iter(calls_around(made)), None)
    if region is None or region.function is None:
        return None
    if found.event.node.contains(made.node) and (
        device := device_of(written_as(found.event, found.moved))
    ):
        return device
    earlier = [each for each in trace.find(ASSIGN) if region.start <= each.index < made.index]
    for name, value in region.parameters.items():
        later = [each["value"] for each in earlier if each["name"] == Const(name)]
        if all(map(_is_on_device, (value, *later))):
            return f"{name}.device"
    owner = region.receiver
    if region.function.node.name == "__init__" or not (
        isinstance(owner, Cell) and is_module(owner)
    ):
        return None
    has_own = STAND_IN not in owner.slots and any(each.origin for each in parameters(owner))
    return f"next({next(iter(region.parameters))}.parameters()).device" if has_own else None


def _made_in_place(trace: Trace, found: Mismatch, made: Event) -> Fix | None:
    node, device = made.node, _device_at(trace, found, made)
    if device is None or not isinstance(node, ir.Call) or "device" in made.given:
        return None
    if "device" in made.args and made.op != CONSTRUCTOR:  # the legacy ones refuse a GPU
        edits = build.add_argument(node, f"device={device}")
    elif found.source.requires_grad or any(
        each.origin and each.origin.mutates and each.origin.dropped for each in found.history
    ):
        return None
    else:
        edits = build.append(node, f".to({device})")
    return build.make_fix(f"make it on `{device}`", edits, safe=True)
