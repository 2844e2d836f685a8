"""`with` blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchlint.domain.join import members
from torchlint.domain.objects import Arguments, Function, Instance, Wrapped
from torchlint.domain.store import GRAD_MODE
from torchlint.domain.values import MISSING, NONE, Api, Choice, Reason, Symbol, Value
from torchlint.interp import (
    branches,
    calls,
    exceptions,
    expressions,
    havoc,
    objects,
    statements,
    targets,
)
from torchlint.interp.state import Frame, Run
from torchlint.syntax import ir

_PROTOCOL = ("__enter__", "__exit__")
Body = Callable[[Value], Value | None]


def with_statement(frame: Frame, node: ir.With) -> bool:
    return _enter_all(frame, node.items, node.body)


def _enter_all(frame: Frame, items: Sequence[ir.WithItem], body: list[ir.Node]) -> bool:
    if not items:
        return statements.block(frame, body)
    item, store = items[0], frame.run.store
    counts = [(each, len(each.paths)) for each in frame.exits]
    ends: list[int] = []  # where in the journal the body ended

    def rest() -> bool:
        return _enter_all(frame, items[1:], body)

    def inside(entered: Value) -> Value | None:
        if item.target:
            targets.assign(frame, item.target, entered)
        if entered == Api("Exception") or _may_swallow(frame.run, manager):
            goes_on = exceptions.attempt(frame, rest, [lambda: True], lambda: True, catches=True)
        else:
            goes_on = rest()
        ends.append(store.fork())
        return NONE if goes_on else None

    manager, start = expressions.evaluate(frame, item.manager), store.fork()
    result = within(frame.run, manager, item.manager, inside)
    if any(len(each.paths) > count for each, count in counts):  # a jump runs `__exit__` too
        cleanup = store.changes(ends[0] if len(ends) == 1 else start)
        for exits, count in counts:
            since = store.changes(exits.position) if exits.paths[count:] else {}
            for path in exits.paths[count:]:
                path.changes.update((slot, since[slot]) for slot in cleanup)
    return result is not None


def _may_swallow(run: Run, manager: Value) -> bool:
    """Whether a class of the project has an `__exit__` that may return something true."""
    leave = (
        objects.class_member(run, manager, "__exit__") if isinstance(manager, Instance) else None
    )
    body = ir.walk(*leave.node.body) if isinstance(leave, Function) else ()
    results = (each.value for each in body if isinstance(each, ir.Return) and each.value)
    return any(not isinstance(each, ir.Literal) or each.value for each in results)


def within(run: Run, manager: Value, node: ir.Node, body: Body) -> Value | None:
    """Run `body` inside a context manager."""
    if isinstance(manager, Wrapped) and isinstance(manager.callee, Function):
        return _within_generator(
            run, manager.callee, manager.arguments or Arguments([]), node, body
        )
    ways = members(manager) if isinstance(manager, Choice) else [manager]
    if not all(objects.method(run, each, name) for each in ways for name in _PROTOCOL):
        return _within_unknown(run, manager, body)
    result = body(_send(run, manager, "__enter__", Arguments([]), node))
    _send(run, manager, "__exit__", Arguments.of(NONE, NONE, NONE), node)
    return result


def _send(run: Run, manager: Value, name: str, arguments: Arguments, node: ir.Node) -> Value:
    if isinstance(manager, Choice):
        return branches.split(run, manager, lambda each: _send(run, each, name, arguments, node))
    method = objects.method(run, manager, name) or Symbol(Reason.ATTRIBUTE)
    return calls.call(run, method, arguments, node)


def _within_unknown(run: Run, manager: Value, body: Body) -> Value | None:
    """Unless it is harmless, it may switch modes, and undo or finish its work at the end."""
    origin = manager.origin if isinstance(manager, Symbol) else None
    callee = origin.args.get("callee") if origin else None
    if isinstance(callee, Api) and run.library.is_harmless(callee.name):
        return body(manager)
    called = origin.node.callee if origin and isinstance(origin.node, ir.Call) else None
    expects_failure = "raises" in getattr(called, "name", "").lower()  # as a test's does
    store, library = run.store, run.library
    is_own = isinstance(callee, Api) and callee.name.startswith(f"{library.own_package}.")
    inside = {
        GRAD_MODE: Symbol(Reason.CALL, "bool"),
        **({} if is_own else library.in_unknown_context),
    }
    outside = {slot: store.ambient.slots.get(slot, MISSING) for slot in inside}
    for slot, value in inside.items():
        store.write(store.ambient, slot, value)
    run.catching += expects_failure
    entered, start = Symbol(Reason.CALL), len(run.events)
    result = body(entered)
    run.catching -= expects_failure
    for slot, value in outside.items():
        store.write(store.ambient, slot, value)
    uses = [each for each in run.events[start:] if each.reached and entered in each.inputs]
    for each in [origin, *uses] if origin else uses:
        if each.passed and each.reached:
            havoc.forget(run, each.passed.values())
    return result


def _within_generator(
    run: Run, function: Function, arguments: Arguments, node: ir.Node, body: Body
) -> Value | None:
    """Run the body at the `yield` of a `@contextmanager` function."""
    results: list[Value | None] = []
    outer = run.region

    def at_yield(value: Value) -> bool:
        if len(results) < 2:  # one for each side of a test; past that the body has been seen
            inner, run.region = run.region, outer
            results.append(body(value))
            run.region = inner
        return True

    calls.call_function(run, function, arguments, node, at_yield)
    return results[0] if results else _within_unknown(run, Symbol(Reason.BUDGET), body)
