from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.graph import graph_behind
from torchlint.facts.layers import operation_name
from torchlint.facts.provenance import memory_of, origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.nn.losses import POINTWISE_LOSSES
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL411",
    "loss-against-itself",
    Severity.WARNING,
    on=POINTWISE_LOSSES,
    remedy="build the target on a copy, as in `target = output.detach().clone()`",
    symptom=shows("same_memory"),
)
def loss_against_itself(event: Event, trace: Trace) -> Iterator[Finding]:
    """A loss compares a tensor with itself, so it is zero and nothing is learnt.

    `target = output` makes no copy, and neither does `detach()`. What is then written into the
    target is written into the output too.

    ## Bad
    ```python
    import torch

    values = torch.nn.Linear(4, 2)(torch.randn(8, 4))
    target = values
    target[:, 0] = 1.0
    torch.nn.functional.mse_loss(values, target).backward()
    ```

    ## Good
    ```python
    import torch

    values = torch.nn.Linear(4, 2)(torch.randn(8, 4))
    target = values.detach().clone()
    target[:, 0] = 1.0
    torch.nn.functional.mse_loss(values, target).backward()
    ```
    """
    first, second = event.given.get("input"), event.given.get("target")
    if first is None or second is None:
        return
    if memory_of(event["input"]) is not memory_of(event["target"]) or not _is_written(event):
        return
    if any(event in graph_behind(each).events for each in trace.find(BACKWARD)):
        named = trace.assignments(event["target"])[-1:]
        yield Finding(
            event.node,
            f"`{first.text}` and `{second.text}` are one tensor, "
            f"so {operation_name(event)} is always zero",
            event,
            tuple(Step(each.node, "this makes no copy") for each in named),
        )


def _is_written(loss: Event) -> bool:
    """Whether the program has written into it, in the belief that there are two."""
    made = (origin(each) for each in loss.inputs)
    return any(each and each.name == "__setitem__" for each in made)
