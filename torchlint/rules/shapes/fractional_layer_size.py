from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Const, Reason, Symbol, as_number
from torchlint.facts.caller_inputs import always_fails, is_handed_in
from torchlint.facts.layers import written
from torchlint.facts.provenance import upstream
from torchlint.facts.shapes.division import true_division
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import floor_division
from torchlint.libraries.pytorch.nn.sizes import FRACTIONAL_SIZE
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.names import names_in


@rule(
    "TL565",
    "fractional-layer-size",
    Severity.ERROR,
    on=FRACTIONAL_SIZE,
    remedy="divide with `//`, or wrap the size in `int()`",
    symptom=raises("TypeError", "type"),
)
def fractional_layer_size(event: Event, trace: Trace) -> Iterator[Finding]:
    """The size of a layer is a float.

    `/` gives a float even where the division comes out even, and so does a width multiplier such
    as `0.5`. Code written for Python 2 often has this.

    ## Bad
    ```python
    from torch import nn

    width = 64
    squeeze = nn.Linear(width, width / 4)
    ```

    ## Good
    ```python
    from torch import nn

    width = 64
    squeeze = nn.Linear(width, width // 4)
    ```
    """
    assert event.fault and event.fault.parameter
    parameter = event.fault.parameter
    node, value = written(event, parameter), event[parameter]
    division = true_division(value, trace)
    is_direct = division is not None and division.node is node and always_fails(trace, event)
    is_layer = isinstance(event.node, ir.Call) and not is_handed_in(trace, event.node.callee)
    fix = floor_division(division, safe=is_direct and is_layer)
    shown = f"the float {value.value}" if isinstance(value, Const) else "a float"
    for each in upstream(value):
        if isinstance(each, Symbol) and each.name and isinstance(as_number(each), float):
            if each.reason is Reason.PARAMETER and _is_passed(each.name, trace):
                return
            shown += f", since `{each.name}` is {as_number(each)} by default"
            break
    yield Finding(
        node or event.node,
        f"`{parameter}` of `{event.name}` must be an integer but is {shown}",
        event,
        fix=fix,
    )


def _is_passed(keyword: str, trace: Trace) -> bool:
    """Whether the file's own calls replace a default."""
    return any(call.keyword(keyword) for call in names_in(trace.module).calls.values())
