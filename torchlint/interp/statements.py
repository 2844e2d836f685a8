"""Statements. Each returns whether the path goes on to the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import UNUSED, Event
from torchlint.domain.objects import Arguments, Class, Function, Passed
from torchlint.domain.tensors import current
from torchlint.domain.values import FALSE, NONE, TRUE, Const, Container, Reason, Symbol, Value
from torchlint.interp import (
    branches,
    calls,
    contexts,
    contracts,
    definitions,
    exceptions,
    expressions,
    havoc,
    loops,
    names,
    objects,
    targets,
)
from torchlint.interp.state import Frame
from torchlint.syntax import ir

_HANDLERS: dict[type, Callable[[Frame, Any], bool]] = {}


def block(frame: Frame, body: Sequence[ir.Node]) -> bool:
    handlers = _HANDLERS or _handlers()
    frame.run.steps += len(body)
    for statement in body:  # noqa: SIM110 (a generator would cost a frame at each level of nesting)
        if not handlers[type(statement)](frame, statement):
            return False
    return True


def _arm(frame: Frame, body: Sequence[ir.Node]) -> Value | None:
    return NONE if block(frame, body) else None


def _expression(frame: Frame, node: ir.Expression) -> bool:
    events, start = frame.run.events, len(frame.run.events)
    outer, frame.run.discarded = frame.run.discarded, node.value
    result = expressions.evaluate(frame, node.value)
    frame.run.discarded = outer
    if isinstance(node.value, ir.Attribute):
        frame.run.record(UNUSED, node.value, {"value": result})
    elif isinstance(node.value, ir.Call):
        outer_call: Event | None = None
        for event in events[start:]:
            if event.node is not node.value:
                continue
            if outer_call is None or event.index >= outer_call.stop:
                outer_call = event
            # A row keeps what it has had computed for a container that it fills.
            event.dropped = event is outer_call or type(outer_call.result) is not Container
    return result is not frame.run.library.never_returns


def _assign(frame: Frame, node: ir.Assign) -> bool:
    if node.value is not None:
        value = expressions.evaluate(frame, node.value)
        if node.annotation:
            value = contracts.held_to(frame, node.annotation, value, f"`{node.targets[0].text}`")
        for target in node.targets:
            targets.assign(frame, target, value, node.value)
    return True


def _augmented_assign(frame: Frame, node: ir.AugmentedAssign) -> bool:
    before = expressions.evaluate(frame, node.target)
    right = Passed(expressions.evaluate(frame, node.value), node.value)
    left = Passed(current(before), node.target)
    result = objects.operate(frame.run, node.operator, left, right, node, in_place=True)
    targets.assign(frame, node.target, result)
    return True


def _return(frame: Frame, node: ir.Return) -> bool:
    value = expressions.evaluate(frame, node.value) if node.value else Const(None, node)
    function, returns = frame.function, frame.returns
    if function and function.node.returns and not function.node.is_generator:
        value = contracts.held_to(frame, function.node.returns, value, "the result")
    if function and returns and not returns.paths and node is function.node.body[-1]:
        frame.returned = value  # the common case needs no snapshot
    else:
        frame.run.turn(node)
        branches.leave(frame.run, returns, value)
    return False


def _raise(frame: Frame, node: ir.Raise) -> bool:
    return False


def _assert(frame: Frame, node: ir.Assert) -> bool:
    """It stops the path only when written to: a test that fails in the model shows a flaw in it."""
    start = len(frame.run.events)
    test = expressions.test(frame, node.test)
    held = guards.assuming(test, True)
    contracts.assume_asserted(frame, node, start)
    if test == FALSE:
        contracts.go_past(frame, node.test)
    store = frame.run.store
    is_usual = guards.is_free(held) and guards.follows_defaults(held)
    if held and is_usual and guards.compatible(held, store.guard):  # it rules out other options
        store.guard = {**store.guard, **held}
    return not (isinstance(node.test, ir.Literal) and not node.test.value)


def _delete(frame: Frame, node: ir.Delete) -> bool:
    for target in node.target.items if isinstance(node.target, ir.Display) else [node.target]:
        if isinstance(target, ir.Subscript):
            owner = expressions.evaluate(frame, target.value)
            is_whole = target.index.text == ":"
            if remove := objects.method(frame.run, owner, "clear" if is_whole else "__delitem__"):
                key = () if is_whole else (expressions.evaluate(frame, target.index),)
                calls.call(frame.run, remove, Arguments.of(*key), target)
            else:
                havoc.forget(frame.run, [owner])
        elif isinstance(target, ir.Attribute):
            targets.assign(frame, target, Symbol(Reason.UNBOUND))
    return True


def _unread(frame: Frame, node: ir.Unread) -> bool:
    """It may change, or bind anew, each variable that it names."""
    scope = frame.scope
    bound = {name: scope.slots[name] for name in sorted(node.names & scope.slots.keys())}
    calls.call_unknown(frame.run, Symbol(Reason.CALL), Arguments.of(*bound.values()), node)
    for name, value in bound.items():
        if not isinstance(value, (names.Deferred, Function, Class)):
            names.bind(frame, name, Symbol(Reason.CALL, name=name))
    return True


def _jump(frame: Frame, node: ir.Jump) -> bool:
    if node.keyword != "pass":
        frame.run.turn(node)
        branches.leave(frame.run, frame.breaks if node.keyword == "break" else frame.continues)
    return node.keyword == "pass"


def _if(frame: Frame, node: ir.If) -> bool:
    test = expressions.test(frame, node.test)
    run, store = frame.run, frame.run.store
    # In a loop, each pass may pick another branch, and they all add up to one result.
    picks_once = node.source is not run.module.source and run.region.loop is None
    picks_once = picks_once and store.trusts(Assumption.OPTION_DEFAULT)
    if picks_once and guards.is_far_down_a_menu(test, store.guard):
        # Each of forty models in an imported factory gets its own check, in its own file.
        store.guard = {**store.guard, test: False}
        return block(frame, node.otherwise)
    turn = run.turn(node, test)

    def arm(outcome: bool) -> Value | None:
        result = _arm(frame, node.body if outcome else node.otherwise)
        turn.ends += () if result else (outcome,)
        turn.stop = len(run.events)
        return result

    return branches.choose(run, node.test, test, lambda: arm(True), lambda: arm(False)) is not None


def _match(frame: Frame, node: ir.Match) -> bool:
    subject = Passed(expressions.evaluate(frame, node.subject), node.subject)

    def attempt(cases: Sequence[ir.Case]) -> Value | None:
        if not cases:
            return NONE
        case = cases[0]
        test: Value = FALSE if case.constants else TRUE if case.always else Symbol(Reason.COMPUTED)
        for constant in case.constants:
            expected = Passed(expressions.evaluate(frame, constant), constant)
            equal = objects.operate(frame.run, "==", subject, expected, constant)
            test = guards.either(test, guards.condition(equal))
        for name in case.captures:
            names.bind(frame, name, subject.value if case.always else Symbol(Reason.ELEMENT))
        if case.guard:
            test = guards.both(test, expressions.test(frame, case.guard))
        then, otherwise = lambda: _arm(frame, case.body), lambda: attempt(cases[1:])
        return branches.branch(frame.run, test, then, otherwise)

    return attempt(node.cases) is not None


def _handlers() -> dict[type, Callable[[Frame, Any], bool]]:
    """Filled on first use, because the modules of the interpreter import one another."""
    _HANDLERS.update(
        {
            ir.Expression: _expression,
            ir.Assign: _assign,
            ir.AugmentedAssign: _augmented_assign,
            ir.Return: _return,
            ir.Raise: _raise,
            ir.Assert: _assert,
            ir.Delete: _delete,
            ir.Jump: _jump,
            ir.If: _if,
            ir.Match: _match,
            ir.Declare: names.declare,
            ir.Import: names.import_modules,
            ir.ImportFrom: names.import_names,
            ir.For: loops.for_statement,
            ir.While: loops.while_statement,
            ir.With: contexts.with_statement,
            ir.Try: exceptions.try_statement,
            ir.Unread: _unread,
            ir.Function: definitions.define,
            ir.Class: definitions.define,
        }
    )
    return _HANDLERS
