from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Value
from torchlint.facts.absence import called_name
from torchlint.facts.graph import graph_behind, graph_of
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.facts.uses import consumers
from torchlint.libraries.pytorch.autograd import (
    BACKWARD,
    FLAG_OF_NON_LEAF,
    READ_GRAD,
    RETAIN_GRAD,
    SET_GRAD,
    SET_REQUIRES_GRAD,
)
from torchlint.rules.autograd.updates import cells_of, in_same_run
from torchlint.rules.autograd.wording import operation, subject
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise, warns


@rule(
    "TL232",
    "gradient-never-set",
    Severity.WARNING,
    on=READ_GRAD,
    remedy="keep a weight a leaf: set its flag last, and update it in place under `no_grad`; "
    "for a value in between, call `retain_grad()` before `backward`",
    symptom=warns("not a leaf Tensor is being accessed"),
)
def gradient_never_set(event: Event, trace: Trace) -> Iterator[Finding]:
    """`.grad` is read from a tensor that `backward` never gives one, so it is `None`.

    Only leaves that require grad keep their gradient. Scaling, reshaping or moving a leaf gives
    another tensor, and so does the update `w = w - lr * w.grad`.

    ## Bad
    ```python
    import torch

    weight = torch.randn(3, requires_grad=True) * 0.01
    weight.pow(2).sum().backward()
    print(weight.grad)
    ```

    ## Good
    ```python
    import torch

    weight = (torch.randn(3) * 0.01).requires_grad_()
    weight.pow(2).sum().backward()
    print(weight.grad)
    ```
    """
    tensor = event.receiver
    passes = [each for each in in_same_run(trace, event, BACKWARD) if each.index < event.index]
    if not isinstance(tensor, Tensor) or not passes or any("inputs" in e.given for e in passes):
        return
    if tensor.requires_grad and tensor.is_leaf is False:
        fact, exceptions = "is not a leaf", [RETAIN_GRAD, SET_GRAD, FLAG_OF_NON_LEAF]
    elif _is_plain_input(tensor, passes[-1]):
        fact, exceptions = "does not require grad", [SET_REQUIRES_GRAD, SET_GRAD]
    else:
        return
    if any(_may_be(each.receiver, tensor) for each in in_same_run(trace, event, *exceptions)):
        return
    tests = (each.node for each in in_same_run(trace, event, "operator.is"))
    if any(each.text.startswith(event.node.text) or each.contains(event.node) for each in tests):
        return  # the code asks whether there is one
    if _is_only_shown(trace, event):
        return
    made = origin(tensor)
    steps = (Step(made.node, f"{operation(made)} makes it here"),) if made else ()
    message = f"{subject(event)} {fact}, so its `grad` is `None`"
    if tensor.requires_grad:
        yield Finding(event.node, message, event, steps)
    else:  # torch gives no warning here
        remedy = "call `requires_grad_()` before the forward pass"
        yield Finding(
            event.node, message, event, steps, None, remedy, may_raise("NoneType", "graph")
        )


def _is_only_shown(trace: Trace, read: Event) -> bool:
    """Whether it is printed for comparison, by code that also reads the gradient of its leaf."""
    leaves = graph_of(read.receiver).leaves
    if not any(identity(each.receiver) in leaves for each in in_same_run(trace, read, READ_GRAD)):
        return False
    return [called_name(each) for each in consumers(trace, read, ())][:1] == ["print"]


def _is_plain_input(tensor: Tensor, backward: Event) -> bool:
    constants = graph_behind(backward).constants
    return not tensor.is_parameter and any(identity(each) is tensor.identity for each in constants)


def _may_be(other: Value, tensor: Tensor) -> bool:
    if not isinstance(other, Tensor) or other.is_inferred:
        return True
    return tensor.identity in {other.identity, *cells_of([other])}
