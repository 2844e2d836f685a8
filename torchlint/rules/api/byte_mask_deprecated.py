from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.rules.api.wording import byte_mask
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise, warns


@rule(
    "TL120",
    "byte-mask-deprecated",
    Severity.ADVICE,
    on=("torch.Tensor.__getitem__", "torch.Tensor.__setitem__", "torch.where"),
    remedy="make the mask with `dtype=torch.bool`, or call `.bool()`",
    symptom=warns("uint8") | may_raise("boolean masks", "dtype"),
)
def byte_mask_deprecated(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `uint8` tensor is used as an index or as the condition of `where`.

    It still acts as a mask, with a warning on every call. It never acts as a list of positions.

    ## Bad
    ```python
    import torch

    picked = torch.ones(3)[torch.ones(3, dtype=torch.uint8)]
    ```

    ## Good
    ```python
    import torch

    picked = torch.ones(3)[torch.ones(3, dtype=torch.bool)]
    ```
    """
    finds_positions = event.name == "where" and "input" not in event.given
    if (trace.torch_version or (2,)) >= (1, 2) and not finds_positions:
        parameter = "condition" if event.name == "where" else "index"
        yield from byte_mask(event, trace, parameter, "is deprecated")
