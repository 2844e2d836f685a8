"""A loss as a sum of weighted terms."""

from collections.abc import Sequence

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.shapes import SCALAR
from torchlint.domain.tensors import presumed
from torchlint.domain.values import (
    FALSE,
    NONE,
    Choice,
    Const,
    Guard,
    Reason,
    Symbol,
    Value,
    as_text,
)
from torchlint.facts.graph import (
    callee_of,
    carries_graph,
    cuts_behind,
    graph_of,
    is_computed,
    is_opaque,
    likely_carries_graph,
)
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import identity
from torchlint.libraries.pytorch.autograd import DATA, DETACH, GRAD

SUMS = frozenset({"add", "sub"})
SCALINGS = frozenset({"mul", "div", "truediv", "neg", "scale"})
_KEEP_SCALARS = frozenset({"to", "cuda", "cpu", "float", "double", "squeeze", "clone"})


def terms_of(loss: Value) -> list[Value]:
    """What is added up, without the weights. One that carries no graph is not taken apart."""
    found, pending, seen = [], [loss], set[int]()
    while pending:
        for each in _candidates(pending.pop()):
            if id(each) not in seen and not _is_zero(each):
                seen.add(id(each))
                parts = _parts(each) if carries_graph(each) is not False else []
                pending += parts
                found += [each] * (not parts)
    return found


def _is_zero(value: Value) -> bool:
    """A term that is switched off by a factor of zero is no part of the loss."""
    made = origin(value)
    factors = operands_of(made) if made and made.name == "mul" else []
    return any(isinstance(each, Const) and each.value == 0 for each in factors)


def _candidates(value: Value) -> list[Value]:
    """What a value may be. Of the elements of a list, one that carries a graph is the one meant."""
    found = members(value)
    ways = value.alternatives if isinstance(value, Choice) else getattr(value, "merged", ())
    if len(ways) > 1 and not any(_tells(guard) for guard, _ in ways):
        return [each for each in found if carries_graph(each) is not False] or found
    return found


def _tells(guard: Guard) -> bool:
    """Whether it is a condition in the program, and not just a label for one of several values."""
    return any(type(each) is not Symbol or each.reason is not Reason.MERGE for each in guard)


def _parts(value: Value) -> list[Value]:
    event = origin(value)
    if event is None or is_opaque(event) or event.fault or not is_computed(value):
        return []
    if event.name in SUMS | _KEEP_SCALARS:
        # In a guess, an operand without a graph is only one of the values that it might be.
        return [v for v in event.inputs if not event.speculative or carries_graph(v) is not False]
    if event.name in SCALINGS:
        factors = [each for each in event.inputs if not _is_weight(each)]
        live = [each for each in factors if carries_graph(each) is not False]
        return [*factors] if len(factors) == 1 else [*live] if _are_scalars(factors, live) else []
    joined = origin(event.receiver) if event.name in ("sum", "mean") else None
    if joined and joined.name == "stack" and all(map(is_scalar, joined.inputs)):
        return list(joined.inputs)
    return [event.receiver] if joined and is_scalar(event.receiver) else []


def _are_scalars(factors: Sequence[Value], live: Sequence[Value]) -> bool:
    return len(live) == 1 and all(map(is_scalar, factors))


def is_scalar(value: Value) -> bool:
    like = presumed(value)
    return like.shape == SCALAR if like else carries_graph(value) is False


def _is_weight(value: Value) -> bool:
    """A setting, such as `args.weight`, or a number that is not computed from a tensor."""
    if not isinstance(value, Symbol) or presumed(value):
        return False
    made = origin(value)
    if made is None:
        return not any(presumed(each) or origin(each) for each in members(value))
    if carries_graph(value) is False:
        return made.name not in ("item", "float")
    return made.op.startswith("operator.") and all(map(_is_weight, made.inputs))


def real_cuts(value: Value, live: set[Event] | None = None) -> list[Event]:
    """The cuts behind a value that drop a trainable graph.

    The result of an unknown callable counts as one, if that call is among the `live` events or
    none are given.
    """

    def was_trainable(cut: Event) -> bool:
        if cut.op == GRAD or any(map(likely_carries_graph, cut.inputs)):
            return True
        calls = {each for each in graph_of(*cut.inputs).events if is_opaque(each)}
        if live is not None:
            return not calls.isdisjoint(live)
        return any(isinstance(callee_of(each), Symbol) for each in calls)

    return cuts_behind(value, was_trainable)


def is_deliberate(cut: Event) -> bool:
    """Whether dropping the graph is all that the operation is for."""
    return cut.op in (DETACH, DATA) or cut.grad_enabled is False


def is_data(value: Value) -> bool:
    """An element of something unknown, such as a batch from a loader."""
    unknown = identity(value)
    return isinstance(unknown, Symbol) and unknown.reason is Reason.ELEMENT


def unreduced_loss(loss: Value) -> Event | None:
    """A loss function without a reduction, whose result arrives through arithmetic alone."""
    pending, seen = [loss], set[Event]()
    while pending:
        event = origin(pending.pop())
        if event and event not in seen:
            seen.add(event)
            if as_text(event.args.get("reduction", NONE)) == "none":
                return event
            if event.args.get("reduce") == FALSE:
                return event
            pending += event.inputs if event.name in SUMS | SCALINGS else ()
    return None
