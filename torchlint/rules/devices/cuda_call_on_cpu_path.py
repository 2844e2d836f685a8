from collections.abc import Iterator

from torchlint.facts.absence import called_name
from torchlint.facts.devices.fallback import cuda_only_calls
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import UNOBSERVABLE


@file_rule(
    "TL511",
    "cuda-call-on-cpu-path",
    Severity.ERROR,
    remedy="call it only if the device is a GPU",
    symptom=UNOBSERVABLE,
)
def cuda_call_on_cpu_path(trace: Trace) -> Iterator[Finding]:
    """A script falls back to the CPU, and then calls something that needs CUDA.

    `torch.cuda.synchronize` and its kin raise on a machine without a GPU. `empty_cache` and
    `memory_allocated` do not.

    ## Bad
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    product = torch.ones(2, 2, device=device) * 2
    torch.cuda.synchronize()
    ```

    ## Good
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    product = torch.ones(2, 2, device=device) * 2
    if device == "cuda":
        torch.cuda.synchronize()
    ```
    """
    for call, choice in cuda_only_calls(trace):
        message = (
            f"`{called_name(call)}` raises on the CPU, which {where(choice.node)} falls back to"
        )
        yield Finding(call.node, message, call, (Step(choice.node, "the device is chosen here"),))
