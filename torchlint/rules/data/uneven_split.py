from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import UNEVEN_SPLIT
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL620",
    "uneven-split",
    Severity.ERROR,
    on=UNEVEN_SPLIT,
    remedy="compute the last size as what the others leave, or pass fractions",
    symptom=raises("Sum of input lengths", "shape"),
)
def uneven_split(event: Event, trace: Trace) -> Iterator[Finding]:
    """The sizes given to `random_split` do not add up to the length of the dataset.

    Two sizes that are each rounded down often lose one sample.

    ## Bad
    ```python
    import torch

    rows = torch.utils.data.TensorDataset(torch.rand(11, 3))
    parts = torch.utils.data.random_split(rows, [int(0.8 * 11), int(0.2 * 11)])
    ```

    ## Good
    ```python
    import torch

    rows = torch.utils.data.TensorDataset(torch.rand(11, 3))
    parts = torch.utils.data.random_split(rows, [0.8, 0.2])
    ```
    """
    assert event.fault
    sizes, total = event.fault.facts["sizes"], event.fault.facts["total"]
    yield Finding(
        event.node,
        f"the sizes {sizes} add up to {sum(sizes)}, but the dataset has {total} samples",
        event,
    )
