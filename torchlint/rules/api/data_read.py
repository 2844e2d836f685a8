from collections.abc import Iterator

from torchlint.domain.events import ASSIGN
from torchlint.facts.autograd.data_attribute import (
    SUBSCRIPTS,
    indexed_as_scalar,
    is_activation,
    written_through,
)
from torchlint.facts.trace import Trace
from torchlint.fixes.graphs import detach_for_data
from torchlint.libraries.pytorch.legacy import DATA
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@file_rule(
    "TL107",
    "data-read",
    Severity.ADVICE,
    remedy="use `.detach()`",
    symptom=shows("hidden_alias"),
)
def data_read(trace: Trace) -> Iterator[Finding]:
    """`.data` is read where `.detach()` is meant.

    Both give the values without their graph. But autograd cannot see a later change through
    `.data`, and then computes wrong gradients where `.detach()` would raise. Parameters are left to
    TL109.

    ## Bad
    ```python
    import torch

    logits = torch.nn.Linear(4, 2)(torch.ones(3, 4))
    guess = logits.data.argmax(1)
    ```

    ## Good
    ```python
    import torch

    logits = torch.nn.Linear(4, 2)(torch.ones(3, 4))
    guess = logits.detach().argmax(1)
    ```
    """
    if not trace.find(DATA) or (trace.torch_version or (1,)) < (0, 4):
        return  # before 0.4, `.data` was how a `Variable` gave its tensor
    elsewhere = set(written_through(trace))
    for each in trace.find(*SUBSCRIPTS):
        if isinstance(each.node, ir.Subscript) and indexed_as_scalar(each, trace):
            elsewhere.add(each.node.value)
    elsewhere.update(each.node for each in trace.find(ASSIGN))
    for event in trace.find(DATA):
        node = event.node
        if (
            isinstance(node, ir.Attribute)
            and node not in elsewhere
            and not event.speculative
            and is_activation(event, trace)
        ):
            message = f"`.data` hides changes to `{node.value.text}` from autograd"
            yield Finding(node, message, event, fix=detach_for_data(event, node, trace))
