"""Fixes for the numbers and the weights that a training loop keeps."""

from torchlint.domain.events import Event, Loop
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import Value, number_kind
from torchlint.facts.absence import reachable
from torchlint.facts.bindings import reads_of, target_of
from torchlint.facts.callers import may_be_caught
from torchlint.facts.order import function_of
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import Trace
from torchlint.facts.training.records import ORDERING_OPS
from torchlint.facts.variables import is_builtin
from torchlint.fixes.build import make_fix, replace, wrap
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.fixes.readers import needs_integer
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


def divide_by_batches(division: Event, loop: Loop) -> Fix | None:
    node = division.node
    divisor = node.right if isinstance(node, ir.Binary) else getattr(node, "value", None)
    for each in ir.walk(divisor) if divisor else ():
        if isinstance(each, ir.Attribute) and each.name == "dataset":
            is_counted = f"len({each.text})" in node.text and each.value.text in loop.node.text
            edits = replace(each, each.value.text) if is_counted else None
            return make_fix(f"divide by `len({each.value.text})`", edits, safe=False)
    return None


def keep_deep_copy(trace: Trace, kept: Value, written: ir.Node, taken: Event | None) -> Fix | None:
    """`deepcopy` refuses a tensor with a graph, so of a checkpoint it takes the weights alone."""
    if taken and isinstance(written, ir.DictDisplay) and written.contains(taken.node):
        written = taken.node
    elif any(isinstance(each, Tensor) and each.is_leaf is False for each in reachable([kept])):
        return None
    is_local = written.source is trace.module.source
    spelling = spell(trace.module, written, "copy.deepcopy") if is_local else None
    if spelling is None:
        return None
    edits = wrap(written, f"{spelling.text}(", ")")
    return make_fix("keep a deep copy", spelling.edits, edits, safe=False)


def start_at_infinity(trace: Trace, setting: Event, keeps_least: bool) -> Fix | None:
    statement = next(iter(ancestors(trace.module, setting.node)), None)
    if not isinstance(statement, ir.Assign) or statement.targets != [setting.node]:
        return None
    if any(needs_integer(trace.module, each) for each in reads_of(trace.module, setting.node)):
        return None
    text = 'float("inf")' if keeps_least else 'float("-inf")'
    edits = replace(statement.value, text) if statement.value else None
    return make_fix(f"start at `{text}`", edits, safe=False)


def convert_to_float(trace: Trace, literal: ir.Node, comparison: Event) -> Fix | None:
    if not is_builtin(trace.module, literal, "float"):
        return None
    target = target_of(trace.module, literal)
    reads = reads_of(trace.module, target) if target else []
    if any(_needs_text(ancestors(trace.module, each)[0]) for each in reads):
        return None
    is_own = target is not None or comparison.node.contains(literal)
    orderings = (
        each
        for each in trace.find(*ORDERING_OPS, "min", "max")
        if any(map(each.node.contains, (*reads, literal)))
    )
    is_proven = (
        is_own
        and not any(_is_computed_with(ancestors(trace.module, each)[0]) for each in reads)
        and not may_be_caught(trace, comparison)
        and any(_has_own_number(trace, each) for each in orderings)
    )
    return make_fix(f"write `float({literal.text})`", wrap(literal, "float(", ")"), safe=is_proven)


def _needs_text(user: ir.Node) -> bool:
    """`best == "inf"`, `"best: " + best` or a method of strings."""
    if isinstance(user, ir.Attribute):
        return hasattr(str, user.name)
    is_text = (
        isinstance(each, ir.Literal) and isinstance(each.value, str) for each in ir.walk(user)
    )
    return isinstance(user, ir.Binary) and user.operator != "%" and any(is_text)


def _is_computed_with(user: ir.Node) -> bool:
    """`best * 2` and `best[:1]` work on text too."""
    return isinstance(user, ir.Subscript) or getattr(user, "operator", "") in ("*", "+", "in")


def _has_own_number(trace: Trace, comparison: Event) -> bool:
    """Whether it compares a number that its function has computed. A caller might pass text."""
    call = function_of(comparison)
    return any(
        (number_kind(each) or isinstance(each, (Tensor, Array)))
        and (call.function is None or ((made := origin(each)) and call.holds(made)))
        for each in operands_of(comparison)
    )
