from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Const
from torchlint.facts.trace import Trace
from torchlint.fixes.build import append, make_fix
from torchlint.fixes.operands import invert_mask, is_always_refused
from torchlint.libraries.pytorch.ops.elementwise import BOOL_ARITHMETIC
from torchlint.rules.finding import Finding
from torchlint.rules.operands import origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import DTYPE_ERROR
from torchlint.syntax import ir

_AS_NUMBERS = "convert it with `.float()` or `.long()`; for masks, write `~a` or `a & ~b`"


@rule(
    "TL542",
    "bool-subtraction",
    Severity.ERROR,
    on=BOOL_ARITHMETIC,
    remedy="invert a mask with `~`, or convert it to a number type first",
    symptom=DTYPE_ERROR,
)
def bool_subtraction(event: Event, trace: Trace) -> Iterator[Finding]:
    """A bool tensor is subtracted or negated.

    Comparisons gave bytes before torch 1.2, and `1 - mask` inverted them. They give bools now, for
    which `-` raises.

    ## Bad
    ```python
    import torch

    tokens = torch.tensor([4, 9, 0])
    keep = 1 - (tokens == 0)
    ```

    ## Good
    ```python
    import torch

    tokens = torch.tensor([4, 9, 0])
    keep = ~(tokens == 0)
    ```
    """
    assert event.fault
    if (trace.torch_version or (2,)) < (1, 2):
        return
    facts = event.fault.facts
    mask, node = facts["mask"], event.node
    message = (
        f"{quoted(event, trace, mask, 'the mask')} is a bool tensor, for which `-` is not defined"
    )
    fix = None
    if (
        isinstance(node, ir.Binary)
        and isinstance(event.receiver, Const)
        and event.receiver.value == 1
    ):
        if event.receiver != Const(1):
            is_safe = is_always_refused(event, trace, mask)
            fix = make_fix("convert with `.float()`", append(node.right, ".float()"), safe=is_safe)
        else:
            fix = invert_mask(trace, event, node)
    yield Finding(
        node, message, event, origins(event, mask, fact="dtype"), fix, None if fix else _AS_NUMBERS
    )
