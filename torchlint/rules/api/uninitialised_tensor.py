from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import as_text
from torchlint.facts.trace import Trace
from torchlint.facts.uninitialised import fills_others, first_read
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@rule(
    "TL105",
    "uninitialised-tensor",
    Severity.WARNING,
    on=(CONSTRUCTOR, "torch.empty"),
    remedy="make it with `torch.zeros` or `torch.randn`, or fill it with `nn.init`",
    symptom=shows("uninitialised"),
)
def uninitialised_tensor(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor from `torch.empty` or `Tensor(n, m)` is used before anything fills it.

    It holds whatever was in that memory: often zeros, sometimes huge numbers or NaN. So the program
    works on one run and diverges on the next.

    ## Bad
    ```python
    import torch

    bias = torch.nn.Parameter(torch.Tensor(4))
    output = torch.ones(2, 4) + bias
    ```

    ## Good
    ```python
    import torch

    bias = torch.nn.Parameter(torch.zeros(4))
    output = torch.ones(2, 4) + bias
    ```
    """
    made = event.result
    if not isinstance(made, Tensor) or 0 in made.shape.dims:
        return
    if event.op == CONSTRUCTOR and as_text(event["form"]) != "sizes":
        return
    read = first_read(event, made, trace)
    if read and (isinstance(event.region.entry.node, ir.Module) or fills_others(event, trace)):
        message = (
            f"`{event.node.text}` is uninitialised memory, and is read before anything fills it"
        )
        yield Finding(event.node, message, event, (Step(read.node, "it is read here"),))
