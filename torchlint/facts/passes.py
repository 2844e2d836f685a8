"""What a backward pass runs on every path, as opposed to what it may reach."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import and_, or_

from torchlint.domain import guards
from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Tensor, data_in
from torchlint.domain.values import (
    ALWAYS,
    NONE,
    Choice,
    Container,
    Guard,
    Items,
    Reason,
    Symbol,
    Value,
    kind_of,
)
from torchlint.facts.control import drawn_from
from torchlint.facts.graph import arguments_of, callee_of, carries_graph, is_opaque, outputs_of
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.syntax import ir

_MOST_ARGUMENTS = 5  # a callee with more mostly has a switch among them, which picks what it uses
SHRINKING = (
    "list.clear",
    "list.pop",
    "list.popleft",
    "list.remove",
    "operator.setitem",
    "list.__delitem__",
)


def surely_run(trace: Trace, backward: Event, assuming: Guard = ALWAYS) -> list[Event]:
    """The operations that a `backward` or an `autograd.grad` surely goes through, in order."""
    start, guard = backward.region.entry.start, {**backward.guard, **assuming}
    # A set of events is a number, with one bit for each event of the entry point.
    bits: dict[int, int] = {}
    roots = outputs_of(backward)
    pending: list[tuple[Value, Sequence[Value] | None, bool]] = [(v, None, True) for v in roots]
    while pending:
        value, operands, needs_all = pending.pop()
        if operands is None and id(value) not in bits:
            bits[id(value)] = 0
            operands, needs_all = _operands(trace, value, guard)
            pending.append((value, operands, needs_all))
            pending += ((each, None, True) for each in operands)
        elif operands is not None:
            parts = [bits[id(each)] for each in operands] or [0]
            event = None if _is_boundary(value) else origin(value)
            own = 1 << (event.index - start) if event and event.index >= start else 0
            bits[id(value)] = own | reduce(or_ if needs_all else and_, parts)
    digits = f"{reduce(or_, (bits[id(each)] for each in roots), 0):b}"[::-1]
    events = [trace.events[start + each.start()] for each in re.finditer("1", digits)]
    wanted = backward.args.get("inputs", NONE)
    return events if wanted == NONE else _leading_to(events, data_in([wanted]))


def _is_boundary(value: Value) -> bool:
    is_leaf = isinstance(value, Tensor) and (value.is_leaf or value.is_parameter)
    return is_leaf or carries_graph(value) is False


def _operands(trace: Trace, value: Value, guard: Guard) -> tuple[Sequence[Value], bool]:
    """Where the gradient goes on to, and whether to all of them or to just one."""
    if _is_boundary(value):
        return (), True
    event = origin(value)
    if event is None:
        merged = value.alternatives if isinstance(value, Choice) else getattr(value, "merged", ())
        possible = [each for own, each in merged if guards.compatible(own, guard)]
        return possible, _runs_over_all(trace, value)
    if is_opaque(event):
        return _passed_through(event), True
    if not event.op.startswith(("torch.", "operator.")) or event.fault:
        return (), True
    if event.op == "operator.getitem" and kind_of(event["index"]) == "str":
        return (), True  # the entries of an unknown result may have separate graphs
    listed = event.args.get("tensors")
    if isinstance(listed, Items) and not listed.exact and event.passed:
        return event.inputs, _only_grows(trace, event.passed.values()[0])
    return event.inputs, True


def _passed_through(event: Event) -> Sequence[Value]:
    """A model or a criterion passes the gradient to its first argument. The rest it may detach."""
    callee, arguments = callee_of(event), arguments_of(event)
    if len(arguments) > _MOST_ARGUMENTS:
        return ()
    is_criterion = isinstance(callee, Symbol) and len(arguments) > 1
    if event.op == UNKNOWN_CALL:
        return data_in(arguments[:1]) if is_criterion else ()
    return data_in(arguments if is_pasted(callee) else arguments[:1])


def is_pasted(callee: Value) -> bool:
    """The unbound `model` of a fragment, which is taken to be an ordinary trained one."""
    return isinstance(callee, Symbol) and callee.reason is Reason.UNBOUND


def _runs_over_all(trace: Trace, value: Value) -> bool:
    """Whether it is the variable of a loop over lists that still hold each of its members."""
    named = trace.assignments(value)
    loop = named[0].region.loop if named else None
    if not loop or not loop.iterable or isinstance(loop.node, ir.While):
        return False
    drawn = drawn_from(loop.iterable) if loop.node.target.contains(named[0].node) else []
    lists = [each for each in drawn if isinstance(each, Container) and each.kind != "iterator"]
    holding = [each for each in lists if set(data_in([each])) & set(members(value))]
    return bool(holding) and all(_only_grows(trace, each) for each in holding)


def _only_grows(trace: Trace, given: Value) -> bool:
    """Whether a list still holds all that was ever put into it."""
    return (
        isinstance(given, Container)
        and isinstance(given.node, (ir.Display, ir.Comprehension))
        and not any(each.receiver is given for each in trace.find(*SHRINKING))
    )


def _leading_to(events: list[Event], wanted: Sequence[Value]) -> list[Event]:
    """A pass that is asked for some gradients runs only what lies between them and its start."""
    targets, kept = {identity(each) for each in wanted}, dict[Event | None, None]()
    for event in events:
        if any(identity(each) in targets or origin(each) in kept for each in event.inputs):
            kept[event] = None
    return [each for each in events if each in kept]
