"""`try` statements. An exception may come at any moment of the body, or at none."""

from collections.abc import Callable, Sequence
from functools import partial

from torchlint.domain.assumptions import Assumption
from torchlint.domain.store import Path
from torchlint.domain.values import FALSE, Reason, Symbol
from torchlint.interp import branches, names, statements, targets
from torchlint.interp.state import Exits, Frame
from torchlint.syntax import ir

Block = Callable[[], bool]  # says whether the path goes on

# Handlers for these do not catch what a wrong tensor operation raises.
_UNRELATED_EXCEPTIONS = frozenset(
    {"KeyboardInterrupt", "StopIteration", "OSError", "IOError", "FileNotFoundError", "EOFError"}
    | {"ImportError", "ModuleNotFoundError", "KeyError", "SystemExit", "OutOfMemoryError"}
)
_MAX_CLEANUPS = 4  # for each way of leaving; past that, the paths share one run of `finally`


def try_statement(frame: Frame, node: ir.Try) -> bool:
    def handled() -> bool:
        body, otherwise = (partial(statements.block, frame, b) for b in (node.body, node.otherwise))
        handlers = [partial(_handle, frame, each) for each in node.handlers]
        if frame.run.store.is_exact and handlers:
            return _in_one_run(frame, node, body, handlers[0], otherwise)
        catches = any(map(_may_catch_faults, node.handlers))
        return attempt(frame, body, handlers, otherwise, catches) if handlers else body()

    return _with_cleanup(frame, handled, node.final) if node.final else handled()


def _in_one_run(frame: Frame, node: ir.Try, body: Block, handler: Block, otherwise: Block) -> bool:
    """Nothing is raised but by a `raise`, or by the import of a package that is not there."""
    if any(names.is_missing(frame, each) for each in node.body):
        return handler()
    counts = [len(each.paths) for each in frame.exits]
    if body():
        return otherwise()
    return (
        counts == [len(each.paths) for each in frame.exits] and frame.returned is None and handler()
    )


def attempt(
    frame: Frame, body: Block, handlers: Sequence[Block], otherwise: Block, catches: bool
) -> bool:
    """Join the path on which nothing is raised with one through each handler."""
    run, store = frame.run, frame.run.store
    position, guard = store.fork(), store.guard
    counts = [len(each.paths) for each in frame.exits]
    run.catching += catches
    with store.watching() as history:
        ends = body()
    run.catching -= catches
    must_raise = not ends and counts == [len(each.paths) for each in frame.exits]
    paths = [store.path(position)] if ends and otherwise() else []
    usual = paths[:]
    for handler in handlers:
        store.undo(position)
        store.fork()
        raised = Symbol(Reason.EXCEPTION, "bool", default=FALSE)
        is_certain = must_raise and len(handlers) == 1
        store.guard = guard if is_certain else {**guard, raised: True}
        store.doubt(raised, True, Assumption.EXCEPTION_RAISED)
        store.interrupt(history)
        if handler():
            paths.append(store.path(position))
            for path in usual:
                path.guard = {**path.guard, raised: False}
    store.undo(position)
    store.guard = paths[0].guard if len(paths) == 1 else guard
    if paths:
        store.merge(paths)
    return bool(paths)


def _may_catch_faults(handler: ir.Handler) -> bool:
    leaves = any(isinstance(each, (ir.Return, ir.Jump)) for each in ir.walk(*handler.body))
    if isinstance(handler.body[-1], ir.Raise) and not leaves:
        return False  # it only reports them
    if handler.exception is None:
        return True
    listed = handler.exception
    names = listed.items if isinstance(listed, ir.Display) else [listed]
    return any(each.text.rpartition(".")[2] not in _UNRELATED_EXCEPTIONS for each in names)


def _handle(frame: Frame, handler: ir.Handler) -> bool:
    if handler.target:
        targets.assign(frame, handler.target, Symbol(Reason.CALL))
    return statements.block(frame, handler.body)


def _with_cleanup(frame: Frame, body: Block, final: list[ir.Node]) -> bool:
    """Run `final` on each path that leaves `body`, whether by its end or by a jump."""
    run, store = frame.run, frame.run.store
    outer = frame.returns, frame.breaks, frame.continues
    position, guard = store.fork(), store.guard
    inner = frame.returns, frame.breaks, frame.continues = tuple(Exits(position) for _ in outer)
    goes_on = body()
    frame.returns, frame.breaks, frame.continues = outer
    if not any(each.paths for each in inner):
        return statements.block(frame, final) and goes_on
    arriving = store.path(position)

    def clean_up(paths: list[Path], target: Exits | None) -> bool:
        store.undo(position)
        store.guard = paths[0].guard if len(paths) == 1 else guard
        value = store.merge(paths)
        ends = statements.block(frame, final)
        if ends:
            branches.leave(run, target, value)
        return ends

    for left, target in zip(inner, outer, strict=True):
        is_few = len(left.paths) <= _MAX_CLEANUPS
        for paths in [[each] for each in left.paths] if is_few else [left.paths]:
            clean_up(paths, target)
    return goes_on and clean_up([arriving], None)
