import math
from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.values import Const, Symbol, Value
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.fixes.build import make_fix, replace
from torchlint.fixes.edit import Fix
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.metrics import (
    first_value,
    is_accuracy,
    is_loss,
    operands_of,
    orderings_in,
    plain_values,
    without_margin,
)
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


@rule(
    "TL302",
    "unbeatable-sentinel",
    Severity.WARNING,
    on=ASSIGN,
    remedy='start a minimum at `float("inf")` and a maximum at `float("-inf")`',
    symptom=shows("never_beaten"),
)
def unbeatable_sentinel(update: Event, trace: Trace) -> Iterator[Finding]:
    """The best value so far starts on the wrong side, where nothing can beat it.

    No loss is below 0 and no score is above infinity. The best model is then never saved, and
    early stopping sees no progress.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    best_loss = 0
    for epoch in range(10):
        loss = F.mse_loss(torch.rand(8), torch.rand(8)).item()
        if loss < best_loss:
            best_loss = loss
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    best_loss = float("inf")
    for epoch in range(10):
        loss = F.mse_loss(torch.rand(8), torch.rand(8)).item()
        if loss < best_loss:
            best_loss = loss
    ```
    """
    new, old = update["value"], update["previous"]
    if isinstance(new, Const) or not isinstance(old, (Const, Symbol)):
        return
    if (keeps_least := _direction(update, new, old)) is None:
        return
    start = first_value(trace, old)
    if start is None or not isinstance(start.value, (int, float)):
        return
    name, bound = update.node.text, start.value
    if bound == (-math.inf if keeps_least else math.inf):
        reason = f"nothing is {'below' if keeps_least else 'above'}"
    elif keeps_least and bound <= 0 and is_loss(trace, _candidate(new, old)):
        reason = "no loss is below"
    elif (bound <= 0 if keeps_least else bound == 100) and is_accuracy(_candidate(new, old)):
        reason = f"no accuracy is {'below' if keeps_least else 'above'}"
    else:
        return
    if _is_set_elsewhere(trace, update, start):
        return
    message = f"`{name}` starts at {bound}, and {reason} that, so it never changes"
    setting = next(
        (each for each in trace.assignments(start) if each["name"] == update["name"]), None
    )
    if setting is None or setting.node.source is not trace.module.source:
        yield Finding(update.node, message, update)
    else:
        never = Step(update.node, "this never takes a new value")
        yield Finding(setting.node, message, setting, (never,), _fix(trace, setting, keeps_least))


def _direction(update: Event, new: Value, old: Value) -> bool | None:
    """Whether the assignment keeps the least value, or the greatest, if it does either."""
    made = origin(new)
    if made and made.op in ("min", "max") and any(each is old for each in operands_of(made)):
        return made.op == "min"
    for lesser, greater in orderings_in(update):
        if _is_or_shifts(greater, old, update) and _is_same(lesser, new):
            return True
        if _is_or_shifts(lesser, old, update) and _is_same(greater, new):
            return False
    return None


def _is_or_shifts(value: Value, old: Value, update: Event) -> bool:
    """`best` itself, or `best - delta`, which may have been folded into one constant."""
    written = value.node if isinstance(value, Const) else None
    is_folded = (
        isinstance(written, ir.Binary)
        and written.operator in "+-"
        and written.left.text == update.node.text
    )
    return is_folded or without_margin(value) is old or value is old


def _candidate(new: Value, old: Value) -> Value:
    made = origin(new)
    others = [each for each in operands_of(made) if each is not old] if made else []
    return others[0] if made and made.op in ("min", "max") and others else new


def _is_same(first: Value, second: Value) -> bool:
    """The same number, or the same expression evaluated twice."""
    left, right = plain_values(first), plain_values(second)
    if set(map(identity, left)) == set(map(identity, right)):
        return True
    made, again = origin(first), origin(second)
    return made is not None and again is not None and made.node.text == again.node.text


def _is_set_elsewhere(trace: Trace, update: Event, start: Const) -> bool:
    """Whether another statement may give it a real start, as under `if epoch == 0`."""
    return any(
        each["name"] == update["name"] and each["owner"] is update["owner"]
        for each in trace.find(ASSIGN)
        if each.node is not update.node and each["value"] is not start
        if not isinstance(each["value"], Const)
    )


def _fix(trace: Trace, setting: Event, keeps_least: bool) -> Fix | None:
    statement = next(iter(ancestors(trace.module, setting.node)), None)
    if not isinstance(statement, ir.Assign) or statement.targets != [setting.node]:
        return None
    text = 'float("inf")' if keeps_least else 'float("-inf")'
    edits = replace(statement.value, text) if statement.value else None
    return make_fix(f"start at `{text}`", edits, safe=False)
