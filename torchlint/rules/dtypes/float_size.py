from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import as_number
from torchlint.facts.shapes.division import true_division
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import floor_division
from torchlint.libraries.pytorch.shaping import FRACTIONAL_SIZE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.operands import operation_in
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL541",
    "float-size",
    Severity.ERROR,
    on=FRACTIONAL_SIZE,
    remedy="divide with `//`, or convert the size with `int`",
    symptom=raises("TypeError", "type"),
)
def float_size(event: Event, trace: Trace) -> Iterator[Finding]:
    """A size is a float.

    `/` gives a float in Python 3 even when the division comes out even, and torch takes only
    integers for sizes.

    ## Bad
    ```python
    import torch

    width = 64
    halves = torch.zeros(2, width / 2)
    ```

    ## Good
    ```python
    import torch

    width = 64
    halves = torch.zeros(2, width // 2)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    division, number = true_division(facts["size"], trace), as_number(facts["size"])
    size = "a float" if number is None else f"the float {number}"
    message = f"{operation_in(event)} needs integer sizes but gets {size}"
    steps = (Step(division.node, "true division gives a float"),) if division else ()
    yield Finding(event.node, message, event, steps, floor_division(division))
