from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.control import may_coincide
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import MUTATION, Trace
from torchlint.rules.api.data_uses import (
    behind_data,
)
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
    access = behind_data(event.mutates) if event.mutates else None
    victim = access.receiver if access else None
    if not isinstance(victim, Tensor) or victim.is_parameter:
        return
    for backward in trace.find("torch.Tensor.backward"):
        if event.index < backward.index < event.region.entry.stop and may_coincide(event, backward):
            graph = upstream(
                backward.receiver, lambda v: getattr(v, "requires_grad", 0) is not False
            )
            for saver in filter(None, map(origin, graph)):
                if saver.index < event.index and any(
                    t.storage is victim.storage for t in saver.saves
                ):
                    name = trace.name_of(victim) or "the tensor"
                    message = f"`{name}` is changed through `.data` after autograd saved it"
                    steps = (
                        Step(saver.node, "autograd saves it here"),
                        Step(backward.node, "the changed values are used here"),
                    )
                    yield Finding(event.node, message, event, steps)
                    return
