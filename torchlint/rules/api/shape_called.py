from collections.abc import Iterator

from torchlint.domain.events import NOT_CALLABLE, Event
from torchlint.domain.values import Items
from torchlint.facts.caller_inputs import always_fails, keeps_type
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
    remedy="index it with square brackets, as in `x.shape[0]`",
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
            edits = _index(call, callee) if always_fails(trace, event) else None
            title = "index it" if call.arguments else "drop the call"
            fix = build.make_fix(title, edits, safe=keeps_type(trace, callee.value))
            message = f"`{callee.text}` is a tuple, and cannot be called"
            remedy = None if call.arguments else "drop the parentheses"
            yield Finding(call, message, event, fix=fix, remedy=remedy)


def _index(call: ir.Call, shape: ir.Attribute) -> build.Edits | None:
    """Not `size`, which of an array is a number."""
    match call.arguments:
        case []:
            return build.replace(call, shape.text)
        case [ir.Argument(star="", value=dimension)]:
            return build.replace(call, f"{shape.text}[{dimension.text}]")
    return None
