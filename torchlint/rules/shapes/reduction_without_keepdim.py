from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.shapes.reductions import lines_up_anyway, lost_dimension
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import keep_dimension
from torchlint.rules.finding import Finding, Step
from torchlint.rules.operands import operation_in, quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR, shows

_COMBINING = ("torch.Tensor.expand_as", "torch.sub", "torch.div", "torch.eq")


@rule(
    "TL530",
    "reduction-without-keepdim",
    Severity.WARNING,
    on=_COMBINING,
    remedy="pass `keepdim=True` to the reduction",
    symptom=shows("misaligned") | SIZE_ERROR,
)
def reduction_without_keepdim(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor is combined with its own reduction, which has lost the reduced dimension.

    Broadcasting lines shapes up from the end, so the statistic of each row is applied to a column.
    That raises for most sizes, and is silently wrong where they are equal. Before torch 0.2
    reductions kept the dimension, and old code relies on it.

    ## Bad
    ```python
    import torch

    def normalise(scores: torch.Tensor):
        return scores / scores.sum(dim=1)
    ```

    ## Good
    ```python
    import torch

    def normalise(scores: torch.Tensor):
        return scores / scores.sum(dim=1, keepdim=True)
    ```
    """
    reduction = None if event.fault else lost_dimension(event)
    if reduction and not lines_up_anyway(reduction, trace):
        dim = reduction.given["dim"]
        message = (
            f"`{reduction.name}` drops dimension {dim.text if dim else ''} of"
            f" {quoted(reduction, trace, reduction.receiver)},"
            f" so {operation_in(event)} lines its result up with the wrong dimensions"
        )
        steps = (Step(reduction.node, "the dimension is dropped here"),)
        yield Finding(event.node, message, event, steps, keep_dimension(trace, reduction))
