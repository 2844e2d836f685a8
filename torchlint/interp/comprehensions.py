"""Comprehensions and generator expressions."""

from __future__ import annotations

from collections.abc import Sequence

from torchlint.domain import guards
from torchlint.domain.events import Loop
from torchlint.domain.join import inexact
from torchlint.domain.objects import Class, Scope
from torchlint.domain.values import (
    NONE,
    Consumer,
    Container,
    Items,
    Reason,
    Stream,
    Symbol,
    Value,
    as_text,
)
from torchlint.interp import branches, expressions, loops, names, objects, targets, widening
from torchlint.interp.state import Frame
from torchlint.syntax import ir


def evaluate(frame: Frame, node: ir.Comprehension) -> Value:
    """Of a generator expression, only the first iterable is evaluated at once."""
    run, source = frame.run, expressions.evaluate(frame, node.clauses[0].iterable)
    if node.kind == "generator":
        frame.scope.is_captured = True

        def produce(consume: Consumer) -> bool:
            items = _elements(frame, node, source)
            return all(map(consume, items.values)) and items.exact

        return run.store.new(Stream(produce, node, (source,), interleaves=False))
    items = _elements(frame, node, source)
    if node.kind == "set" and items.exact and all(map(as_text, items.values)):
        items = Items(tuple(dict.fromkeys(items.values)))
    elif node.kind == "set":
        items = inexact(items.values or [Symbol(Reason.ELEMENT)])
    return run.store.new(Container(node.kind, items, node))


def _elements(frame: Frame, node: ir.Comprehension, source: Value) -> Items:
    run = frame.run
    inner = Frame(run, run.store.new(Scope(frame.scope, frame.scope.module)), frame.function)
    for each in ir.walk(node) if ":=" in node.text else ():
        if isinstance(each, ir.Walrus):  # it binds outside the comprehension
            name = each.target.text
            inner.scope.declared[name] = frame.scope.declared.get(name, frame.scope)
    results: list[Value] = []
    lengths: list[int | None] = []  # one for each reason why the results are not exact

    def produce(clauses: Sequence[ir.Clause]) -> None:
        if not clauses:
            results.append(expressions.evaluate(inner, node.element))
            return
        clause = clauses[0]
        is_first = clause is node.clauses[0]
        iterable = source if is_first else expressions.evaluate(inner, clause.iterable)
        items = objects.iterate(run, iterable, clause.iterable)
        unrolls = loops.unrolls(run, items) and (
            run.store.is_exact or not _stacks_blocks(inner, node, items)
        )
        loop, unrolled = Loop(clause, iterable, unrolls), run.unrolled
        if not loop.unrolled:
            lengths.append(items.count if len(node.clauses) == 1 else None)
        elements = items.values if loop.unrolled else (widening.representative(items),)
        run.unrolled *= len(elements)
        position = None if loop.unrolled else run.store.fork()
        for element in elements:
            with run.inside(clause, run.region) as region:
                region.loop = loop
                loop.passes.append(region)
                targets.assign(inner, clause.target, run.store.view(element))
                filtered(clause.conditions, clauses[1:])
        if position is not None:
            widening.widen_all(run, run.store.changes(position), is_steady=False)
        run.unrolled = unrolled

    def filtered(conditions: Sequence[ir.Node], clauses: Sequence[ir.Clause]) -> Value:
        if not conditions:
            produce(clauses)
            return NONE
        test = expressions.test(inner, conditions[0])
        if guards.decide(test, run.store.guard) is None:
            lengths.append(None)
        branches.branch(run, test, lambda: filtered(conditions[1:], clauses), lambda: NONE)
        return NONE

    produce(node.clauses)
    frame.scope.is_captured |= inner.scope.is_captured
    return Items(tuple(results), not lengths, lengths[0] if len(lengths) == 1 else None)


def _stacks_blocks(frame: Frame, node: ir.Comprehension, items: Items) -> bool:
    """Whether it makes many alike objects of a project class. One then stands for all."""
    made, counter = node.element, node.clauses[0].target.text
    if len(items.values) < 4 or not widening.is_counting(items) or not isinstance(made, ir.Call):
        return False
    if not isinstance(made.callee, ir.Name) or made.callee.name == counter:
        return False
    return isinstance(names.lookup(frame, made.callee), Class)
