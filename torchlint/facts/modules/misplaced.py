"""Values that stand where a tensor is needed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchlint.domain import guards
from torchlint.domain.events import UNKNOWN_CALL, Event, Region
from torchlint.domain.tensors import Tensor, is_integral, presumed
from torchlint.domain.values import ALWAYS, Items, Reason, Symbol, Value, items_of
from torchlint.facts.control import always_with
from torchlint.facts.graph import arguments_of, callee_of
from torchlint.facts.layers import operation_name
from torchlint.facts.modules.instances import runs_of
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.facts.uses import is_tested
from torchlint.libraries.pytorch.doubts import is_surely_tensor, may_be_for_other_callers
from torchlint.libraries.pytorch.nn.layer import F
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.libraries.pytorch.operands import NOT_A_TENSOR
from torchlint.syntax import ir

# What a pasted fragment calls a loss that it never defines.
_CRITERIA = frozenset({"criterion", "loss_fn", "loss_func", "loss_function"})
_PER_STEP = ("torch.relu", "torch.tanh", *(f"{F}.{each}" for each in ("linear", "dropout")))
_ARITHMETIC = ("add", "sub", "mul", "div", "truediv", "eq", "ne")


class Misplaced(NamedTuple):
    """`node` is how the value was written. `need` starts a sentence: "`relu` needs a tensor"."""

    event: Event
    value: Value
    node: ir.Node | None
    need: str


def misplaced_values(trace: Trace) -> list[Misplaced]:
    finders = (_refused, _in_arithmetic, _indexed, _joined, _still_packed, _in_unbound_criterion)
    return _certain(each for find in finders for each in find(trace))


def first_uses(uses: list[Misplaced]) -> list[Misplaced]:
    """Without those that a run gets to only after another use of the same value has raised."""
    first: dict[tuple[int, Region], Event] = {}
    for each in sorted(uses, key=lambda each: each.event.index):
        first.setdefault((id(each.value), each.event.region.entry), each.event)
    return [
        each
        for each in uses
        if (earlier := first[id(each.value), each.event.region.entry]).node is each.event.node
        or not always_with(each.event, earlier)
    ]


def refused_values(trace: Trace) -> list[Misplaced]:
    """Those that an operation's own row refuses: all but some tuples and lists."""
    return _certain(_refused(trace))


def indexed_like_tensors(trace: Trace) -> list[Misplaced]:
    return _certain(_indexed(trace))


def _certain(uses: Iterable[Misplaced]) -> list[Misplaced]:
    return [
        each
        for each in uses
        if (not each.event.speculative or _needs_no_guess(each)) and not _is_asked_about(each)
    ]


def _needs_no_guess(use: Misplaced) -> bool:
    """However a function was reached, it fails on a tuple that it has just got from a layer."""
    made = producer(use.value) if isinstance(use.value, Items) else None
    if made is None or made.region is not use.event.region or made.guard != use.event.guard:
        return False
    function = made.region.function
    return function is not None and not any(type(e) is ir.Try for e in ir.walk(function.node))


def _is_asked_about(use: Misplaced) -> bool:
    """Whether the code looks at what it has before it uses it, in a way that was not decided."""
    event, function = use.event, use.event.region.function
    if is_tested(event, use.value) or may_be_for_other_callers(event):
        return True
    if function is None or use.node is None or event.guard == event.region.guard:
        return False
    branches = (
        each for each in ir.walk(function.node) if isinstance(each, (ir.If, ir.Conditional))
    )
    asked = ir.walk(*(each.test for each in branches if each.start < use.node.end))
    return any(isinstance(each, ir.Name) and each.name == use.node.text for each in asked)


def producer(items: Items) -> Event | None:
    """The torch operation that returned this very tuple."""
    made = origin(items.values[0]) if items.values else None
    is_own = made and made.result is items and made.op.startswith("torch.")
    return made if is_own else None


def _refused(trace: Trace) -> Iterator[Misplaced]:
    for event in trace.find(NOT_A_TENSOR):
        if event.fault and (name := event.fault.parameter):
            attribute = event.fault.facts.get("attribute")
            subject = f"`.{attribute}`" if attribute else operation_name(event)
            yield Misplaced(event, event[name], event.given.get(name), f"{subject} needs a tensor")


def _in_arithmetic(trace: Trace) -> Iterator[Misplaced]:
    """Tuples have `+`, `*` and `==` too, so the other operand must be known for a tensor."""
    ops = [f"{owner}.{name}" for owner in ("torch", "operator") for name in _ARITHMETIC]
    for event in trace.find(*ops):
        operands = event.passed.positional if event.passed else []
        if len(operands) != 2 or event.fault:
            continue
        for (value, node), (other, _) in (operands, operands[::-1]):
            if event.name == "mul" and _may_be_count(other):
                continue
            if isinstance(value, Items) and value.values and presumed(value.values[0]):
                is_tensor = isinstance(other, Tensor) and not other.is_inferred
                is_likely = producer(value) and (presumed(other) or value.fields)
                if is_tensor or is_likely or event.name in ("sub", "div", "truediv"):
                    written = event.node
                    is_operator = isinstance(written, (ir.Binary, ir.AugmentedAssign))
                    name = getattr(written, "operator", "") if is_operator else event.name
                    yield Misplaced(event, value, node, f"`{name}` needs a tensor")


def _may_be_count(factor: Value) -> bool:
    """One integer repeats a tuple, even if it is a tensor."""
    return isinstance(factor, Tensor) and is_integral(factor.dtype) and factor.shape.rank == 0


def _indexed(trace: Trace) -> Iterator[Misplaced]:
    for event in trace.find("operator.getitem"):
        held, node = items_of(event.receiver), event.node
        if not (held and any(map(presumed, held.values))):
            continue
        if isinstance(node, ir.Subscript) and isinstance(node.index, ir.Display):
            need = "indexing by several dimensions needs a tensor"
            yield Misplaced(event, event.receiver, node.value, need)


def _joined(trace: Trace) -> Iterator[Misplaced]:
    for event in trace.find("torch.cat", "torch.stack"):
        given = event.passed.values() if event.passed else []
        parts, written = items_of(given[0]) if given else None, event.given.get("tensors")
        if parts is None or event.fault:
            continue
        is_listed = isinstance(written, ir.Display) and len(written.items) == parts.count
        for index, part in enumerate(parts.values):
            made = origin(part.values[0]) if isinstance(part, Items) and part.values else None
            if made and made.op.startswith("torch.") and made.index < event.index:
                node = (
                    written.items[index] if isinstance(written, ir.Display) and is_listed else None
                )
                yield Misplaced(event, part, node, f"`{event.name}` needs tensors")


def _still_packed(trace: Trace) -> Iterator[Misplaced]:
    """Only recurrent layers take a `PackedSequence`."""
    for event in trace.find(*_PER_STEP):
        for value in event.passed.values() if event.passed and not event.fault else ():
            if isinstance(value, Items) and "batch_sizes" in value.fields:
                need = f"{operation_name(event)} needs a tensor"
                yield Misplaced(event, value, event.given.get("input"), need)


def _in_unbound_criterion(trace: Trace) -> Iterator[Misplaced]:
    for event in trace.find(UNKNOWN_CALL, MODULE_CALL):
        callee, call = callee_of(event), event.node
        if not (isinstance(callee, Symbol) and callee.reason is Reason.UNBOUND) or event.fault:
            continue
        given = arguments_of(event)
        is_tuple = [isinstance(each, Items) for each in given]
        if (
            isinstance(call, ir.Call)
            and call.callee.text in _CRITERIA
            and is_tuple == [True, False]
        ):
            need = f"`{call.callee.text}` needs a tensor"
            yield Misplaced(event, given[0], call.arguments[0].value, need)


def is_plain_argument(trace: Trace, use: Misplaced) -> bool:
    """Whether a constant gets here through variables alone, which no callback may have set."""
    places = [use.node, *(each.node for each in trace.assignments(use.value))]
    if any(isinstance(each, (ir.Attribute, ir.Subscript)) for each in places):
        return False
    declarations = (each for each in ir.walk(trace.module) if isinstance(each, ir.Declare))
    shared = {name for each in declarations for name in each.names}
    return not any(each.text in shared for each in places if each)


def rests_on_a_guess(trace: Trace, use: Misplaced, items: Items) -> bool:
    """Whether it comes from what may be no tensor, or from one of the modules of a factory."""
    made = producer(items)
    if made and made.name == "shape" and not is_surely_tensor(made.receiver):
        return True  # other libraries have shapes too, with members of their own
    makers = [
        each.module
        for each in runs_of(trace, "forward")
        if items.node
        and each.definition.contains(items.node)
        and each.region.start <= use.event.index
    ]
    guard = makers[-1].guard if makers else ALWAYS
    return not (guards.is_free(guard) or guards.implies(use.event.guard, guard))
