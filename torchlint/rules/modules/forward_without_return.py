from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL
from torchlint.domain.values import Const, Value
from torchlint.facts.absence import called_name
from torchlint.facts.bindings import binds
from torchlint.facts.callers import is_in_script
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.modules.instances import Method, header, runs_of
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
    A hook, or a `forward` that stores what it sees, is reported only where that `None` is used.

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
    runs, used = list(runs_of(trace, "forward")), set()
    for use in refused_values(trace):
        function = silent_function(use.value)
        if function and function.name == "forward" and function not in used:
            used.add(function)
            step = Step(use.event.node, f"{use.need}, and gets `None`")
            is_crash = is_in_script(trace, use.event) and not _is_hook(trace, runs, function)
            fix = _repair(trace, function, is_crash=is_crash)
            yield Finding(header(function), _MESSAGE, use.event, (step,), fix)
    for function in {each.definition: None for each in runs if each.definition not in used}:
        is_own = function.source is trace.module.source
        if is_own and _lost_result(function) and not _may_only_record(trace, runs, function):
            yield Finding(header(function), _MESSAGE, fix=_repair(trace, function, is_crash=False))


def _may_only_record(trace: Trace, runs: list[Method], function: ir.Function) -> bool:
    """A probe keeps what it sees, and returns nothing on purpose."""
    return bool(function.stored_attributes) or _is_hook(trace, runs, function)


def _is_hook(trace: Trace, runs: list[Method], function: ir.Function) -> bool:
    """What a hook returns replaces the output of its layer."""
    owners = {each.module for each in runs if each.definition is function}
    hooking = (
        each
        for each in trace.below(f"{MODULE}.register_", UNKNOWN_CALL)
        if called_name(each).endswith("_hook")
    )
    return any(value in owners for each in hooking if each.passed for value in each.passed.values())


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


def _repair(trace: Trace, function: ir.Function, *, is_crash: bool) -> Fix | None:
    if function.source is not trace.module.source:
        return None
    last = function.body[-1]
    if name := _lost_result(function):
        if isinstance(last, ir.If) and not _is_always_set(function, name.name):
            return None
        edits = build.insert_after(trace.module, last, f"return {name.name}")
        return build.make_fix(
            f"return `{name.name}`", edits, safe=is_crash and isinstance(last, ir.Assign)
        )
    if isinstance(last, ir.Expression) and isinstance(last.value, ir.Call):
        return build.make_fix("return it", build.insert(last, last.start, "return "), safe=False)
    return None


def _is_always_set(function: ir.Function, name: str) -> bool:
    def sets(statement: ir.Node) -> bool:
        if isinstance(statement, ir.If):
            return any(map(sets, statement.body)) and any(map(sets, statement.otherwise))
        return binds(statement, name)

    return any(each.name == name for each in function.parameters) or any(map(sets, function.body))
