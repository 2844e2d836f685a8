from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.shapes.layouts import cause_of_disorder, is_written_through
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import use_reshape
from torchlint.libraries.pytorch.ops.views import NOT_CONTIGUOUS
from torchlint.rules.finding import Finding, Step
from torchlint.rules.operands import operation_in, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL527",
    "view-of-non-contiguous",
    Severity.ERROR,
    on=NOT_CONTIGUOUS,
    remedy="use `reshape`, which copies when it has to",
    symptom=raises("view size is not compatible", "shape"),
)
def view_of_non_contiguous(event: Event, trace: Trace) -> Iterator[Finding]:
    """`view` merges dimensions that are apart in memory.

    `transpose`, `permute` and slices change the strides and move no element, and elementwise
    operations keep that layout. `view` never copies, so it raises, unless the dimensions involved
    happen to have size 1.

    ## Bad
    ```python
    import torch

    heads = torch.rand(2, 4, 10, 8)
    merged = heads.transpose(1, 2).view(2, 10, 32)
    ```

    ## Good
    ```python
    import torch

    heads = torch.rand(2, 4, 10, 8)
    merged = heads.transpose(1, 2).reshape(2, 10, 32)
    ```
    """
    cause = cause_of_disorder(event.receiver)
    after = f" after {operation_in(cause)}" if cause else ""
    subject = quoted(event, trace, event.receiver)
    message = f"{subject} is not contiguous{after}, so `{event.name}` cannot merge its dimensions"
    steps = (Step(cause.node, "the layout in memory changes here"),) if cause else ()
    name = event.name.replace("view", "reshape")
    if is_written_through(event.node, trace):
        remedy = "make the tensor contiguous first: a write through `reshape` would go to a copy"
        yield Finding(event.node, message, event, steps, remedy=remedy)
        return
    fix = use_reshape(event, trace, name)
    yield Finding(
        event.node, message, event, steps, fix, f"use `{name}`, which copies when it has to"
    )
