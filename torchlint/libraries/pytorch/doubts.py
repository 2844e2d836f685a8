"""When the failure of a tensor operation may lie on a path that no run takes."""

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import Event, Region
from torchlint.domain.library import Call
from torchlint.domain.tensors import Tensor, current, presumed
from torchlint.domain.values import Items, Predicate, Reason, Symbol, Value
from torchlint.libraries.pytorch.placement import DEVICE_MISMATCH

_INSPECTED = "inspected"  # a slot of a tensor


def doubt_about(event: Event) -> Assumption | None:
    """What must be taken for granted for a fault to be real."""
    if not any(map(is_surely_tensor, event.args.values())):
        return Assumption.SHARED_METHOD
    is_unread = (
        _may_wait_for_a_later_pass(event)
        or _may_be_ruled_out(event)
        or may_be_for_other_callers(event)
        or any(_dispatches(region, event) for region in event.region.outward())
    )
    return Assumption.UNREAD_BRANCH if is_unread else None


def note_inspection(call: Call, source: Tensor) -> None:
    """The program looks at a dtype or a layout, perhaps to pick a branch that suits it."""
    source.identity.slots[_INSPECTED] = call.unknown()


def _may_be_ruled_out(event: Event) -> bool:
    """Whether it lies in a branch that was entered since an operand was inspected."""
    notes = (each.identity.slots.get(_INSPECTED) for each in event.inputs if type(each) is Tensor)
    reads = (each.origin for each in notes if isinstance(each, Symbol))
    return any(read and len(event.guard) > len(read.guard) for read in reads)


def _may_wait_for_a_later_pass(event: Event) -> bool:
    """A branch in a loop may not be taken until a tensor has grown. The steady pass will tell."""
    changing = [test for test, held in event.guard.items() if not guards.is_free({test: held})]
    return any(
        each.loop.passes[0] is each and any(test not in each.guard for test in changing)
        for each in event.region.outward()
        if each.loop and not each.loop.unrolled
    )


def is_surely_tensor(value: Value) -> bool:
    """An unknown value that shares a method with tensors may be an array, under other rules."""
    if isinstance(value, Items):
        return any(map(is_surely_tensor, value.values))
    like = presumed(value)
    if like is None or like.device:
        return like is not None
    return is_confirmed(value)


def is_confirmed(value: Value) -> bool:
    """Whether torch made it, or it was used as only a tensor can be."""
    return isinstance(value, Tensor) and type(current(value.identity)) is not Symbol


def _dispatches(call: Region, event: Event) -> bool:
    """Whether a function is given data and a word for its format, and branches on that word.

    Its caller knows which format goes with the data, even where the model does not.
    """
    given = list(call.parameters.values())
    if not any(type(each) is Tensor and each.shape.dims for each in given):
        return False
    tests = [test for test, held in event.guard.items() if held and test not in call.guard]
    if any(isinstance(each, Symbol) and each.reason is Reason.MERGE for each in tests):
        return True  # about a word that differs between paths
    return any(
        each in given and not (isinstance(each, Symbol) and each.reason is Reason.OPTION)
        for test in tests
        for each in _compared(test)
    )


def _compared(test: Value) -> tuple[Value, ...]:
    """What a test of equality is about."""
    if isinstance(test, Predicate):
        return test.operands[:1] if test.operator in ("in", "==") else ()
    made = test.origin if isinstance(test, Symbol) else None
    return tuple(made.passed.values()) if made and made.passed and made.name == "eq" else ()


def may_be_for_other_callers(event: Event) -> bool:
    """Whether an unread setting picks this branch, and the branch fails on what its caller passed.

    One function often serves two kinds of input, and the caller knows which it has set up.
    """
    call = next((each for each in event.region.outward() if each.function), None)
    if call is None or event.fault is None or event.fault.kind == DEVICE_MISMATCH:
        return False
    blamed = event.args.get(event.fault.parameter or "", event.receiver)
    is_passed = any(each is blamed for each in call.parameters.values())
    return is_passed and any(map(_is_setting, event.guard.keys() - call.guard.keys()))


def _is_setting(test: Value) -> bool:
    return all(
        isinstance(each, Symbol)
        and each.reason in (Reason.ATTRIBUTE, Reason.PARAMETER)
        and each.name != "training"
        for each in guards.subjects(test)
    )
