"""Numbers that a training loop keeps: sums of losses, and the best so far."""

from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import (
    Const,
    Container,
    Items,
    Predicate,
    Reason,
    Symbol,
    Value,
    content,
    number_kind,
)
from torchlint.facts.provenance import KEEPS_VALUES, operands_of, origin, roots
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD

ORDERINGS = {"lt": "<", "le": "<", "gt": ">", "ge": ">"}
_CONVERSIONS = KEEPS_VALUES | {"item", "detach", "data", "numpy", "tolist"}
_AVERAGES = ("truediv", "div", "mean", "sum", "round")
_NEVER_NEGATIVE = frozenset(
    {
        *("cross_entropy", "nll_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"),
        *("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "triplet_margin_loss"),
    }
)


def plain_values(value: Value) -> list[Value]:
    """Each thing that a number might be, looking past `item`, `float` and the like."""
    found = []
    for each in roots(value, _CONVERSIONS):
        if isinstance(each, Items) and len(each.values) == 1:  # the arguments of `float`
            found += plain_values(each.values[0])
        else:
            found.append(each)
    return found


def summands(value: Value, through: tuple[str, ...] = ("add",)) -> list[Value]:
    """What a running total is made of, with no term twice."""
    found, pending, seen = [], [value], set()
    while pending:
        for each in plain_values(pending.pop()):
            if id(each) in seen:
                continue
            seen.add(id(each))
            made = origin(each)
            if made and made.name.strip("_") in through and not made.fault:
                operands = operands_of(made)
                pending += operands[:1] if made.name.strip("_") in _AVERAGES else operands[:2]
            elif isinstance(each, Container) and "mean" in through:
                pending += content(each).values
            else:
                found.append(each)
    return found


def is_loss(trace: Trace, value: Value) -> bool:
    """Whether it is a sum or an average of losses that are never negative."""
    terms = _averaged(value)
    return bool(terms) and all(_is_one_loss(trace, each) for each in terms)


def _averaged(value: Value) -> list[Value]:
    return [each for each in summands(value, ("add", "mul", *_AVERAGES)) if not _is_count(each)]


def _is_count(value: Value) -> bool:
    if isinstance(value, Const):
        return isinstance(value.value, (int, float)) and value.value >= 0
    return number_kind(value) == "int" and not _is_match(value)


def _is_one_loss(trace: Trace, value: Value) -> bool:
    made = origin(value)
    if made is None or made.name in _NEVER_NEGATIVE:
        return made is not None
    criterion = _criterion_of(made)
    return criterion is not None and any(
        (source := origin(loss)) and _criterion_of(source) is criterion
        for backward in trace.find(BACKWARD)
        for loss in plain_values(backward.receiver)
    )


def _criterion_of(event: Event) -> Value | None:
    """The unknown function that compares a prediction with a target."""
    is_unknown = event.op == UNKNOWN_CALL and len(operands_of(event)) == 2
    return event["callee"] if is_unknown and isinstance(event["callee"], Symbol) else None


def without_margin(value: Value) -> Value:
    """`best` for `best - delta`."""
    made = origin(value)
    is_shifted = made and made.name in ("add", "sub") and len(operands_of(made)) == 2
    if made and is_shifted and origin(operands_of(made)[1]) is None:
        return operands_of(made)[0]
    return value


def first_value(trace: Trace, value: Value) -> Const | None:
    """A constant, or the one that an attribute or a global held before any method changed it."""
    if isinstance(value, Const):
        return value
    if not isinstance(value, Symbol) or value.reason is not Reason.PARAMETER or not value.name:
        return None
    for each in trace.assignments_to(value.name):
        owner, assigned = each["owner"], each["value"]
        if getattr(owner, "slots", {}).get(value.name) is value:
            is_set_up = isinstance(owner, Instance) or each.region.parent is None
            return assigned if is_set_up and isinstance(assigned, Const) else None
    return None


def orderings_in(event: Event) -> Iterator[tuple[Value, Value]]:
    """The smaller and the greater value of each comparison that must hold for an event to run."""
    for test, held in event.guard.items():
        subject = (
            test.operands[0] if isinstance(test, Predicate) and test.operator == "truth" else test
        )
        made = origin(subject)
        if isinstance(test, Predicate) and test.operator[0] in "<>":
            sign, pair = test.operator[0], list(test.operands)
        elif made and made.name.strip("_") in ORDERINGS:
            sign, pair = ORDERINGS[made.name.strip("_")], operands_of(made)[:2]
        else:
            continue
        if len(pair) == 2:
            yield (pair[0], pair[1]) if (sign == "<") is held else (pair[1], pair[0])


def is_accuracy(value: Value) -> bool:
    """Whether it is a count or a share of the elements that are equal."""
    terms = _averaged(value)
    return bool(terms) and all(map(_is_match, terms))


def _is_match(value: Value) -> bool:
    made = origin(value)
    return made is not None and made.name.strip("_") == "eq"
