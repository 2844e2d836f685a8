import math
from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.values import Const, Symbol
from torchlint.facts.trace import Trace
from torchlint.facts.training.metrics import (
    first_value,
    is_accuracy,
    is_loss,
)
from torchlint.facts.training.records import candidate_of, direction_of, is_set_elsewhere
from torchlint.fixes.records import start_at_infinity
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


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
    if (keeps_least := direction_of(update, new, old)) is None:
        return
    start = first_value(trace, old)
    if start is None or not isinstance(start.value, (int, float)):
        return
    name, bound = update.node.text, start.value
    if bound == (-math.inf if keeps_least else math.inf):
        reason = f"nothing is {'below' if keeps_least else 'above'}"
    elif keeps_least and bound <= 0 and is_loss(trace, candidate_of(new, old)):
        reason = "no loss is below"
    elif (bound <= 0 if keeps_least else bound == 100) and is_accuracy(candidate_of(new, old)):
        reason = f"no accuracy is {'below' if keeps_least else 'above'}"
    else:
        return
    if is_set_elsewhere(trace, update, start):
        return
    message = f"`{name}` starts at {bound}, and {reason} that, so it never changes"
    setting = next(
        (each for each in trace.assignments(start) if each["name"] == update["name"]), None
    )
    if setting is None or setting.node.source is not trace.module.source:
        yield Finding(update.node, message, update)
    else:
        never = Step(update.node, "this never takes a new value")
        yield Finding(
            setting.node, message, setting, (never,), start_at_infinity(trace, setting, keeps_least)
        )
