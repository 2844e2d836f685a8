from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.domain.values import Value
from torchlint.facts.shapes.division import true_division
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import floor_division, suffixed
from torchlint.libraries.pytorch.dtypes import NOT_AN_INDEX
from torchlint.rules.finding import Finding, Step
from torchlint.rules.operands import operation_in, origins, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import DTYPE_ERROR


@rule(
    "TL540",
    "float-index",
    Severity.ERROR,
    on=NOT_AN_INDEX,
    remedy="divide with `//`, or convert the index with `.long()`",
    symptom=DTYPE_ERROR,
)
def float_index(event: Event, trace: Trace) -> Iterator[Finding]:
    """An index is a float.

    Indices must be integers or masks. `/` gives floats even for integer tensors, as it has since
    torch 1.7, and so do `torch.zeros` and `torch.Tensor`.

    ## Bad
    ```python
    import torch

    beams = torch.rand(3, 7)
    best = torch.rand(60).topk(3).indices
    parents = beams[best / 20]
    ```

    ## Good
    ```python
    import torch

    beams = torch.rand(3, 7)
    best = torch.rand(60).topk(3).indices
    parents = beams[best // 20]
    ```
    """
    assert event.fault
    facts = event.fault.facts
    index = facts["index"]
    if _first_use(index, trace).node is not event.node:
        return
    like, division = presumed(index), true_division(index, trace)
    subject, kind = quoted(event, trace, index, "the index"), like.dtype if like else "a float"
    message = f"{subject} is {kind}, but {operation_in(event)} needs integers"
    steps, fix = origins(event, index, fact="dtype"), floor_division(division)
    remedy = "convert the index with `int`"
    if division:
        steps, remedy = (Step(division.node, "true division gives floats"),), "divide with `//`"
    elif like:
        fix = suffixed(event, index, ".long()")
        remedy = "convert positions with `.long()`, or a mask with `.bool()`"
    yield Finding(event.node, message, event, steps, fix, remedy)


def _first_use(index: Value, trace: Trace) -> Event:
    """One float index gives one finding, however many tensors it is used on."""
    uses = (each for each in trace.find(NOT_AN_INDEX) if not each.speculative)
    return next(each for each in uses if each.fault and each.fault.facts["index"] is index)
