from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import as_text
from torchlint.facts.trace import Trace
from torchlint.facts.versions.constructors import constructor_name
from torchlint.fixes.versions.constructors import modernised
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises, shows


@rule(
    "TL102",
    "element-taken-for-size",
    Severity.WARNING,
    on=CONSTRUCTOR,
    remedy="use `torch.as_tensor` with a `dtype`",
    symptom=shows("taken_for_size") | raises("negative dim|must be a sequence", "type"),
)
def element_taken_for_size(event: Event, trace: Trace) -> Iterator[Finding]:
    """A typed constructor takes an integer from an array for a size, and returns garbage.

    `LongTensor(labels[i])` with a label of 3 is not the number 3. It is three uninitialised
    numbers.

    ## Bad
    ```python
    import numpy as np
    import torch

    labels = np.array([3, 1, 2])
    label = torch.LongTensor(labels[0])
    ```

    ## Good
    ```python
    import numpy as np
    import torch

    labels = np.array([3, 1, 2])
    label = torch.as_tensor(labels[0], dtype=torch.long)
    ```
    """
    if as_text(event["form"]) == "element" and (written := event.given.get("args")):
        message = (
            f"`{constructor_name(event)}` takes the integer `{written.text}` for a size, "
            "and returns uninitialised memory"
        )
        yield Finding(
            event.node, message, event, fix=modernised(event, trace, "as_tensor", safe=False)
        )
