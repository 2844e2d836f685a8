from collections.abc import Iterator
from itertools import takewhile

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.trace import Trace
from torchlint.fixes.build import insert, make_fix
from torchlint.libraries.pytorch.ops.joining import NOT_A_SEQUENCE
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.shapes.operands import operation_in
from torchlint.rules.symptom import raises
from torchlint.syntax import ir


@rule(
    "TL534",
    "tensors-not-in-a-sequence",
    Severity.ERROR,
    on=NOT_A_SEQUENCE,
    remedy="pass the tensors in one list or tuple",
    symptom=raises("TypeError", "type"),
)
def tensors_not_in_a_sequence(event: Event, trace: Trace) -> Iterator[Finding]:
    """`cat` or `stack` is given a tensor where it takes a list of them.

    The second argument is the dimension, not another tensor.

    ## Bad
    ```python
    import torch

    left, right = torch.rand(2, 3), torch.rand(2, 3)
    both = torch.cat(left, right)
    ```

    ## Good
    ```python
    import torch

    left, right = torch.rand(2, 3), torch.rand(2, 3)
    both = torch.cat([left, right])
    ```
    """
    passed = event.passed.positional if event.passed else []
    given = list(takewhile(lambda each: isinstance(each.value, Tensor), passed))
    node, edits = event.node, None
    if len(given) > 1 and isinstance(node, ir.Call) and all(each.node for each in given):
        first, last = node.arguments[0], node.arguments[len(given) - 1]
        edits = insert(node, first.start, "[") + insert(node, last.end, "]")
    message = f"{operation_in(event)} takes a list of tensors, but gets a tensor"
    yield Finding(node, message, event, fix=make_fix("put them in a list", edits, safe=True))
