from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import suffixed
from torchlint.libraries.pytorch.dtypes import NOT_A_MASK
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import DTYPE_ERROR


@rule(
    "TL546",
    "mask-is-not-bool",
    Severity.ERROR,
    on=NOT_A_MASK,
    remedy="make the mask with a comparison, or convert it with `.bool()`",
    symptom=DTYPE_ERROR,
)
def mask_is_not_bool(event: Event, trace: Trace) -> Iterator[Finding]:
    """A mask holds numbers where bools are needed.

    `masked_fill`, `masked_select` and `where` take only bool masks, and `~`, `&` and `|` are not
    defined for floats. `torch.ones` and `tril` of it give floats.

    ## Bad
    ```python
    import torch

    future = torch.ones(4, 4).triu(1)
    scores = torch.rand(4, 4).masked_fill(future, -1e9)
    ```

    ## Good
    ```python
    import torch

    future = torch.ones(4, 4).triu(1).bool()
    scores = torch.rand(4, 4).masked_fill(future, -1e9)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    mask = facts["mask"]
    subject = quoted(event, trace, mask, "the mask")
    message = f"{operation_in(event)} needs a bool mask, but {subject} is {mask.dtype}"
    fix = suffixed(event, mask, ".bool()")
    yield Finding(event.node, message, event, origins(event, mask, fact="dtype"), fix)
