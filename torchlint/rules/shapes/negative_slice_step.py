from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, operand, replace
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.ops.indexing import NEGATIVE_STEP
from torchlint.rules.finding import Finding
from torchlint.rules.operands import quoted
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir


@rule(
    "TL533",
    "negative-slice-step",
    Severity.ERROR,
    on=NEGATIVE_STEP,
    remedy="reverse the dimension with `flip`",
    symptom=raises("step must be greater than zero", "type"),
)
def negative_slice_step(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor is sliced with a negative step.

    Lists and NumPy arrays can be reversed with `[::-1]`, but a tensor has no negative strides.

    ## Bad
    ```python
    import torch

    steps = torch.arange(5)
    backwards = steps[::-1]
    ```

    ## Good
    ```python
    import torch

    steps = torch.arange(5)
    backwards = steps.flip(0)
    ```
    """
    message = (
        f"{quoted(event, trace, event.receiver)} is a tensor, so a slice's step must be positive"
    )
    is_read = event.name == "__getitem__"
    remedy = None if is_read else "slice forwards, and `flip` the values that are assigned"
    yield Finding(event.node, message, event, fix=_flip(event), remedy=remedy)


def _flip(event: Event) -> Fix | None:
    """For a subscript that only reverses one dimension."""
    node = event.node
    if not isinstance(node, ir.Subscript) or event.name != "__getitem__":
        return None
    parts = "".join(node.index.text.split()).split(",")
    dim = -1 if parts == ["...", "::-1"] else len(parts) - 1
    if dim >= 0 and parts != [*[":"] * dim, "::-1"]:
        return None
    return make_fix("use `flip`", replace(node, f"{operand(node.value)}.flip({dim})"), safe=False)
