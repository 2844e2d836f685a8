"""Expressions."""

from collections.abc import Callable, Sequence
from typing import Any

from torchlint.domain import guards
from torchlint.domain.events import TEST
from torchlint.domain.join import any_of, replacement
from torchlint.domain.objects import Arguments, Class, Function, Instance, Passed, Super, mapping_of
from torchlint.domain.slots import VIEWED
from torchlint.domain.tensors import presumed
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Api,
    Const,
    Container,
    Items,
    Reason,
    Stream,
    Symbol,
    Value,
    as_text,
    content,
    kind_of,
    pairs,
)
from torchlint.interp import (
    branches,
    calls,
    comprehensions,
    definitions,
    loops,
    names,
    objects,
    streams,
    targets,
)
from torchlint.interp.state import Frame
from torchlint.syntax import ir

_HANDLERS: dict[type, Callable[[Frame, Any], Value]] = {}
_UNARY_NAMES = {"-": "neg", "+": "pos", "~": "invert"}


def evaluate(frame: Frame, node: ir.Node) -> Value:
    if type(node) is ir.Name:
        value = names.lookup(frame, node)
    elif type(node) is ir.Literal:
        value = Const(node.value, node)
    else:
        value = (_HANDLERS or _handlers())[type(node)](frame, node)
    if frame.run.observer:
        frame.run.observer(node, value)
    return value


def test(frame: Frame, node: ir.Node) -> Value:
    """The condition under which an expression is true."""
    if isinstance(node, ir.Unary) and node.operator == "not":
        return guards.negation(test(frame, node.operand))
    if isinstance(node, ir.Logical):
        return _logical_test(frame, node)
    return _truth(frame, evaluate(frame, node), node)


def _truth(frame: Frame, value: Value, node: ir.Node) -> Value:
    if type(value) is Api and value.name in frame.run.library.bases:
        return TRUE
    if kind_of(value) is None:
        frame.run.record(TEST, node, {"value": value})
    if type(value) is Instance and any(
        objects.class_member(frame.run, value, name) for name in ("__len__", "__bool__")
    ):
        return guards.condition(calls.call(frame.run, Api("len"), Arguments.of(value), node))
    return guards.condition(value)


def _logical_test(frame: Frame, node: ir.Logical) -> Value:
    is_and, left = node.operator == "and", test(frame, node.left)
    right: list[Value] = [TRUE if is_and else FALSE]

    def reach_right() -> Value:
        right[0] = test(frame, node.right)
        return NONE

    branches.branch(frame.run, left if is_and else guards.negation(left), reach_right, lambda: NONE)
    return (guards.both if is_and else guards.either)(left, right[0])


def _logical(frame: Frame, node: ir.Logical) -> Value:
    is_and, left = node.operator == "and", evaluate(frame, node.left)
    truth, rights = _truth(frame, left, node.left), []

    def reach_right() -> Value:
        rights.append(evaluate(frame, node.right))
        return rights[0]

    reached = truth if is_and else guards.negation(truth)
    result = branches.choose(frame.run, node.left, reached, reach_right, lambda: left) or NONE
    if rights and kind_of(rights[0]) == "bool":
        return (guards.both if is_and else guards.either)(truth, guards.condition(rights[0]))
    return result


def _conditional(frame: Frame, node: ir.Conditional) -> Value:
    then, otherwise = lambda: evaluate(frame, node.then), lambda: evaluate(frame, node.otherwise)
    return branches.choose(frame.run, node.test, test(frame, node.test), then, otherwise) or NONE


def _passed(frame: Frame, node: ir.Node) -> Passed:
    return Passed(evaluate(frame, node), node)


def _formatted(frame: Frame, node: ir.FormattedText) -> Value:
    parts = [evaluate(frame, part) for part in node.parts]
    if node.template is None:
        return Symbol(Reason.COMPUTED, "str")
    arguments = Arguments.of(Const(node.template), *parts)
    return calls.call(frame.run, Api("<f-string>"), arguments, node)


def _attribute(frame: Frame, node: ir.Attribute) -> Value:
    return objects.attribute(frame.run, evaluate(frame, node.value), node.name, node)


def _subscript(frame: Frame, node: ir.Subscript) -> Value:
    owner, index = _passed(frame, node.value), _passed(frame, node.index)
    return frame.run.store.view(objects.operate(frame.run, "[]", owner, index, node))


def _slice(frame: Frame, node: ir.Slice) -> Value:
    parts = (node.lower, node.upper, node.step)
    bounds = tuple(evaluate(frame, part) if part else NONE for part in parts)
    return Items(bounds, fields=("start", "stop", "step"), node=node)


def _binary(frame: Frame, node: ir.Binary) -> Value:
    left, right = _passed(frame, node.left), _passed(frame, node.right)
    return objects.operate(frame.run, node.operator, left, right, node)


def _unary(frame: Frame, node: ir.Unary) -> Value:
    if node.operator == "not":
        return test(frame, node)
    if node.operator == "await":
        outer, frame.run.awaited = frame.run.awaited, node.operand
        result = evaluate(frame, node.operand)
        frame.run.awaited = outer
        return result
    operand = _passed(frame, node.operand)
    name = _UNARY_NAMES[node.operator]
    callee = objects.class_member(frame.run, operand.value, f"__{name}__")
    return calls.call(frame.run, callee or Api(f"operator.{name}"), Arguments([operand]), node)


def _call(frame: Frame, node: ir.Call) -> Value:
    if isinstance(node.callee, ir.Attribute):
        owner = _passed(frame, node.callee.value)
        arguments = _arguments(frame, node.arguments)
        frame.run.receivers.setdefault(node, []).append(owner.value)
        return calls.call_method(frame.run, owner, node.callee.name, arguments, node)
    callee = evaluate(frame, node.callee)
    if type(callee) is Api and callee.name == "super":
        return _super(frame, node)
    if type(callee) is Api and callee.name == "locals" and frame.function:
        return _locals(frame, node)
    if type(callee) is Api and callee.name in ("exec", "globals"):
        names.loosen_globals(frame, frame.run.discarded or node)
    return calls.call(frame.run, callee, _arguments(frame, node.arguments), node)


def _locals(frame: Frame, node: ir.Call) -> Value:
    store, held = frame.run.store, frame.scope.slots.items()
    entries = tuple(Items((Const(name), store.view(names.forced(each)))) for name, each in held)
    return store.new(Container("dict", Items(entries), node))


def _super(frame: Frame, node: ir.Call) -> Value:
    function = frame.function
    if len(node.arguments) == 2:
        after, receiver = (evaluate(frame, each.value) for each in node.arguments)
        if isinstance(receiver, Instance) and after in receiver.lineage:
            return Super(after, receiver)
    if function is None or function.owner is None or not function.node.parameters:
        return Symbol(Reason.CALL)
    first = function.node.parameters[0]
    receiver = names.lookup(frame, ir.Name(first.source, first.start, first.end, first.name))
    return Super(function.owner, receiver)


def _arguments(frame: Frame, nodes: Sequence[ir.Argument]) -> Arguments:
    arguments, run = Arguments([]), frame.run
    for node in nodes:
        value = evaluate(frame, node.value)
        if type(node.value) is ir.Comprehension and isinstance(value, Stream):
            streams.drain(run, value)  # written in the call, it is consumed there
        if node.keyword:
            arguments.keywords[node.keyword] = Passed(value, node.value)
        elif not node.star and arguments.unplaced is None:
            arguments.positional.append(Passed(value, node.value))
        elif node.star == "**":
            _spread_keywords(arguments, value)
        else:
            items = objects.iterate(run, value, node) if node.star else Items((value,))
            if items.exact and arguments.unplaced is None:
                arguments.positional += (Passed(run.store.view(each)) for each in items.values)
            else:
                arguments.unplaced = (*(arguments.unplaced or ()), *items.values)
    return arguments


def _spread_keywords(arguments: Arguments, spread: Value) -> None:
    mapping = mapping_of(spread)
    if mapping is None:
        viewed = spread.slots.get(VIEWED) if isinstance(spread, Symbol) else None
        held = viewed.slots.items() if isinstance(viewed, Instance) else ()
        arguments.keywords.update((k, Passed(v)) for k, v in held if k.isidentifier())
        arguments.more_keywords = True
        return
    is_exact = content(mapping).exact
    arguments.more_keywords |= not is_exact
    for key, value in pairs(mapping):
        if (name := as_text(key)) is None:
            arguments.more_keywords = True
        elif is_exact or presumed(value):
            arguments.keywords[name] = Passed(value)
        else:  # settings that several paths have put in need not all be there together
            arguments.keywords[name] = Passed(replacement(value, name))


def _display(frame: Frame, node: ir.Display) -> Value:
    values: list[Value] = []
    exact = True
    for item in node.items:
        if isinstance(item, ir.Starred):
            spread = objects.iterate(frame.run, evaluate(frame, item.value), item)
            values += spread.values
            exact &= spread.exact
        else:
            values.append(evaluate(frame, item))
    if node.kind == "set":  # only of constants and of code is it known which are equal
        exact &= all(isinstance(each, (Const, Class, Function, Api)) for each in values)
        values = list(dict.fromkeys(values))
    items = Items(tuple(values), exact, node=node)
    return items if node.kind == "tuple" else frame.run.store.new(Container(node.kind, items, node))


def _pair(frame: Frame, node: ir.Pair) -> Value:
    return Items((evaluate(frame, node.key) if node.key else NONE, evaluate(frame, node.value)))


def _dict(frame: Frame, node: ir.DictDisplay) -> Value:
    entries: dict[Value, Value] = {}
    exact = True
    for pair in node.pairs:
        key = evaluate(frame, pair.key) if pair.key else None
        value = evaluate(frame, pair.value)
        if key is not None:
            entries[key] = value
        elif mapping := mapping_of(value):
            entries.update(pairs(mapping))
            exact &= content(mapping).exact
        else:  # it may override any earlier key
            entries = {each: any_of((old, Symbol(Reason.ELEMENT))) for each, old in entries.items()}
            exact = False
    items = Items(tuple(map(Items, entries.items())), exact)
    return frame.run.store.new(Container("dict", items, node))


def _walrus(frame: Frame, node: ir.Walrus) -> Value:
    value = evaluate(frame, node.value)
    targets.assign(frame, node.target, value)
    return value


def _yield(frame: Frame, node: ir.Yield) -> Value:
    """Where the consumer leaves its loop, this path ends."""
    run, consume = frame.run, frame.on_yield or (lambda _: True)
    value = evaluate(frame, node.value) if node.value else NONE
    goes_on = loops.delegate(frame, node, value, consume) if node.delegates else consume(value)
    return Symbol(Reason.CALL) if goes_on else run.library.never_returns


def _handlers() -> dict[type, Callable[[Frame, Any], Value]]:
    """Filled on first use, because the modules of the interpreter import one another."""
    _HANDLERS.update(
        {
            ir.FormattedText: _formatted,
            ir.Attribute: _attribute,
            ir.Subscript: _subscript,
            ir.Slice: _slice,
            ir.Call: _call,
            ir.Binary: _binary,
            ir.Logical: _logical,
            ir.Unary: _unary,
            ir.Conditional: _conditional,
            ir.Starred: lambda *_: Symbol(Reason.ELEMENT),
            ir.Display: _display,
            ir.Pair: _pair,
            ir.DictDisplay: _dict,
            ir.Comprehension: comprehensions.evaluate,
            ir.Walrus: _walrus,
            ir.Yield: _yield,
            ir.Function: definitions.make_function,
        }
    )
    return _HANDLERS
