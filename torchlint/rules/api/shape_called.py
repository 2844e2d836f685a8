from collections.abc import Iterator

from torchlint.domain.events import NOT_CALLABLE, Event
from torchlint.domain.values import (
    Items,
)
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir


@rule(
    "TL115",
    "shape-called",
    Severity.ERROR,
    on=NOT_CALLABLE,
    remedy="write `x.shape[0]` or `x.size(0)`",
    symptom=raises("not callable", "type"),
)
def shape_called(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor's `shape` is called as if it were `size`.

    `shape` is a tuple, so `x.shape(0)` raises a `TypeError`.

    ## Bad
    ```python
    import torch

    rows = torch.ones(2, 3).shape(0)
    ```

    ## Good
    ```python
    import torch

    rows = torch.ones(2, 3).size(0)
    ```
    """
    call = event.node
    if isinstance(call, ir.Call) and isinstance(callee := call.callee, ir.Attribute):
        sizes = event["callee"]
        if callee.name == "shape" and isinstance(sizes, Items) and sizes.node is callee:
            edits = (
                build.rename_attribute(callee, "size")
                if call.arguments
                else build.replace(call, callee.text)
            )
            fix = build.make_fix(
                "use `size`" if call.arguments else "drop the call", edits, safe=True
            )
            yield Finding(call, f"`{callee.text}` is a tuple, and cannot be called", event, fix=fix)
