from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.shapes import exceeds_one
from torchlint.domain.tensors import presumed
from torchlint.domain.values import NONE
from torchlint.facts.autograd.terms import unreduced_loss
from torchlint.facts.graph import carries_graph
from torchlint.facts.provenance import subject_node
from torchlint.facts.trace import Trace
from torchlint.fixes.build import append, make_fix
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.rules.autograd.wording import subject
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL231",
    "backward-of-non-scalar",
    Severity.ERROR,
    on=(BACKWARD, GRAD),
    remedy="reduce the loss with `mean()` or `sum()`, or pass the gradient of each element",
    symptom=raises("only for scalar outputs", "shape"),
)
def backward_of_non_scalar(event: Event, trace: Trace) -> Iterator[Finding]:
    """`backward` is called on a tensor of several elements, with no gradient given.

    Autograd can start on its own only from a single number. A loss made with `reduction="none"`
    has one for each sample.

    ## Bad
    ```python
    import torch

    errors = torch.nn.Linear(4, 1)(torch.randn(8, 4)).pow(2)
    errors.backward()
    ```

    ## Good
    ```python
    import torch

    errors = torch.nn.Linear(4, 1)(torch.randn(8, 4)).pow(2)
    errors.mean().backward()
    ```
    """
    loss = presumed(event.receiver)
    if not loss or event.fault or event["gradient"] != NONE or carries_graph(loss) is False:
        return
    written, unreduced = subject_node(event), unreduced_loss(event.receiver)
    if written is None and unreduced is None:  # `engine.backward(losses)` may reduce them itself
        return
    if any(map(exceeds_one, loss.shape.dims)) and guards.follows_defaults(event.guard):
        fact = f"has shape {loss.shape}"
    elif unreduced and (loss.shape.open or any(each != 1 for each in loss.shape.dims)):
        fact = "has a value for each sample"
    else:
        return
    message = f"{subject(event, 'the loss')} {fact}, but a backward pass starts from a scalar"
    steps: tuple[Step, ...] = ()
    if unreduced:
        place = unreduced.layer.node if unreduced.layer else unreduced.node
        steps = (Step(place, "this loss is not reduced"),)
    method = "mean" if event.op == BACKWARD else "sum"
    fix = make_fix(
        f"take the {method}", append(written, f".{method}()") if written else None, safe=False
    )
    yield Finding(event.node, message, event, steps, fix)
