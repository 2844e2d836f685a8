from collections.abc import Iterator

from torchlint.domain.tensors import Tensor
from torchlint.facts.autograd.data_attribute import written_through
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.legacy import DATA
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL109",
    "data-update",
    Severity.ADVICE,
    remedy="work on the tensor itself, under `torch.no_grad()`",
    opt_in=True,
    symptom=shows("hidden_alias"),
)
def data_update(trace: Trace) -> Iterator[Finding]:
    """`.data` is used on a parameter, or to change a tensor in place.

    Initialisers and hand-written updates often do so, and they work. `torch.no_grad()` does the
    same and lets autograd notice when a value that it still needs is overwritten.

    ## Bad
    ```python
    import torch

    layer = torch.nn.Linear(4, 2)
    layer.weight.data.clamp_(-0.1, 0.1)
    ```

    ## Good
    ```python
    import torch

    layer = torch.nn.Linear(4, 2)
    with torch.no_grad():
        layer.weight.clamp_(-0.1, 0.1)
    ```
    """
    written = written_through(trace)
    for event in trace.find(DATA):
        is_parameter = isinstance(event.receiver, Tensor) and event.receiver.is_parameter
        if (is_parameter or event.node in written) and not event.speculative:
            yield Finding(event.node, f"`{event.node.text}` bypasses autograd's checks", event)
