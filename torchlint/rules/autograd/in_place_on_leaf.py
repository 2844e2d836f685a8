from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.leaves import applies_gradient, is_weight_update
from torchlint.facts.trace import MUTATION, Trace
from torchlint.fixes.build import make_fix
from torchlint.fixes.in_place import out_of_place, without_grad
from torchlint.libraries.pytorch.results import IN_PLACE_ON_LEAF
from torchlint.rules.autograd.wording import subject
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises

_NEW_TENSOR = "make a new tensor, as in `x = x + y`, or change a `clone()` of it"


@rule(
    "TL220",
    "in-place-on-leaf",
    Severity.ERROR,
    on=MUTATION,
    remedy="update it inside `with torch.no_grad():`",
    symptom=raises("leaf Variable that requires grad", "graph"),
)
def in_place_on_leaf(event: Event, trace: Trace) -> Iterator[Finding]:
    """A leaf that requires grad is changed in place while autograd is on.

    Autograd would lose the value that the gradient belongs to, so torch refuses. Hand-written
    updates and initialisers belong inside `torch.no_grad()`.

    ## Bad
    ```python
    import torch

    weight = torch.ones(3, requires_grad=True)
    weight.pow(2).sum().backward()
    weight -= 0.1 * weight.grad
    ```

    ## Good
    ```python
    import torch

    weight = torch.ones(3, requires_grad=True)
    weight.pow(2).sum().backward()
    with torch.no_grad():
        weight -= 0.1 * weight.grad
    ```
    """
    target = event.mutates
    if target is None or not event.grad_enabled:
        return
    is_refused = event.fault is not None and event.fault.kind == IN_PLACE_ON_LEAF
    may_train = target.is_parameter and target.requires_grad is None and not event.fault
    if is_refused or (may_train and applies_gradient(event)):
        kind = "a leaf" if target.is_leaf else "a view of a leaf"
        message = f"{subject(event, 'this')} is {kind} that requires grad, and is changed in place"
        if is_weight_update(event, target):
            yield Finding(event.node, message, event, fix=without_grad(event, trace))
        else:
            fix = make_fix("make a new tensor", out_of_place(trace, event), safe=False)
            yield Finding(event.node, message, event, fix=fix, remedy=_NEW_TENSOR)
