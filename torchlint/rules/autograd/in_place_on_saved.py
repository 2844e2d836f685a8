from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.autograd.saved import spoilt_saves
from torchlint.facts.trace import Trace
from torchlint.fixes.in_place import change_a_copy
from torchlint.rules.autograd.wording import operation, subject
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later


@file_rule(
    "TL221",
    "in-place-on-saved-tensor",
    Severity.ERROR,
    remedy="use the out-of-place form, or `clone()` the tensor first",
    symptom=raises_later("modified by an inplace operation", "graph"),
)
def in_place_on_saved(trace: Trace) -> Iterator[Finding]:
    """A tensor that the backward pass needs is changed in place.

    `relu`, `sigmoid` and `softmax` keep their output, and convolutions, linear layers and
    products keep their input. The forward pass runs; `backward` then raises an error that does not
    say which line is at fault.

    ## Bad
    ```python
    import torch

    x = torch.randn(8, 4)
    y = torch.nn.Linear(4, 4)(x).relu()
    y += x
    y.sum().backward()
    ```

    ## Good
    ```python
    import torch

    x = torch.randn(8, 4)
    y = torch.nn.Linear(4, 4)(x).relu()
    y = y + x
    y.sum().backward()
    ```
    """
    for keeper, change in spoilt_saves(trace):
        yield _finding(trace, keeper, change)


def _finding(trace: Trace, keeper: Event, change: Event) -> Finding:
    is_result = any(each is keeper.result for each in keeper.saves) and change.mutates is not None
    what = subject(change) if change.layer is None else f"the input of {operation(change)}"
    message = f"{what} is changed in place, but {operation(keeper)} needs it for the backward pass"
    steps = [Step(keeper.node, f"it is saved here{', as the result' * is_result}")]
    node = change.node
    if change.layer:
        steps.append(Step(change.node, "the layer overwrites it here"))
        node = change.layer.node
    if change.layer or "inplace" in change.given:
        remedy = "pass `inplace=False`, and use the result"
    elif (change.mutates and change.mutates.is_parameter) or change.grad_enabled is False:
        remedy = "change it after `backward`, or before the forward pass"
    else:
        remedy = None
    return Finding(node, message, change, tuple(steps), change_a_copy(trace, change, node), remedy)
