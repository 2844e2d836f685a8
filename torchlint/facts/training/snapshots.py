"""The best weights so far, where they are kept without a copy."""

from dataclasses import replace

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.join import members
from torchlint.domain.objects import Scope
from torchlint.domain.values import Cell, Const, Container, Value, kind_of, pairs
from torchlint.facts.absence import called_name
from torchlint.facts.control import always_with
from torchlint.facts.order import during, function_of, held_by, rounds_around, span_of
from torchlint.facts.provenance import operands_of, origin
from torchlint.facts.trace import Trace
from torchlint.facts.training.metrics import orderings_in, without_margin
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.checkpoints import STATE_DICT
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


def _state_dict_in(value: Value) -> Event | None:
    """The `state_dict()` that a value is, holds, or is a shallow copy of."""
    if isinstance(value, Container) and value.kind == "dict":
        held = (origin(each) for _, each in pairs(value))
        return next((each for each in held if each and each.name == "state_dict"), None)
    made = origin(value)
    if made and called_name(made) in ("copy", "dict", "OrderedDict"):
        callee = made.args.get("callee")
        source = next(iter(operands_of(made)), getattr(callee, "receiver", None))
        made = origin(source) if source else None
    return made if made and made.name == "state_dict" else None


def _rewrapped(trace: Trace, value: Value, keeping: Event) -> Event | None:
    """The `state_dict()` whose very tensors a `dict(...)` or a comprehension has collected."""
    node = value.node if isinstance(value, Container) and value.kind == "dict" else None
    if isinstance(node, ir.Comprehension) and isinstance(node.element, ir.Pair):
        is_shallow = (
            node.element.value.text.removesuffix(".detach()").removesuffix(".data").isidentifier()
        )
    else:
        is_shallow = isinstance(node, ir.Call) and node.callee.text.endswith(("dict", "Dict"))
    if node is None or not is_shallow:
        return None
    taken = during(trace.find(STATE_DICT, "?.state_dict"), keeping.region.start, keeping.index)
    return next((each for each in taken if node.contains(each.node)), None)


def _is_under_a_record(trace: Trace, keeping: Event) -> bool:
    """Whether it runs only when a score beats a variable that is then replaced."""
    compared = [
        without_margin(each)
        for pair in orderings_in(keeping)
        if not all(kind_of(each) == "int" for each in pair)
        for each in pair
    ]
    scope = next((each for each, _ in rounds_around(keeping)), keeping.region.entry)
    return bool(compared) and any(
        member is value
        for each in held_by(trace.find(ASSIGN), scope)
        if not isinstance(each["value"], Const)
        for member in (each["previous"], *members(each["previous"]))
        for value in compared
    )


def _is_trained_on(trace: Trace, keeping: Event, model: Value, taken: Event | None) -> bool:
    """Whether this same model is trained further: a search makes a new one in each pass."""
    rounds = rounds_around(keeping)
    if not rounds:  # a method of an early stopper, whose caller has the loop
        is_method = keeping.region.entry.node is not trace.module
        return bool(taken) and is_method and not isinstance(keeping["owner"], Scope)
    loop = next((each for r, each in rounds if held_by(trace.find(BACKWARD), r)), None)
    if loop is None:
        return False
    start = span_of(loop)[0]
    named = trace.assignments(model)
    return not named or named[0].index < start or named[0].node is keeping.node


def _is_used_later(trace: Trace, keeping: Event) -> bool:
    """Whether it outlives its pass, and is not just written to a file."""
    target, rounds = keeping.node, rounds_around(keeping)
    if not isinstance(target, ir.Name) or not rounds:
        return not _is_saved(trace, keeping)
    caller = function_of(keeping)
    code = caller.function.node if caller.function else trace.module
    loops = [loop.node for _, loop in rounds if code.contains(loop.node)]
    trains = (loop.node for each, loop in rounds if held_by(trace.find(BACKWARD), each))
    end = next((each.end for each in trains if each in loops), code.end)
    if isinstance(code, ir.Function) and target.name in trace.module.rebound_globals:
        return not _is_saved(trace, keeping)
    later = [each for each in ir.walk(code) if each.start > end]
    deleted = set(ir.walk(*(each for each in later if isinstance(each, ir.Delete))))
    return any(
        isinstance(each, ir.Name) and each.name == target.name and each not in deleted
        for each in later
    ) and not _is_reassigned(trace, keeping, end)


def _is_replaced_at_once(trace: Trace, keeping: Event) -> bool:
    """Whether a later line of the same pass gives the name something else, such as a copy."""
    return any(
        each["name"] == keeping["name"]
        and each["owner"] is keeping["owner"]
        and each.node is not keeping.node
        and always_with(keeping, each)
        for each in during(trace.find(ASSIGN), keeping.stop, keeping.region.stop)
    )


def _is_refilled(trace: Trace, keeping: Event) -> bool:
    """Whether a loop then puts other values, such as copies, in place of its entries."""
    stores = during(trace.find("operator.setitem"), keeping.stop, keeping.region.stop)
    in_loops = (each for each in stores if each.region.loop and each.region is not keeping.region)
    return any(each.receiver is keeping["value"] for each in in_loops)


def _is_reassigned(trace: Trace, keeping: Event, offset: int) -> bool:
    return any(
        each["name"] == keeping["name"]
        and each["owner"] is keeping["owner"]
        and each.node.start > offset
        for each in during(trace.find(ASSIGN), keeping.index, keeping.region.entry.stop)
    )


def _is_saved(trace: Trace, keeping: Event) -> bool:
    saves = during(trace.find("torch.save"), keeping.index, function_of(keeping).stop)
    return any(
        keeping.node.text in each.node.text and each.guard == keeping.guard for each in saves
    )


def _assigned_expression(trace: Trace, keeping: Event) -> ir.Node | None:
    caller = function_of(keeping)
    match ancestors(caller.function.node if caller.function else trace.module, keeping.node):
        case [ir.Assign(value=value), *_]:
            return value
        case [ir.Display(items=targets), ir.Assign(value=ir.Display(items=values)), *_]:
            return values[targets.index(keeping.node)] if len(values) == len(targets) else None
    return None


def shared_snapshot(trace: Trace, keeping: Event) -> tuple[ir.Node, Event | None] | None:
    """What is kept as the best so far while it trains on, and its `state_dict()` if it is one."""
    value = keeping["value"]
    if not keeping.guard or not isinstance(value, Cell):
        return None
    taken = _state_dict_in(value) or _rewrapped(trace, value, keeping)
    model = taken.receiver if taken else value
    # A callee that holds a module it is given keeps no record, whatever its caller has tested.
    outer = {} if taken else function_of(keeping).guard
    own = {test: held for test, held in keeping.guard.items() if test not in outer}
    if not (own and (taken or is_module(value))) or not _is_trained_on(
        trace, keeping, model, taken
    ):
        return None
    if not _is_under_a_record(trace, replace(keeping, guard=own)):
        return None
    if not _is_used_later(trace, keeping) or _is_replaced_at_once(trace, keeping):
        return None
    if _is_refilled(trace, keeping):
        return None
    written = _assigned_expression(trace, keeping)
    if written is None or not (taken or isinstance(written, (ir.Name, ir.Attribute))):
        return None
    return written, taken
