from collections.abc import Iterator

from torchlint.facts.callers import is_in_script
from torchlint.facts.modules.definitions import (
    is_hook,
    lost_result,
    may_only_record,
    silent_function,
)
from torchlint.facts.modules.instances import header, runs_of
from torchlint.facts.modules.misplaced import refused_values
from torchlint.facts.trace import Trace
from torchlint.fixes.methods import add_return
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later, shows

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
            is_crash = is_in_script(trace, use.event) and not is_hook(trace, runs, function)
            fix = add_return(trace, function, is_crash=is_crash)
            yield Finding(header(function), _MESSAGE, use.event, (step,), fix)
    for function in {each.definition: None for each in runs if each.definition not in used}:
        is_own = function.source is trace.module.source
        if is_own and lost_result(function) and not may_only_record(trace, runs, function):
            yield Finding(
                header(function), _MESSAGE, fix=add_return(trace, function, is_crash=False)
            )
