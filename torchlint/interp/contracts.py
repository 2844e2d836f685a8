"""What a program states of its own values, in annotations and in asserts."""

from collections.abc import Iterator

from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import TEST
from torchlint.domain.objects import Arguments, Instance, Passed
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import NONE, Api, Cell, Const, Reason, Symbol, Value
from torchlint.interp import calls, expressions
from torchlint.interp.state import Frame
from torchlint.syntax import ir


def held_to(frame: Frame, annotation: ir.Node | None, value: Value, subject: str) -> Value:
    """The value, with what an annotation adds. The annotations of one call share their names."""
    run = frame.run
    if type(annotation) is not ir.Subscript:
        return value
    if getattr(annotation.value, "name", None) not in run.library.stating:
        return value
    outer = Frame(run, frame.function.scope) if frame.function else frame
    stated = expressions.evaluate(outer, annotation)
    if not isinstance(stated, Instance):
        return value
    arguments = Arguments([Passed(e) for e in (value, stated, frame.scope, Const(subject))])
    calls.call(run, Api("<held_to>"), arguments, annotation)
    return run.store.view(value)


def hold_parameters(frame: Frame, definition: ir.Function) -> None:
    for each in definition.parameters:
        if type(each.annotation) is ir.Subscript and not each.kind.startswith("*"):
            given, default = frame.scope.slots[each.name], each.default
            may_be_none = isinstance(default, ir.Literal) and default.value is None
            if not may_be_none or type(given) is Tensor:
                held_to(frame, each.annotation, given, f"`{each.name}`")


def assume_asserted(frame: Frame, node: ir.Assert, start: int) -> None:
    """`start` is the first event of the test."""
    run = frame.run
    for part in _conjuncts(node.test):
        own = [each for each in run.events[start:] if part.contains(each.node)]
        if own and own[-1].op == TEST:
            own.pop()
        if own and own[-1].node is part:
            for learn in run.library.on_assert:
                learn(run.host, own)
            if own[-1].fault and run.catching:
                own[-1].assume(run.premise(Assumption.FAULT_UNCAUGHT))


def go_past(frame: Frame, test: ir.Node) -> None:
    """After an assert that fails in the model. A method refuses what follows it for that object."""
    store = frame.run.store
    if not _take_for_set(frame, test) and frame.function and frame.function.owner:
        goes_on = Symbol(Reason.COMPUTED, "bool")
        store.doubt(goes_on, True, Assumption.PAST_A_FAILURE)
        store.guard = {**store.guard, goes_on: True}


def _take_for_set(frame: Frame, test: ir.Node) -> bool:
    """Past `assert x is not None` it is not, although the model has not seen it set."""
    is_mended = False
    for part in _conjuncts(test):
        left, is_none = part.left, isinstance(part.right, ir.Literal) and part.right.value is None
        if part.operator != "is not" or not is_none:
            continue
        holder: Value | None = None
        if isinstance(left, ir.Name):
            holder = frame.scope.holder_of(left.name)
        elif isinstance(left, ir.Attribute) and isinstance(left.value, ir.Name):
            holder = expressions.evaluate(frame, left.value)
        name = getattr(left, "name", "")
        if isinstance(holder, Cell) and holder.slots.get(name) == NONE:
            frame.run.store.write(holder, name, Symbol(Reason.CALL, name=name))
            is_mended = True
    return is_mended


def _conjuncts(test: ir.Node) -> Iterator[ir.Binary]:
    if isinstance(test, ir.Logical) and test.operator == "and":
        yield from _conjuncts(test.left)
        yield from _conjuncts(test.right)
    elif isinstance(test, ir.Binary):
        yield test
