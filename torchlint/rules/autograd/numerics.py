"""Questions that the rules about infinite and NaN gradients share."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import data_in
from torchlint.domain.values import NONE, Symbol, Value, as_number
from torchlint.facts.control import calls_around
from torchlint.facts.graph import carries_graph, graph_behind, likely_carries_graph
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots
from torchlint.facts.trace import Trace, identity
from torchlint.fixes.build import make_fix, operand, replace_expression
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.rules.autograd.updates import forward_around, in_same_run
from torchlint.rules.autograd.wording import subject_node

_TINY = 1e-3


def is_differentiated(trace: Trace, event: Event) -> bool:
    """Whether a backward pass goes through it or, with none in sight, it is part of a `forward`."""
    result = next(reversed(data_in([event.result])), event.result)
    if carries_graph(result) is False:
        return False
    if passes := in_same_run(trace, event, BACKWARD, GRAD):
        is_reached = any(event in graph_behind(each).events for each in passes)
        return is_reached and likely_carries_graph(result)
    return bool(forward_around(event) or (calls_around(event) and carries_graph(result)))


def is_tiny(value: Value) -> bool:
    number = as_number(value)
    if number is None:
        return isinstance(value, Symbol) and value.name.strip("_").lower() in ("eps", "epsilon")
    return 0 < number <= _TINY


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


def guard_root(trace: Trace, root: Event) -> Fix | None:
    inner = subject_node(root)
    if inner is None or root.mutates:
        return None
    edits = replace_expression(trace.module, inner, f"{operand(inner, '+')} + 1e-12")
    return make_fix("add an epsilon under the root", edits, safe=False)
