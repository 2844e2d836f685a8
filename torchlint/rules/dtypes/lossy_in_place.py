from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.facts.variables import rebinding_is_seen
from torchlint.fixes.build import make_fix, operand, replace
from torchlint.libraries.pytorch.dtypes import LOSSY_IN_PLACE
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import DTYPE_ERROR
from torchlint.syntax import ir

_AT_THE_SOURCE = "give the target a dtype that holds the result, where it is made"


@rule(
    "TL545",
    "lossy-in-place",
    Severity.ERROR,
    on=LOSSY_IN_PLACE,
    remedy="write the operation out of place, or make the target a float tensor",
    symptom=DTYPE_ERROR,
)
def lossy_in_place(event: Event, trace: Trace) -> Iterator[Finding]:
    """An operation in place gives a result that its target cannot hold.

    `x = x / 255` makes a new float tensor, but `x /= 255` must store the floats in `x`, and raises
    if that holds integers.

    ## Bad
    ```python
    import torch

    pixels = torch.zeros(4, 4, dtype=torch.uint8)
    pixels /= 255
    ```

    ## Good
    ```python
    import torch

    pixels = torch.zeros(4, 4, dtype=torch.uint8)
    pixels = pixels / 255
    ```
    """
    assert event.fault
    facts = event.fault.facts
    target, node = facts["target"], event.node
    message = (
        f"{operation_in(event)} gives {facts['dtype']}, which cannot be stored in place"
        f" in {quoted(event, trace, target)}, of {target.dtype}"
    )
    edits = None
    if isinstance(node, ir.AugmentedAssign) and _can_rebind(node, trace):
        name = node.target.text
        edits = replace(
            node, f"{name} = {name} {node.operator} {operand(node.value, node.operator)}"
        )
    fix = make_fix("make a new tensor", edits, safe=False)
    yield Finding(
        node,
        message,
        event,
        origins(event, target, fact="dtype"),
        fix,
        None if fix else _AT_THE_SOURCE,
    )


def _can_rebind(node: ir.AugmentedAssign, trace: Trace) -> bool:
    """The variable of a loop over tensors would take the result away with it."""
    if isinstance(node.target, ir.Name) and node.source is trace.module.source:
        return rebinding_is_seen(trace.module, node.target, node)
    return isinstance(node.target, ir.Attribute)
