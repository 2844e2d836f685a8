"""Parts of a batch that stay behind, where the model or the criterion is not known.

Moving one part shows that the batch arrives on the CPU. Its other parts are then there too.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event
from torchlint.domain.tensors import Device, Place, Tensor
from torchlint.domain.values import Api, Reason, Symbol, Value, is_unknown
from torchlint.facts.control import always_with
from torchlint.facts.devices.moves import TENSOR_MOVES, has_dropped_move
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots, upstream
from torchlint.facts.trace import Trace, identity, once
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.nn.losses import LOSSES
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.libraries.pytorch.placement import DESTINATION
from torchlint.libraries.pytorch.wrappers import DATA_PARALLEL, DISTRIBUTED
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_KEEPS_DEVICE = KEEPS_VALUES - {"to", "cuda", "cpu", "type_as", "__getitem__"} | {
    "long", "data", "detach", "Variable",
}  # fmt: skip
_LEAVES_GPU = frozenset({"cpu", "numpy", "item", "tolist", "type", "to"})
_COMPARISONS = ("torch.eq", "torch.ne", "operator.eq", "operator.ne")
_USES_OF_A_LOSS = (BACKWARD, "torch.Tensor.item")
# Under these frameworks a batch arrives on the GPU, and a move of one part is only idle.
_MOVES_BATCHES = frozenset({"accelerate", "lightning", "lightning_fabric", "pytorch_lightning"})
Operand = tuple[Value, ir.Node | None]


@dataclass(frozen=True)
class UnmovedPart:
    """`use` gets it as `node`, beside `partner`, although `move` moved another part."""

    part: Value
    use: Event
    node: ir.Node
    partner: ir.Node | None
    move: Event


def _unpacked_beside(trace: Trace, value: Value) -> list[Value]:
    """The other values that were unpacked from the same batch."""
    for named in trace.assignments(value)[:1]:
        match ancestors(trace.module, named.node):
            case [ir.Display() as target, *around] if _unpacks_batch(around):
                count = len(target.items)
                near = trace.events[max(named.index - count, 0) : named.index + count]
                return [
                    each["value"]
                    for each in near
                    if each.op == ASSIGN and each.node in target.items and each is not named
                ]
    return []


def _unpacks_batch(around: list[ir.Node]) -> bool:
    match next((each for each in around if not isinstance(each, ir.Display)), None):
        case ir.For(iterable=ir.Call(callee=ir.Name(name="zip"))) if isinstance(around[0], ir.For):
            return False  # these come from several sequences, each with a device of its own
        case ir.For() | ir.Assign(value=ir.Name() | ir.Call(callee=ir.Name(name="next"))):
            return True
    return False


def _indexed_beside(trace: Trace, value: Value) -> list[Value]:
    """The other entries of the same batch: `batch["label"]` for `batch["image"]`."""
    taken = origin(value)
    if taken is None or taken.op != "operator.getitem" or not isinstance(taken.receiver, Symbol):
        return []
    uses = _subscripts(trace)[id(taken.receiver)]
    entries = {each.result: None for each in uses if isinstance(each.node, ir.Subscript)}
    is_replaced = any(each.op == "operator.setitem" for each in uses)
    return [] if is_replaced else [each for each in entries if each is not identity(value)]


@once
def _subscripts(trace: Trace) -> dict[int, list[Event]]:
    """By the identity of their owner."""
    found = defaultdict(list)
    for each in trace.find("operator.getitem", "operator.setitem"):
        found[id(each.receiver)].append(each)
    return found


def _is_unmoved(part: Value) -> bool:
    if not isinstance(part, Tensor):
        return is_unknown(part)
    made = part.origin
    is_collated = made is not None and made.name in ("stack", "cat") and part.device is None
    return is_collated or part.device is Place.CPU


def _follows_engine(trace: Trace, move: Event) -> bool:
    """Whether it goes to the `device` of an object that runs the backward pass for the program."""
    written = move.given.get("device") or move.given.get("target")
    callees = (getattr(each.node, "callee", None) for each in trace.find(BACKWARD))
    owners = (each.value.text for each in callees if isinstance(each, ir.Attribute))
    return isinstance(written, ir.Attribute) and written.value.text in owners


def _stayed(trace: Trace) -> dict[int, Event]:
    """For each part of a batch, the move of another part."""
    found: dict[int, Event] = {}
    for move in trace.find(*TENSOR_MOVES):
        if move.args.get(DESTINATION) != Device(Place.GPU) or _follows_engine(trace, move):
            continue
        for part in roots(move.receiver, _KEEPS_DEVICE):
            for other in (*_unpacked_beside(trace, part), *_indexed_beside(trace, part)):
                if _is_unmoved(other):
                    found.setdefault(id(identity(other)), move)
    return found


def _is_unknown_callee(event: Event) -> bool:
    callee = event.args.get("callee") if event.op == UNKNOWN_CALL else event.receiver
    return event.op in (UNKNOWN_CALL, MODULE_CALL) and isinstance(callee, Symbol)


def _is_plain_loss(call: Event) -> bool:
    """One that another library has made may move its targets itself."""
    made = origin(call.args.get("callee", call.receiver))
    is_foreign = made is not None and isinstance(made.args.get("callee"), Api)
    return _is_unknown_callee(call) and not is_foreign


def _is_unbound(call: Event, name: str) -> bool:
    callee = call.args.get("callee", call.receiver)
    is_named = (
        isinstance(callee, Symbol) and callee.reason is Reason.UNBOUND and callee.name == name
    )
    return is_named and _is_unknown_callee(call)


def _positional(event: Event) -> list[Operand]:
    passed = event.passed
    if passed is None or passed.keywords or passed.open:
        return []
    return list(passed.positional[event.op == MODULE_CALL :])


def _is_arithmetic(value: Value) -> bool:
    made = origin(value)
    return made is None or made.name in ("add", "mul", "div", "truediv", "mean", "sum")


def _pairs(trace: Trace) -> Iterator[tuple[Event, list[Operand]]]:
    """Losses and comparisons, each with its two operands."""
    uses = trace.find(*_USES_OF_A_LOSS)
    losses = {id(origin(each)) for use in uses for each in upstream(use.receiver, _is_arithmetic)}
    for event in trace.find(*_COMPARISONS, *LOSSES, UNKNOWN_CALL, MODULE_CALL):
        if event.speculative or event.fault:
            continue
        if event.op in _COMPARISONS and event.passed:
            yield event, list(event.passed.positional)
        elif event.op in LOSSES:
            yield event, [(event[name], event.given.get(name)) for name in ("input", "target")]
        elif _is_unbound(event, "criterion") or (id(event) in losses and _is_plain_loss(event)):
            yield event, _positional(event)


def _stays_on_gpu(value: Value, move: Event) -> bool:
    made = origin(value)
    if made is None or made is move:
        return made is None
    is_opaque = made.op == UNKNOWN_CALL and isinstance(made["callee"], Api)
    return not is_opaque and made.name not in _LEAVES_GPU and not made.op.startswith("numpy.")


def _comes_from(value: Value, move: Event) -> bool:
    history = upstream(value, lambda each: _stays_on_gpu(each, move))
    return any(origin(each) is move for each in history)


def _through_model(operand: Operand) -> tuple[Event, Operand] | None:
    """The call of a fragment's model that gave a value. Any other may move its input itself."""
    made = origin(roots(operand[0], _KEEPS_DEVICE)[0])
    inputs = _positional(made) if made and _is_unbound(made, "model") else []
    return (made, inputs[0]) if made and len(inputs) == 1 else None


def _given_to_layers(trace: Trace, stayed: dict[int, Event]) -> Iterator[UnmovedPart]:
    """Parts that reach a layer whose weights are on the GPU, each at the outermost call."""
    calls = trace.find(MODULE_CALL)
    for event in trace.events:
        if not event.layer or event.speculative or event.fault or "input" not in event.args:
            continue
        weights = (each for each in event.inputs if isinstance(each, Tensor) and each.is_parameter)
        sources = roots(event["input"], _KEEPS_DEVICE)
        move = stayed.get(id(identity(sources[0]))) if len(sources) == 1 else None
        if not move or not any(each.device is Place.GPU for each in weights):
            continue
        if has_dropped_move(trace, (sources[0],)) or not always_with(event, move):
            continue
        for call in (each for each in calls if each.index < event.index < each.stop):
            nodes = (n for v, n in _positional(call) if identity(v) is identity(sources[0]))
            if node := next(nodes, None):
                yield UnmovedPart(sources[0], call, node, None, move)
                break


def unmoved_parts(trace: Trace) -> Iterator[UnmovedPart]:
    stayed = _stayed(trace) if _MOVES_BATCHES.isdisjoint(trace.module.packages) else {}
    if not stayed:
        return
    scatters_inputs = bool(trace.find(DATA_PARALLEL, DISTRIBUTED))
    if not scatters_inputs:
        yield from _given_to_layers(trace, stayed)
    for event, operands in _pairs(trace):
        if len(operands) != 2:
            continue
        (output, output_node), (target, target_node) = operands
        tries = [
            (event, operands[1], output, output_node),
            (event, operands[0], target, target_node),
        ]
        if not scatters_inputs and (inner := _through_model(operands[0])):
            tries.append((*inner, target, None))
        for use, (value, node), partner, partner_node in tries:
            sources = roots(value, _KEEPS_DEVICE)
            move = stayed.get(id(identity(sources[0]))) if len(sources) == 1 else None
            if not move or not node or has_dropped_move(trace, (value, sources[0])):
                continue
            # Beside the moved part itself, the callee is a model and may want lengths on the CPU.
            is_model = use is event and _is_unknown_callee(event) and origin(partner) is move
            if not is_model and _comes_from(partner, move):
                yield UnmovedPart(sources[0], use, node, partner_node, move)
