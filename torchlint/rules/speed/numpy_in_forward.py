from collections.abc import Iterator

from torchlint.facts.exports import exports
from torchlint.facts.modules.instances import module_forward_around
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL907",
    "numpy-in-forward",
    Severity.ADVICE,
    remedy="use torch's own operations",
    opt_in=True,
)
def numpy_in_forward(trace: Trace) -> Iterator[Finding]:
    """`forward` hands a tensor to NumPy.

    The data goes to the host and back on each call, no gradient passes through, and tracing or
    exporting the model turns the result into a constant.

    ## Bad
    ```python
    import numpy as np
    import torch

    class Ranks(torch.nn.Module):
        def forward(self, x):
            return torch.from_numpy(np.argsort(x.detach().cpu().numpy()))
    ```

    ## Good
    ```python
    import torch

    class Ranks(torch.nn.Module):
        def forward(self, x):
            return torch.argsort(x)
    ```
    """
    for each in exports(trace):
        if module_forward_around(each.event.region):
            message = f"{each.reader} takes a tensor out of torch inside `forward`"
            yield Finding(each.event.node, message, each.event)
