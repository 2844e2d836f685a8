from collections.abc import Iterator

from torchlint.domain.values import Const, Value
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.rules.finding import Finding, Step
from torchlint.rules.modules.instances import header, runs_of
from torchlint.rules.modules.misplaced import refused_values
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later, shows
from torchlint.syntax import ir

_MESSAGE = "`forward` ends without returning its result"


@file_rule(
    "TL423",
    "forward-without-return",
    Severity.ERROR,
    remedy="return the result",
    symptom=shows("returns_none") | raises_later("NoneType", "type"),
)
def forward_without_return(trace: Trace) -> Iterator[Finding]:
    """`forward` computes a result and does not return it.

    The module then gives `None`, and the error comes later, in the loss or in the next layer.

    ## Bad
    ```python
    from torch import nn

    class Doubler(nn.Module):
        def forward(self, x):
            x = x * 2
    ```

    ## Good
    ```python
    from torch import nn

    class Doubler(nn.Module):
        def forward(self, x):
            return x * 2
    ```
    """
    for use in refused_values(trace):
        if (function := silent_function(use.value)) and function.name == "forward":
            step = Step(use.event.node, f"{use.need}, and gets `None`")
            yield Finding(header(function), _MESSAGE, use.event, (step,), _repair(trace, function))
    for function in {each.definition: None for each in runs_of(trace, "forward")}:
        if function.source is trace.module.source and _lost_result(function):
            yield Finding(header(function), _MESSAGE, fix=_repair(trace, function))


def silent_function(value: Value) -> ir.Function | None:
    """The function that gave this `None` by running off its end."""
    node = value.node if isinstance(value, Const) else None
    return node if isinstance(node, ir.Function) else None


def _lost_result(function: ir.Function) -> ir.Name | None:
    """The variable that a function with no `return` assigns last."""
    ends = (ir.Return, ir.Raise, ir.Declare)
    if function.is_generator or any(isinstance(each, ends) for each in ir.walk(*function.body)):
        return None
    last = function.body[-1]
    while isinstance(last, (ir.For, ir.With, ir.If)):
        last = last.body[-1]
    match last:
        case ir.Assign(targets=[ir.Name() as name]) if name.name != "_":
            return name
    return None


def _repair(trace: Trace, function: ir.Function) -> Fix | None:
    if function.source is not trace.module.source:
        return None
    last = function.body[-1]
    if name := _lost_result(function):
        edits = build.insert_after(trace.module, last, f"return {name.name}")
        return build.make_fix(f"return `{name.name}`", edits, safe=isinstance(last, ir.Assign))
    if isinstance(last, ir.Expression) and isinstance(last.value, ir.Call):
        return build.make_fix("return it", build.insert(last, last.start, "return "), safe=False)
    return None
