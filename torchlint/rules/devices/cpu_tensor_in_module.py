from collections.abc import Iterator

from torchlint.facts.devices.mismatches import Cause, mismatches, written_as
from torchlint.facts.trace import Trace
from torchlint.fixes.moving import make_on_device
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted, where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import LATER_DEVICE_ERROR

_MOVE_IT = "move it to the device of the tensor that it meets, with `.to(other.device)`"


@file_rule(
    "TL503",
    "cpu-tensor-in-module",
    Severity.ERROR,
    remedy="make it on the device of the tensor that it meets, with `device=other.device`",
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
            make_on_device(trace, found, made),
            None if "device" in made.args and made.op != CONSTRUCTOR else _MOVE_IT,
        )
