from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.data_attribute import corrupted_by
from torchlint.facts.trace import MUTATION, Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL108",
    "data-write-corrupts-gradient",
    Severity.WARNING,
    on=MUTATION,
    remedy="compute a new tensor out of place, or change it after `backward`",
    symptom=shows("saved_tensor_changed"),
)
def data_write(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor that autograd has saved is changed through `.data` before the backward pass.

    Autograd does not notice the change, and computes the gradients from the new values. They are
    wrong, and nothing raises.

    ## Bad
    ```python
    import torch

    weight = torch.ones(3, requires_grad=True)
    output = weight.sigmoid()
    output.data.zero_()
    output.sum().backward()
    ```

    ## Good
    ```python
    import torch

    weight = torch.ones(3, requires_grad=True)
    output = weight.sigmoid()
    output.sum().backward()
    output = torch.zeros_like(output)
    ```
    """
    if found := corrupted_by(trace, event):
        victim, saver, backward = found
        name = trace.name_of(victim) or "the tensor"
        steps = (
            Step(saver.node, "autograd saves it here"),
            Step(backward.node, "the changed values are used here"),
        )
        yield Finding(
            event.node, f"`{name}` is changed through `.data` after autograd saved it", event, steps
        )
