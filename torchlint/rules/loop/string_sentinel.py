from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.values import Const, Symbol
from torchlint.facts.provenance import operands_of
from torchlint.facts.trace import Trace
from torchlint.facts.training.metrics import first_value
from torchlint.facts.training.records import ORDERING_OPS, is_number_as_text
from torchlint.fixes.records import convert_to_float
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir


@rule(
    "TL301",
    "string-sentinel",
    Severity.ERROR,
    on=(*ORDERING_OPS, "min", "max"),
    remedy='write it as a number, as in `float("inf")`',
    symptom=raises_later("TypeError: .*(str|Str)|UFuncTypeError"),
)
def string_sentinel(comparison: Event, trace: Trace) -> Iterator[Finding]:
    """The best value so far starts as a string such as `"inf"`, and is compared with a number.

    Python 2 ordered any number before any string, so this used to work. Python 3 raises a
    `TypeError`, and only after the first epoch has been trained.

    ## Bad
    ```python
    import torch

    min_loss = "inf"
    for epoch in range(10):
        loss = torch.rand(8).mean().item()
        if loss < min_loss:
            min_loss = loss
    ```

    ## Good
    ```python
    import torch

    min_loss = float("inf")
    for epoch in range(10):
        loss = torch.rand(8).mean().item()
        if loss < min_loss:
            min_loss = loss
    ```
    """
    operands = operands_of(comparison)
    if len(operands) != 2:
        return
    for value, other in (operands, operands[::-1]):
        for member in members(value):
            default = member.default if isinstance(member, Symbol) else None
            start = first_value(trace, default or member)
            if not start or not isinstance(start.node, ir.Literal):
                continue
            if is_number_as_text(start, other, is_certain=member is value):
                yield _finding(trace, comparison, start, start.node)


def _finding(trace: Trace, comparison: Event, start: Const, literal: ir.Node) -> Finding:
    name = trace.name_of(start)
    subject = f"`{name}` starts as the string" if name else "this is the string"
    message = f"{subject} {literal.text}, which cannot be compared with a number"
    if literal.source is not trace.module.source:
        return Finding(comparison.node, message, comparison, (Step(literal, "it is set here"),))
    fix = convert_to_float(trace, literal, comparison)
    return Finding(literal, message, comparison, (Step(comparison.node, "this raises"),), fix)
