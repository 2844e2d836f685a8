"""Places where a gradient may be infinite or NaN."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import data_in
from torchlint.domain.values import NONE, Items, Value, as_int, as_number
from torchlint.facts.autograd.terms import SCALINGS, SUMS
from torchlint.facts.control import calls_around
from torchlint.facts.graph import carries_graph, graph_behind, likely_carries_graph
from torchlint.facts.order import forward_around, in_same_run
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.libraries.pytorch.saved import CONVOLUTIONS

_TINY = 1e-3
_COMPARISONS = frozenset({"gt", "ge", "lt", "le", "eq", "ne"})
_LOGARITHMS = frozenset({"log", "log2", "log10", "rsqrt", "reciprocal"})
# Each masking operation, with the names of its mask and of the values that it chooses from.
MASKINGS = {
    "torch.where": ("condition", "input", "other"),
    "torch.masked_fill": ("mask", "input"),
    "torch.Tensor.__setitem__": ("index", "input"),
}
_SPREADS = frozenset({"unsqueeze", "expand", "expand_as", "repeat"})


def is_differentiated(trace: Trace, event: Event) -> bool:
    """Whether a backward pass goes through it or, with none in sight, it is part of a `forward`."""
    result = next(reversed(data_in([event.result])), event.result)
    if carries_graph(result) is False:
        return False
    if passes := in_same_run(trace, event, BACKWARD, GRAD):
        is_reached = any(event in graph_behind(each).events for each in passes)
        return is_reached and likely_carries_graph(result)
    return bool(forward_around(event) or (calls_around(event) and carries_graph(result)))


def is_known_to_learn(trace: Trace, event: Event) -> bool:
    """A backward pass in sight goes through it, or it has a graph. A `forward` is not enough."""
    is_shown = in_same_run(trace, event, BACKWARD, GRAD) or carries_graph(event.result)
    return bool(is_shown) and is_differentiated(trace, event)


def is_tiny(value: Value) -> bool:
    return 0 < (as_number(value) or 0) <= _TINY


def is_square_root(event: Event) -> bool:
    exponents = list(event.args.values())[1:2] if event.name == "pow" else []
    return event.name == "sqrt" or any(as_number(each) == 0.5 for each in exponents)


def squared_terms(value: Value) -> list[Value]:
    """What is squared, if a value is nothing but a sum of squares."""
    found: list[Value] = []
    for event in map(origin, roots(value, KEEPS_VALUES | {"sum", "mean"})):
        if event is None or not (terms := _squared_by(event)):
            return []
        found += terms
    return found


def _squared_by(event: Event) -> list[Value]:
    first, second = [*event.args.values(), NONE, NONE][:2]
    if event.name == "add":
        left, right = squared_terms(first), squared_terms(second)
        return left + right if left and right else []
    is_product = event.name == "mul" and identity(first) is identity(second)
    is_power = event.name == "pow" and as_number(second) == 2
    return [first] if is_product or is_power or event.name in ("square", "var", "mse_loss") else []


def masked_singularity(trace: Trace, masking: Event) -> Event | None:
    """An operation with an infinite slope at the very zeros that a mask then hides."""
    mask, *branches = (masking.args.get(name, masking.result) for name in MASKINGS[masking.op])
    tested = _compared_with_zero(mask)
    for branch in branches if tested else ():
        for made in filter(None, map(origin, upstream(branch, _is_arithmetic))):
            argument = _singular_argument(made)
            if argument and identity(argument) is tested and is_differentiated(trace, made):
                is_constant = carries_graph(argument) is False
                return None if is_constant and not likely_carries_graph(made.result) else made
    return None


def _compared_with_zero(mask: Value) -> Value | None:
    test = origin(mask)
    if test and test.name in ("isinf", "isnan", "isfinite"):
        made = map(origin, upstream(test.receiver, _is_arithmetic))
        return next((identity(v) for e in made if e and (v := _singular_argument(e))), None)
    if test is None or test.name not in _COMPARISONS or len(test.args) < 2:
        return None
    value, bound = list(test.args.values())[:2]
    size = origin(value)
    value = size.receiver if size and size.name == "abs" else value
    return identity(value) if as_number(bound) == 0 or is_tiny(bound) else None


def _is_arithmetic(value: Value) -> bool:
    made = origin(value)
    return made is not None and made.name in SUMS | SCALINGS


def _singular_argument(event: Event) -> Value | None:
    """The argument at whose zero the slope is infinite."""
    if event.name in _LOGARITHMS or is_square_root(event):
        return event.receiver
    return list(event.args.values())[1] if event.name == "div" else None


def fixed_filter(response: Value) -> Event | None:
    made = origin(response)
    if made is None or made.name not in CONVOLUTIONS or made.args.get("bias", NONE) != NONE:
        return None
    return made if carries_graph(made["weight"]) is False else None


def is_pooled(energy: Value) -> bool:
    """A sum over the pixels too is zero only for an image that is flat all over."""
    made = origin(energy)
    if made is None or made.name not in ("sum", "mean"):
        return False
    return as_int(made.args.get("dim", NONE)) not in (0, 1)


def is_pairwise_difference(value: Value) -> bool:
    made = origin(value)
    if made is None or made.name != "sub" or len(made.inputs) != 2:
        return False
    return _unspread(made.inputs[0]) is _unspread(made.inputs[1])


def _unspread(value: Value) -> Value:
    """What a value is, before it got more dimensions to broadcast over."""
    while (made := origin(value)) and (made.name in _SPREADS or _only_adds_axes(made)):
        value = made.receiver
    return identity(value)


def _only_adds_axes(event: Event) -> bool:
    def is_empty(part: Value) -> bool:
        return part == NONE or (isinstance(part, Items) and all(map(is_empty, part.values)))

    return event.name == "__getitem__" and is_empty(event["index"])
