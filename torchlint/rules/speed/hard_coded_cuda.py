from collections.abc import Iterator

from torchlint.facts.devices.choices import device_choice, is_conditional
from torchlint.facts.trace import Trace
from torchlint.fixes.moving import use_chosen_device
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax import ir


@file_rule(
    "TL909",
    "hard-coded-cuda",
    Severity.ADVICE,
    remedy="move it with `.to(device)`",
    opt_in=True,
)
def hard_coded_cuda(trace: Trace) -> Iterator[Finding]:
    """`.cuda()` is called in a file that chooses its device.

    The file means to run without a GPU too, and this line raises there.

    ## Bad
    ```python
    import torch

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    x = torch.ones(3).cuda()
    ```

    ## Good
    ```python
    import torch

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    x = torch.ones(3).to(device)
    ```
    """
    moves = trace.find("torch.Tensor.cuda", f"{MODULE}.cuda")
    choice = device_choice(trace.module) if moves else None
    if choice is None:
        return
    for event in moves:
        call, target = event.node, choice.targets[0]
        is_own = call.source is trace.module.source
        if isinstance(call, ir.Call) and is_own and not is_conditional(trace, event):
            yield Finding(
                call,
                f"`.cuda()` ignores `{target.text}`, and raises without a GPU",
                event,
                (Step(choice, "the device is chosen here"),),
                use_chosen_device(trace, call, target),
            )
