import re
from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import Const, Symbol, Value, kind_of, number_kind
from torchlint.facts.bindings import reads_of, target_of
from torchlint.facts.callers import may_be_caught
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, wrap
from torchlint.fixes.edit import Fix
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.metrics import ORDERINGS, first_value, operands_of
from torchlint.rules.loop.updates import function_of
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_FINITE = re.compile(r"[+-]?\d+\.?\d*(e[+-]?\d+)?", re.IGNORECASE)
_SPELLINGS = ("operator.{}", "torch.{}", "numpy.ndarray.__{}__")
_COMPARISONS = [spelling.format(name) for spelling in _SPELLINGS for name in ORDERINGS]


@rule(
    "TL301",
    "string-sentinel",
    Severity.ERROR,
    on=(*_COMPARISONS, "min", "max"),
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
            if _clashes(start, other, is_certain=member is value):
                yield _finding(trace, comparison, start, start.node)


def _clashes(start: Const, other: Value, *, is_certain: bool) -> bool:
    if not isinstance(start.value, str):
        return False
    if _INFINITE.fullmatch(start.value):
        return kind_of(other) != "str"
    is_number = number_kind(other) or isinstance(other, (Tensor, Array))
    return bool(is_certain and is_number and _FINITE.fullmatch(start.value))


def _finding(trace: Trace, comparison: Event, start: Const, literal: ir.Node) -> Finding:
    name = trace.name_of(start)
    subject = f"`{name}` starts as the string" if name else "this is the string"
    message = f"{subject} {literal.text}, which cannot be compared with a number"
    if literal.source is not trace.module.source:
        return Finding(comparison.node, message, comparison, (Step(literal, "it is set here"),))
    fix = _convert(trace, literal, comparison)
    return Finding(literal, message, comparison, (Step(comparison.node, "this raises"),), fix)


def _convert(trace: Trace, literal: ir.Node, comparison: Event) -> Fix | None:
    target = target_of(trace.module, literal)
    reads = reads_of(trace.module, target) if target else []
    if any(_needs_text(ancestors(trace.module, each)[0]) for each in reads):
        return None
    is_own = target is not None or comparison.node.contains(literal)
    orderings = (
        each
        for each in trace.find(*_COMPARISONS, "min", "max")
        if any(map(each.node.contains, (*reads, literal)))
    )
    is_proven = (
        is_own
        and not may_be_caught(trace, comparison)
        and any(_has_own_number(trace, each) for each in orderings)
    )
    return make_fix(f"write `float({literal.text})`", wrap(literal, "float(", ")"), safe=is_proven)


def _needs_text(user: ir.Node) -> bool:
    """`best == "inf"`, `"best: " + best` or a method of strings."""
    if isinstance(user, ir.Attribute):
        return hasattr(str, user.name)
    is_text = (
        isinstance(each, ir.Literal) and isinstance(each.value, str) for each in ir.walk(user)
    )
    return isinstance(user, ir.Binary) and user.operator != "%" and any(is_text)


def _has_own_number(trace: Trace, comparison: Event) -> bool:
    """Whether it compares a number that its function has computed. A caller might pass text."""
    call = function_of(comparison)
    return any(
        (number_kind(each) or isinstance(each, (Tensor, Array)))
        and (call.function is None or ((made := origin(each)) and call.holds(made)))
        for each in operands_of(comparison)
    )
