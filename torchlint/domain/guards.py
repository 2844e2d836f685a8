"""Conditions, and what a guard says about them. There is no solver, only matching."""

import operator
from collections.abc import Callable

from torchlint.domain.objects import Bound, Class, Function, Instance, Wrapped
from torchlint.domain.values import (
    ALWAYS,
    FALSE,
    TRUE,
    Choice,
    Const,
    Container,
    Guard,
    Items,
    Predicate,
    Reason,
    Symbol,
    Value,
    as_number,
    as_text,
    content,
)

_LARGEST_READ = 24  # a larger condition is only matched as a whole
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OF_TEXT: dict[str, Callable[[str, str], bool]] = {
    "contains": operator.contains,
    "startswith": str.startswith,
    "endswith": str.endswith,
}


def condition(value: Value) -> Value:
    """The truth of a value: `TRUE`, `FALSE`, or something that a guard can hold."""
    if type(value) is Const:
        return TRUE if value.value else FALSE
    if type(value) is Symbol or type(value) is Predicate:
        return value
    match value:
        case Choice(alternatives):
            whole: Value = FALSE
            for guard, alternative in alternatives:
                if not guard:
                    return Symbol(Reason.MERGE, "bool")
                whole = either(whole, both(as_condition(guard), condition(alternative)))
            return whole
        case Items() | Container(kind="list" | "set" | "dict"):
            count = (value if isinstance(value, Items) else content(value)).count
            return Symbol(Reason.COMPUTED, "bool") if count is None else condition(Const(count))
        case Function() | Class() | Bound() | Instance() | Container() | Wrapped(kind="partial"):
            return TRUE
    return Predicate("truth", (value,))


def negation(test: Value) -> Value:
    if isinstance(test, Const):
        return FALSE if test.value else TRUE
    if isinstance(test, Predicate) and test.operator == "not":
        return test.operands[0]
    return Predicate("not", (test,))


def both(left: Value, right: Value) -> Value:
    if left == FALSE or right == FALSE:
        return FALSE
    if left == TRUE or right == TRUE:
        return right if left == TRUE else left
    return Predicate("and", (left, right))


def either(left: Value, right: Value) -> Value:
    return negation(both(negation(left), negation(right)))


def as_condition(guard: Guard) -> Value:
    whole: Value = TRUE
    for test, outcome in guard.items():
        whole = both(whole, test if outcome else negation(test))
    return whole


def assuming(test: Value, outcome: bool) -> Guard:
    """The guard of the paths on which `test` has this outcome."""
    if isinstance(test, Predicate):
        if test.operator == "not":
            return assuming(test.operands[0], not outcome)
        if test.operator == "and" and outcome:
            return {**assuming(test.operands[0], True), **assuming(test.operands[1], True)}
    return ALWAYS if isinstance(test, Const) else {test: outcome}


def decide(test: Value, guard: Guard) -> bool | None:
    """The outcome of a condition under a guard, where the guard settles it."""
    if type(test) is Const:
        return bool(test.value)
    if not guard:
        return None
    outcome = guard.get(test)
    if outcome is not None:
        return outcome
    if type(test) is not Predicate:
        candidates = _candidates(test, guard)
        return None if candidates is None else _agreed({bool(each) for each in candidates})
    if test.operator == "not":
        outcome = decide(test.operands[0], guard)
        return None if outcome is None else not outcome
    if test.operator == "and":
        if test.size > _LARGEST_READ:
            return None
        left = decide(test.operands[0], guard)
        right = left if left is False else decide(test.operands[1], guard)
        return False if right is False else left and right
    if test.operator in _OF_TEXT:
        return _decide_text(test, guard)
    if test.operator in _COMPARISONS:
        return _decide_ordering(test, guard)
    return _decide_membership(test, guard) if test.operator == "in" else None


def _decide_text(test: Predicate, guard: Guard) -> bool | None:
    """`"vit" in name`, where the path has settled which words the name may be."""
    words = _candidates(test.operands[0], guard)
    part = as_text(test.operands[1]) if len(test.operands) == 2 else None
    if not words or part is None:
        return None
    return _agreed({_OF_TEXT[test.operator](str(each), part) for each in words})


def _decide_ordering(test: Predicate, guard: Guard) -> bool | None:
    """`n > 1`, where the path has settled which numbers `n` may be."""
    subject, bound = test.operands
    numbers = _candidates(subject, guard) if isinstance(bound, Const) else None
    limit, compare = as_number(bound), _COMPARISONS[test.operator]
    if not numbers or limit is None:
        return None
    outcomes = [compare(each, limit) for each in numbers if isinstance(each, (int, float))]
    return _agreed(set(outcomes)) if len(outcomes) == len(numbers) else None


def _agreed(outcomes: set[bool]) -> bool | None:
    return outcomes.pop() if len(outcomes) == 1 else None


def _listed(subject: Value, guard: Guard, outcome: bool) -> list[frozenset[object]]:
    """The constants of each test of whether `subject` is among some, that has this outcome."""
    if type(subject) is Symbol:
        return [test.constants for test in subject.menus if guard.get(test) is outcome]
    tests = (test for test, held in guard.items() if held is outcome)
    return [
        test.constants
        for test in tests
        if type(test) is Predicate and test.operator == "in" and test.operands[0] is subject
    ]


def _candidates(subject: Value, guard: Guard) -> frozenset[object] | None:
    if type(subject) is Symbol and not subject.menus:
        return None
    allowed = _listed(subject, guard, True)
    if not allowed:
        return None
    return frozenset.intersection(*allowed).difference(*_listed(subject, guard, False))


def _decide_membership(test: Predicate, guard: Guard) -> bool | None:
    subject, constants = test.operands[0], test.constants
    candidates = _candidates(subject, guard)
    if candidates is not None:
        return _agreed({each in constants for each in candidates})
    remaining = constants.difference(*_listed(subject, guard, False))
    if subject in guard:
        remaining = frozenset(each for each in remaining if bool(each) is guard[subject])
    return None if remaining else False


def is_ordering(test: Value) -> bool:
    """`n > 1` decides no other test of `n`."""
    if isinstance(test, Predicate) and test.operator in ("not", "and"):
        return any(map(is_ordering, test.operands))
    return isinstance(test, Predicate) and test.operator in _COMPARISONS


def is_far_down_a_menu(test: Value, guard: Guard) -> bool:
    """Whether it asks for another value of an option that several tests have ruled out."""
    if not isinstance(test, Predicate) or test.operator != "in":
        return False
    subject = test.operands[0]
    if not isinstance(subject, Symbol) or subject.default in test.operands[1:]:
        return False
    return len(_listed(subject, guard, False)) >= 2


def contradict(first: Guard, second: Guard) -> bool:
    """Whether they give one and the same test different outcomes."""
    return any(first[test] is not second[test] for test in filter(second.__contains__, first))


def compatible(first: Guard, second: Guard) -> bool:
    """Whether one run might satisfy both."""
    if not first or not second or first is second:
        return True
    if len(first) > len(second):
        first, second = second, first
    is_part = True
    for test, held in first.items():
        if second.get(test) is not held:
            if decide(test, second) is (not held):
                return False
            is_part = False
    if is_part:
        return True
    asked = {each for test in first for each in subjects(test)}
    for test, held in second.items():
        is_related = (
            not asked.isdisjoint(test.subjects) if type(test) is Predicate else test in asked
        )
        if is_related and test not in first and decide(test, first) is (not held):
            return False
    return True


def implies(first: Guard, second: Guard) -> bool:
    """Whether every run that satisfies `first` satisfies `second`."""
    return all(decide(test, first) is held for test, held in second.items())


def subjects(test: Value) -> tuple[Value, ...]:
    """The unknown values that a condition is about."""
    if type(test) is Predicate:
        return test.subjects
    return () if type(test) is Const else (test,)


def is_free(guard: Guard) -> bool:
    """Whether users can make it hold, by their choice of options, machine and files."""
    return all(
        isinstance(subject, Symbol) and subject.reason in (Reason.OPTION, Reason.EXCEPTION)
        for test in guard
        for subject in subjects(test)
    )


def by_defaults(test: Value) -> bool | None:
    """The outcome of a condition while every option has its default."""
    if isinstance(test, Symbol):
        return bool(test.default.value) if isinstance(test.default, Const) else None
    if not isinstance(test, Predicate):
        return None
    if test.operator in ("not", "and"):
        outcomes = {by_defaults(operand) for operand in test.operands}
        whole = False if False in outcomes else None if None in outcomes else True
        return whole if whole is None or test.operator == "and" else not whole
    subject = test.operands[0]
    if test.operator == "in" and isinstance(subject, Symbol) and isinstance(subject.default, Const):
        return subject.default.value in test.constants
    if test.operator in _OF_TEXT and isinstance(subject, Symbol) and subject.default:
        return _decide_text(test, {Predicate("in", (subject, subject.default)): True})
    if test.operator in _COMPARISONS:
        left, right = map(as_number, test.operands)
        return None if left is None or right is None else _COMPARISONS[test.operator](left, right)
    return None


def follows_defaults(guard: Guard) -> bool:
    """Whether it might hold while every option has its default."""
    return all(by_defaults(test) is not (not held) for test, held in guard.items())


def is_off_the_menu(guard: Guard) -> bool:
    """Whether it needs an option to be none of several listed words, and so presumably invalid."""
    refused = [test for test, held in guard.items() if not held and isinstance(test, Predicate)]
    is_plain = len(refused) == len(guard) > 1 and all(each.operator == "in" for each in refused)
    return is_plain and not follows_defaults(guard)
