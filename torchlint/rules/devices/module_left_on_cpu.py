from collections.abc import Iterator

from torchlint.domain.objects import Instance
from torchlint.facts.devices.unmoved_modules import unmoved_modules
from torchlint.facts.trace import Trace
from torchlint.fixes.moving import move_when_made
from torchlint.libraries.pytorch.wrappers import DISTRIBUTED
from torchlint.rules.devices.wording import how_it_arrived
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted, where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import DEVICE_ERROR
from torchlint.syntax import ir


@file_rule(
    "TL502",
    "module-left-on-cpu",
    Severity.ERROR,
    remedy="move the module with `.to(device)`, after its last layer is in place",
    symptom=DEVICE_ERROR,
)
def module_left_on_cpu(trace: Trace) -> Iterator[Finding]:
    """A module stays on the CPU while its input is on the GPU.

    Either the module was never moved, or a layer was put into it after the move: `to` moves only
    the layers that are there at the time. Loading a checkpoint with `map_location` moves nothing.
    Nor does `DistributedDataParallel`, which refuses such a module if it is given `device_ids`.

    ## Bad
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(4, 2)
    print(model(torch.randn(8, 4, device=device)))
    ```

    ## Good
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(4, 2).to(device)
    print(model(torch.randn(8, 4, device=device)))
    ```
    """
    for found, used, module, is_late in unmoved_modules(trace):
        event, steps = found.event, how_it_arrived(trace, found.moved, found.event)
        node = used if isinstance(used, ir.Call) else event.node
        name = trace.name_of(module or found.source)
        subject = f"`{name}`" if name else quoted(getattr(node, "callee", None), "a parameter")
        fix = None
        if isinstance(module, Instance):
            subject += f" (made at {where(module.node)})"
            subject += " was added after the model moved, so it" * is_late
            steps = (Step(module.node, "it is made on the CPU"), *steps)
            fix = move_when_made(trace, module)
        other = "`device_ids` names" if event.op == DISTRIBUTED else "its input is on"
        message = f"{subject} is on the CPU, but {other} {found.place}"
        yield Finding(node, message, event, steps, fix)
