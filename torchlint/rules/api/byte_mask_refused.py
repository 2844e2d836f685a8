from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.handlers import is_caught
from torchlint.facts.trace import Trace
from torchlint.rules.api.wording import byte_mask
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL119",
    "byte-mask-refused",
    Severity.ERROR,
    on=("torch.masked_fill", "torch.masked_select", "torch.masked_scatter"),
    remedy="make the mask with `dtype=torch.bool`, or call `.bool()`",
    symptom=raises("(?i)bool", "dtype"),
)
def byte_mask_refused(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `uint8` mask is given to an operation that needs `bool`.

    Masks were bytes before torch 1.2. Today `masked_fill` and its kin raise on them.

    ## Bad
    ```python
    import torch

    scores = torch.ones(3).masked_fill(torch.ones(3, dtype=torch.uint8), 0)
    ```

    ## Good
    ```python
    import torch

    scores = torch.ones(3).masked_fill(torch.ones(3, dtype=torch.bool), 0)
    ```
    """
    if (trace.torch_version or (3,)) >= (2, 1) and not is_caught(trace, event, RuntimeError):
        yield from byte_mask(event, trace, "mask", f"`{event.name}` refuses")
