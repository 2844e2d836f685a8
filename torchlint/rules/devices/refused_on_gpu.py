from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.devices.moves import is_on_gpu_path
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.ops.algebra import INTEGER_PRODUCT
from torchlint.libraries.pytorch.placement import NEEDS_CPU
from torchlint.rules.devices.wording import how_it_arrived
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL508",
    "refused-on-gpu",
    Severity.ERROR,
    on=(NEEDS_CPU, INTEGER_PRODUCT),
    remedy="give it a tensor on the CPU",
    symptom=raises("cannot pin|expected .* to be on CPU", "device"),
)
def refused_on_gpu(event: Event, trace: Trace) -> Iterator[Finding]:
    """An operation that works on the CPU is given a tensor on the GPU, and CUDA refuses it.

    CUDA has no matrix products of integers. Only CPU memory can be pinned, and `tensor_split`
    reads its positions on the CPU.

    ## Bad
    ```python
    import torch

    edges = torch.ones(4, 4, dtype=torch.long).cuda()
    print(edges @ edges)
    ```

    ## Good
    ```python
    import torch

    edges = torch.ones(4, 4, dtype=torch.long).cuda()
    print(edges.float() @ edges.float())
    ```
    """
    fault = event.fault
    if not (fault and fault.parameter and is_on_gpu_path(trace, event)):
        return
    subject = quoted(event.given.get(fault.parameter), "this tensor")
    steps = how_it_arrived(trace, event[fault.parameter], event)
    if fault.kind == NEEDS_CPU:
        message = f"`{event.name}` needs {subject} on the CPU, but it is on the GPU"
        yield Finding(event.node, message, event, steps)
    else:
        yield Finding(
            event.node,
            f"CUDA has no `{event.name}` for {fault.facts['dtype']}, but {subject} is on the GPU",
            event,
            steps,
            remedy="convert both factors with `.float()`, or multiply them on the CPU",
            symptom=raises("not implemented for", "device", "dtype"),
        )
