from collections.abc import Iterator
from itertools import takewhile

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.caller_inputs import always_fails, is_known_tensor, keeps_type
from torchlint.facts.trace import Trace
from torchlint.fixes.build import insert, make_fix
from torchlint.libraries.pytorch.ops.joining import NOT_A_SEQUENCE
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir

_ONE_TENSOR = "drop the call if the parts are already joined, or pass them as `list(x)`"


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
    arguments = node.arguments[: len(given)] if isinstance(node, ir.Call) else []
    if len(given) > 1 and always_fails(trace, event) and not any(each.star for each in arguments):
        edits = insert(node, arguments[0].start, "[") + insert(node, arguments[-1].end, "]")
    is_safe = bool(given) and is_known_tensor(given[0].value) and bool(edits)
    fix = make_fix(
        "put them in a list", edits, safe=is_safe and keeps_type(trace, arguments[0].value)
    )
    message = f"{operation_in(event)} takes a list of tensors, but gets a tensor"
    yield Finding(node, message, event, fix=fix, remedy=None if len(given) > 1 else _ONE_TENSOR)
