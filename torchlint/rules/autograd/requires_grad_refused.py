from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.freezing import detach_instead
from torchlint.libraries.pytorch.autograd import FLAG_OF_INTEGERS, FLAG_OF_NON_LEAF
from torchlint.rules.autograd.wording import operation, subject
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL203",
    "requires-grad-refused",
    Severity.ERROR,
    on=(FLAG_OF_NON_LEAF, FLAG_OF_INTEGERS),
    remedy="use `detach()` to cut it from the graph, or `retain_grad()` to see its gradient",
    symptom=raises("requires_grad flags of leaf|can require grad", "graph", "dtype"),
)
def requires_grad_refused(event: Event, trace: Trace) -> Iterator[Finding]:
    """`requires_grad` is set on a tensor that cannot take it.

    Only a leaf has a flag of its own: a computed tensor requires a gradient because its inputs
    do. Integer and boolean tensors cannot have gradients at all.

    ## Bad
    ```python
    import torch

    target = torch.nn.Linear(4, 1)(torch.randn(8, 4))
    target.requires_grad = False
    ```

    ## Good
    ```python
    import torch

    target = torch.nn.Linear(4, 1)(torch.randn(8, 4))
    target = target.detach()
    ```
    """
    like, made = presumed(event.receiver), origin(event.receiver)
    if like and event.fault and event.fault.kind == FLAG_OF_INTEGERS:
        message = f"{subject(event)} is {like.dtype}, and only floating-point tensors require grad"
        remedy = "leave the flag off, or convert the tensor with `float()` first"
        yield Finding(event.node, message, event, remedy=remedy)
        return
    steps = (Step(made.node, f"{operation(made)} computes it here"),) if made else ()
    message = f"{subject(event)} is computed from tensors that require grad, so its flag is fixed"
    yield Finding(event.node, message, event, steps, detach_instead(event, trace))
