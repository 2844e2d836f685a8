"""`for` and `while`.

A short loop over known elements is unrolled. Any other gets a first pass and a steady one, so
that what one pass leaves for the next is seen, and then more until that has settled. Every way
out of a loop is joined.
"""

from collections.abc import Callable
from functools import partial

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import Loop
from torchlint.domain.join import members
from torchlint.domain.objects import mapping_of
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import (
    MISSING,
    NONE,
    Const,
    Consumer,
    Items,
    Reason,
    Stream,
    Symbol,
    Value,
    as_text,
    next_serial,
)
from torchlint.interp import branches, expressions, objects, statements, streams, targets, widening
from torchlint.interp.state import MAX_UNROLLED_NESTED, Exits, Frame, Run
from torchlint.syntax import ir

_MAX_TURNS = 3  # how far a generator unrolls its own loops, with a consumer's body at each `yield`
_MAX_TABLE, _TABLE_LOOP_CHARACTERS = 2000, 400
_BUILDING, _TRAINING = ("append", "add_module", "extend"), ("item", "backward", "step")
_MAX_PASSES = 6  # then all that has not settled is forgotten


class _Passes:
    """One run of a loop: its passes so far, and the paths that have left it."""

    def __init__(self, frame: Frame, loop: Loop) -> None:
        self.frame, self.run, self.loop = frame, frame.run, loop
        run = frame.run
        self._saved = frame.breaks, frame.continues, run.steady, run.unrolled
        self._guard, self._outer = run.store.guard, run.region
        self.breaks = frame.breaks = Exits(run.store.fork())
        self._ends = Exits(self.breaks.position)  # the paths on which it has run out

    def may_end_here(self, test: Value | None = None) -> None:
        store = self.run.store
        path = store.path(self._ends.position)
        path.guard = {**path.guard, **(guards.assuming(test, False) if test else {})}
        self._ends.paths.append(path)

    def one(self, body: Callable[[], bool], start: int | None = None) -> bool:
        """Run a pass, and say whether it reaches the next. Its events begin at `start`."""
        run, store = self.run, self.run.store
        continues = self.frame.continues = Exits(store.fork())
        guard = store.guard
        with run.inside(self.loop.node, self._outer) as region:
            region.loop, region.start = self.loop, region.start if start is None else start
            self.loop.passes.append(region)
            arriving = NONE if body() else None
            return branches.gather(run, continues, guard, arriving) is not None

    def settle(self, body: Callable[[int], bool], may_stop: bool, count: int | None = None) -> bool:
        """Run passes, each with its number, until one leaves nothing new for the next."""
        run, store = self.run, self.run.store
        # Inside a steady pass one may be enough, which keeps the cost of nested loops linear.
        fewest, number = 1 if run.steady else 2, 0
        while True:
            if may_stop:
                self.may_end_here()
            run.steady |= number > 0
            position = store.fork()
            if number < 2:  # what a steady pass makes goes the way of what the one before it made
                first_new = next_serial()
            if not self.one(partial(body, number)):
                return False
            changes, number = store.changes(position), number + 1
            lasting = {slot: each for slot, each in changes.items() if slot[0].serial < first_new}
            moving = widening.unsettled(lasting, self.frame.scope, self.loop.node, number == 1)
            widening.widen_all(run, changes, is_steady=number > 1)
            if number == count or (number >= fewest and not moving):
                return True
            if number == _MAX_PASSES or run.steps > 2 * run.step_limit:
                widening.forget_all(run, moving)
                return True

    def finish(self, ends: bool, otherwise: list[ir.Node]) -> bool:
        frame, run = self.frame, self.run
        frame.breaks, frame.continues, run.steady, run.unrolled = self._saved
        ended = branches.gather(run, self._ends, self._guard, NONE if ends else None)
        goes_on = ended is not None and statements.block(frame, otherwise)
        return branches.gather(run, self.breaks, self._guard, NONE if goes_on else None) is not None

    def may_be_left_later(self) -> bool:
        """Whether it has a jump out that neither pass took, and a later one may."""
        jumps = (each for each in ir.walk(self.loop.node) if isinstance(each, ir.Jump))
        return not self.breaks.paths and any(each.keyword == "break" for each in jumps)


def for_statement(frame: Frame, node: ir.For) -> bool:
    def body(element: Value) -> bool:
        targets.assign(frame, node.target, frame.run.store.view(element))
        return statements.block(frame, node.body)

    return _for_each(frame, node, expressions.evaluate(frame, node.iterable), body)


def delegate(frame: Frame, node: ir.Yield, iterable: Value, consume: Consumer) -> bool:
    """`yield from`, as the loop that it stands for."""
    written = node.value or node
    return _for_each(
        frame, ir.For(node.source, node.start, node.end, node, written, [], []), iterable, consume
    )


def _for_each(frame: Frame, node: ir.For, iterable: Value, body: Consumer) -> bool:
    run = frame.run
    items = objects.open_iterable(run, iterable, node.iterable)
    if isinstance(items, Stream) and items.interleaves:
        return _take_turns(_Passes(frame, Loop(node, iterable, False)), items, body, node)
    items = objects.iterate(run, items, node.iterable)
    unrolled = unrolls(run, items) or _copies_a_table(run, items, node)
    unrolled = unrolled and (not widening.is_counting(items) or _builds_or_indexes(run, node))
    passes = _Passes(frame, Loop(node, iterable, unrolled))
    run.unrolled *= len(items.values) if unrolled else 1
    is_open = items.count is None and not items.endless
    assumed = is_open and run.store.trusts(Assumption.LOOP_RUNS)
    if unrolled:
        ends = all(passes.one(partial(body, each)) for each in items.values)
    else:
        first = widening.representative(items)
        is_key = all(map(mapping_of, members(iterable))) and all(map(as_text, members(first)))
        later = Symbol(Reason.ELEMENT, "str") if is_key else first  # a key comes only once
        ends = passes.settle(
            lambda n: body(widening.another(run, later) if n else first),
            is_open and not assumed,
            items.count,
        )
    if ends and assumed:
        _assume_it_ran(run, passes.breaks.position, node.iterable)
    return passes.finish(ends and (not items.endless or passes.may_be_left_later()), node.otherwise)


def _take_turns(passes: _Passes, stream: Stream, body: Consumer, node: ir.For) -> bool:
    """The generator drives. Each pass holds what the generator did to give its element."""
    run, store = passes.run, passes.run.store
    own, start = (run.catching, run.step_limit, run.stack), len(run.events)
    run.stack = run.stack[:]
    run.unrolled = max(run.unrolled, 1 if run.store.is_exact else MAX_UNROLLED_NESTED // _MAX_TURNS)

    def turn(element: Value) -> bool:
        nonlocal start
        theirs = run.catching, run.step_limit, run.stack
        run.catching, run.step_limit, run.stack = own
        goes_on = passes.one(partial(body, element), start)
        run.catching, run.step_limit, run.stack = theirs
        start = len(run.events)
        return goes_on

    ambient = dict(store.ambient.slots)
    streams.draw(run, stream, turn)
    run.stack = own[2]
    for path in passes.breaks.paths:  # closing the generator leaves the contexts that it is in
        for (cell, key), (old, _) in path.changes.items():
            if cell is store.ambient:
                path.changes[cell, key] = old, ambient.get(key, old)
    return passes.finish(True, node.otherwise)


def while_statement(frame: Frame, node: ir.While) -> bool:
    store = frame.run.store
    passes = _Passes(frame, Loop(node, None, False))
    outcomes: list[bool | None] = []

    def body(_: int) -> bool:
        test = expressions.test(frame, node.test)
        frame.run.turn(node, test)
        outcome = guards.decide(test, store.guard)
        is_assumed = bool(outcomes) and store.trusts(Assumption.LOOP_RUNS)
        if outcome is False or (outcome is None and not is_assumed):
            passes.may_end_here(test)
        outcomes.append(outcome)
        return outcome is not False and statements.block(frame, node.body)

    ends = passes.settle(body, may_stop=False)
    if outcomes[-1] is False and len(outcomes) > 1:
        passes.loop.passes.pop()
    is_endless = isinstance(node.test, ir.Literal) and not passes.may_be_left_later()
    return passes.finish(ends and not is_endless, node.otherwise)


def _assume_it_ran(run: Run, position: int, iterable: ir.Node) -> None:
    """What the loop has changed would be as it was, had there been no element."""
    mask = run.premise(Assumption.LOOP_RUNS, iterable.text)
    for (cell, key), (old, new) in run.store.changes(position).items():
        if isinstance(new, Const) and old is not MISSING and old != new:
            run.store.write(cell, key, Const(new.value, new.node, new.assumes | mask))
        elif isinstance(new, Tensor) and old is not MISSING:
            new.assumes |= mask


def unrolls(run: Run, items: Items) -> bool:
    count = items.count or 0
    fits = count <= run.budget.unrolled and count * run.unrolled <= run.budget.unrolled_nested
    is_in_script = not fits and run.region.entry.node is run.module and not run.is_importing
    if is_in_script and any(function.name == "__init__" for function in run.stack):
        run.exhausted.setdefault("loops in constructors", run.region.node)
    return items.exact and fits


def _copies_a_table(run: Run, items: Items, node: ir.For) -> bool:
    """As `for key, value in settings.items(): setattr(args, key, value)` does."""
    is_table = items.exact and all(
        isinstance(each, Items) and each.count == 2 and as_text(each.values[0])
        for each in items.values
    )
    is_short = node.end - node.start <= _TABLE_LOOP_CHARACTERS
    return is_table and is_short and len(items.values) * run.unrolled <= _MAX_TABLE


def _builds_or_indexes(run: Run, node: ir.For) -> bool:
    if any(function.name == "__init__" for function in run.stack):
        return True
    if run.store.is_exact:
        is_in_model = any(function.name in run.library.called_as for function in run.stack)
        if is_in_model or (
            any(isinstance(e, ir.Attribute) and e.name in _BUILDING for e in ir.walk(node))
            and not any(isinstance(e, ir.Attribute) and e.name in _TRAINING for e in ir.walk(node))
        ):
            return True
    counter = node.target.text
    inside = list(ir.walk(*node.body))
    if len(inside) > 80 or any(isinstance(each, (ir.For, ir.While)) for each in inside):
        return False
    return any(
        isinstance(part, ir.Name) and part.name == counter
        for each in inside
        if isinstance(each, ir.Subscript) and not isinstance(each.index, ir.Slice)
        for part in ir.walk(each.index)
    )
