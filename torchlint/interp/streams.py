"""Generators and their kin, whose code runs when they are consumed."""

from torchlint.domain.assumptions import Assumption
from torchlint.domain.join import inexact
from torchlint.domain.objects import Arguments, Function
from torchlint.domain.slots import CONTENT, PENDING
from torchlint.domain.values import FALSE, Consumer, Items, Reason, Stream, Symbol, Value, content
from torchlint.interp import calls, contexts
from torchlint.interp.state import Run
from torchlint.syntax import ir


def generator(run: Run, function: Function, arguments: Arguments, node: ir.Node) -> Stream:
    def produce(consume: Consumer) -> bool:
        guard, is_exact, before = run.store.guard, True, set(run.region.outward())

        def at_yield(value: Value) -> bool:
            nonlocal is_exact
            loops = (each.loop for each in run.region.outward() if each not in before)
            is_exact &= run.store.guard == guard and all(each.unrolled for each in loops if each)
            return consume(value)

        regions = len(run.regions)
        calls.call_function(run, function, arguments, node, at_yield)
        if len(run.regions) == regions:  # past the budget
            consume(Symbol(Reason.BUDGET))
            return False
        return is_exact

    return run.store.new(Stream(produce, node, (function, *arguments.values()), interleaves=True))


def is_pending(run: Run, value: Value) -> bool:
    return isinstance(value, Stream) and run.store.decide(value.slots[PENDING]) is not False


def draw(run: Run, stream: Stream, consumer: Consumer) -> bool:
    """Run its code, with `consumer` at each element. It then holds them as any iterator does."""
    if not is_pending(run, stream):
        return all(map(consumer, content(stream).values)) and content(stream).exact
    run.store.write(stream, PENDING, FALSE)
    values: list[Value] = []

    def keep(value: Value) -> bool:
        values.append(value)
        return consumer(value)

    is_exact = stream.produce(keep)
    items = Items(tuple(values)) if is_exact else inexact(values or [Symbol(Reason.ELEMENT)])
    run.store.write(stream, CONTENT, items)
    return is_exact


def drain(run: Run, stream: Stream) -> None:
    draw(run, stream, lambda _: True)


def hand_over(run: Run, stream: Stream, is_read: bool = False) -> None:
    """Give it to unseen code. Unless that is known to read it, it may be kept for later."""
    outer = run.assuming
    run.assuming |= 0 if is_read else run.premise(Assumption.CONSUMED_AT_ONCE)
    drain(run, stream)
    run.assuming = outer


def confine(run: Run, stream: Stream, manager: Value, node: ir.Node) -> None:
    """Make a generator run inside a context, which it leaves for the time of each `yield`."""
    inner, store = stream.produce, run.store

    def produce(consumer: Consumer) -> bool:
        outside, is_exact = dict(store.ambient.slots), list[bool]()

        def step_out(value: Value) -> bool:
            inside = {k: v for k, v in store.ambient.slots.items() if outside.get(k) is not v}
            for key in inside:
                store.write(store.ambient, key, outside.get(key, FALSE))
            goes_on = consumer(value)
            for key, setting in inside.items():
                store.write(store.ambient, key, setting)
            return goes_on

        contexts.within(run, manager, node, lambda _: is_exact.append(inner(step_out)))
        return all(is_exact)

    stream.produce = produce
