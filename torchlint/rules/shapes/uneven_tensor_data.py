from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import items_of
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, rename_attribute
from torchlint.libraries.pytorch.ops.factories import UNEVEN_DATA
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.names import names_in


@rule(
    "TL535",
    "uneven-tensor-data",
    Severity.ERROR,
    on=UNEVEN_DATA,
    remedy="join tensors with `torch.stack`, and pad rows to one length",
    symptom=raises("ValueError|TypeError", "shape"),
)
def uneven_tensor_data(event: Event, trace: Trace) -> Iterator[Finding]:
    """`torch.tensor` is given a list of tensors, or rows of different lengths.

    It reads each tensor in a list as a single number, and needs nested lists to form a full grid.

    ## Bad
    ```python
    import torch

    rows = [torch.rand(3), torch.rand(3)]
    table = torch.tensor(rows)
    ```

    ## Good
    ```python
    import torch

    rows = [torch.rand(3), torch.rand(3)]
    table = torch.stack(rows)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    name, node = operation_in(event), event.node
    if lengths := facts.get("lengths"):
        yield Finding(
            node,
            f"{name} gets rows of {lengths[0]} and of {lengths[-1]} items",
            event,
            remedy="pad the rows to one length",
        )
        return
    row, edits = facts["row"], None
    rows = items_of(event.receiver)
    is_flat = rows is not None and all(isinstance(each, Tensor) for each in rows.values)
    is_function = names_in(trace.module).called(node) in ("torch.tensor", "torch.as_tensor")
    if (
        is_flat
        and is_function
        and isinstance(node, ir.Call)
        and isinstance(node.callee, ir.Attribute)
    ):
        is_plain = len(node.arguments) == 1 and not node.arguments[0].keyword
        edits = rename_attribute(node.callee, "stack") if is_plain else None
    message = f"{name} cannot read a list of tensors of shape {row.shape}"
    fix = make_fix("use `stack`", edits, safe=False)
    yield Finding(node, message, event, origins(event, row), fix, "join them with `torch.stack`")
