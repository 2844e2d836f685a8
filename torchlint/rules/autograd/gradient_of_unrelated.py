from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Items
from torchlint.facts.autograd.leaves import is_made_after
from torchlint.facts.graph import carries_graph, outputs_of
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import GRAD
from torchlint.rules.autograd.wording import named
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL233",
    "gradient-of-unrelated-tensor",
    Severity.ERROR,
    on=GRAD,
    remedy="make the input require grad first, and compute the output from that very tensor",
    symptom=raises("differentiated Tensor", "graph"),
)
def gradient_of_unrelated(event: Event, trace: Trace) -> Iterator[Finding]:
    """`autograd.grad` is asked about a tensor that is not in the output's graph.

    Either the tensor does not require grad, or it was made after the output: a slice such as
    `x[:, 0]` is a new tensor, which nothing has been computed from.

    ## Bad
    ```python
    import torch

    x = torch.randn(8, 2, requires_grad=True)
    energy = x.pow(2).sum()
    (force,) = torch.autograd.grad(energy, x[:, 0])
    ```

    ## Good
    ```python
    import torch

    x = torch.randn(8, 2, requires_grad=True)
    energy = x.pow(2).sum()
    force = torch.autograd.grad(energy, x)[0][:, 0]
    ```
    """
    wanted, outputs = event["inputs"], outputs_of(event)
    if not isinstance(wanted, Items) or not wanted.exact or not outputs:
        return
    if any(carries_graph(each) is False for each in outputs):
        return
    for each in wanted.values:
        name = named(trace, each, "the input")
        if isinstance(each, Tensor) and each.requires_grad is False:
            yield Finding(event.node, f"{name} does not require grad, so it has no gradient", event)
        elif "allow_unused" not in event.given and is_made_after(each, outputs):
            message = f"{name} is made after the output, which therefore does not depend on it"
            yield Finding(event.node, message, event)
