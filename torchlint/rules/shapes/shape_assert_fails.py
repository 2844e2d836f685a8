from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.sizes.values import statement_at
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.stated import FAILED_ASSERT
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL578",
    "shape-assert-fails",
    Severity.ERROR,
    on=FAILED_ASSERT,
    remedy="give it a tensor of the shape that it asks for",
    symptom=raises("AssertionError", "shape"),
)
def shape_assert_fails(event: Event, trace: Trace) -> Iterator[Finding]:
    """An `assert` on a tensor's sizes fails.

    The sizes that reach it are known, and are not those that it asks for. An assert that may hold
    is taken to hold, so it also tells torchlint the shape of an unknown tensor.

    ## Bad
    ```python
    import torch

    images = torch.rand(8, 32, 32, 3)
    assert images.shape[1] == 3
    ```

    ## Good
    ```python
    import torch

    images = torch.rand(8, 32, 32, 3).permute(0, 3, 1, 2)
    assert images.shape[1] == 3
    ```
    """
    measured = event.fault.facts["measured"] if event.fault else {}
    shapes = " and ".join(f"`{name}` is {shape}" for name, shape in measured.items())
    yield Finding(statement_at(trace, event.node), f"this assert fails: {shapes}", event)
