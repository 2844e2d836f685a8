"""Which tensors get a gradient of their own, and which may be changed in place."""

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Value
from torchlint.facts.absence import called_name
from torchlint.facts.autograd.reuse import is_trained
from torchlint.facts.graph import (
    callee_of,
    carries_graph,
    cells_of,
    graph_behind,
    graph_of,
    is_model_call,
    is_opaque,
    sources,
)
from torchlint.facts.order import in_same_run
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots
from torchlint.facts.trace import Trace, identity
from torchlint.facts.training.updates import backward_passes
from torchlint.facts.uses import consumers
from torchlint.libraries.pytorch.autograd import (
    BACKWARD,
    FLAG_OF_NON_LEAF,
    READ_GRAD,
    RETAIN_GRAD,
    SET_GRAD,
    SET_REQUIRES_GRAD,
)

_KEEPS_GRAPH = KEEPS_VALUES | {"getitem", "softmax", "sigmoid", "exp", "mean", "sum", "clamp"}


def _is_only_shown(trace: Trace, read: Event) -> bool:
    """Whether it is printed for comparison, by code that also reads the gradient of its leaf."""
    leaves = graph_of(read.receiver).leaves
    if not any(identity(each.receiver) in leaves for each in in_same_run(trace, read, READ_GRAD)):
        return False
    return [called_name(each) for each in consumers(trace, read, ())][:1] == ["print"]


def _is_plain_input(tensor: Tensor, backward: Event) -> bool:
    constants = graph_behind(backward).constants
    return not tensor.is_parameter and any(identity(each) is tensor.identity for each in constants)


def _may_be(other: Value, tensor: Tensor) -> bool:
    if not isinstance(other, Tensor) or other.is_inferred:
        return True
    return not {tensor.identity, *cells_of([tensor])}.isdisjoint(
        {other.identity, *cells_of([other])}
    )


def gets_no_gradient(trace: Trace, read: Event, tensor: Tensor) -> bool:
    """Whether the `.grad` that is read after a backward pass is None, and the code expects one."""
    passes = [each for each in in_same_run(trace, read, BACKWARD) if each.index < read.index]
    if not passes or any("inputs" in each.given for each in passes):
        return False
    if tensor.requires_grad and tensor.is_leaf is False:
        givers = [RETAIN_GRAD, SET_GRAD, FLAG_OF_NON_LEAF]
    elif _is_plain_input(tensor, passes[-1]):
        givers = [SET_REQUIRES_GRAD, SET_GRAD]
    else:
        return False
    if any(_may_be(each.receiver, tensor) for each in in_same_run(trace, read, *givers)):
        return False
    tests = (each.node for each in in_same_run(trace, read, "operator.is"))
    is_asked = any(e.text.startswith(read.node.text) or e.contains(read.node) for e in tests)
    return not is_asked and not _is_only_shown(trace, read)


def is_made_after(value: Value, outputs: tuple[Value, ...]) -> bool:
    made = origin(value)
    is_new = made is not None and made.name in ("__getitem__", "view", "reshape", "clone")
    return is_new and all(made and (e := origin(each)) and e.stop <= made.index for each in outputs)


def applies_gradient(event: Event) -> bool:
    return any(
        (made := origin(each)) and made.op == READ_GRAD for each in sources(event.inputs[1:])
    )


def is_weight_update(event: Event, target: Tensor) -> bool:
    """It sets or trains a weight, and is no step of a computation that needs its graph."""
    is_constant = not any(map(carries_graph, event.inputs[1:]))
    return applies_gradient(event) or ((target.base or target).is_parameter and is_constant)


def is_from_model(trace: Trace, value: Value) -> bool:
    """Whether it is a loss that is backpropagated, or what a trainable model gave."""
    if carries_graph(value) is False:
        return False
    losses = {identity(each.receiver) for each in backward_passes(trace)}
    return all(
        identity(each) in losses or _is_trainable_call(trace, origin(each))
        for each in roots(value, _KEEPS_GRAPH)
    ) or all(identity(each) in losses for each in roots(value))


def _is_trainable_call(trace: Trace, call: Event | None) -> bool:
    if call is None or not is_opaque(call) or not call.grad_enabled:
        return False
    if call.op != UNKNOWN_CALL and not is_model_call(call):
        return False
    loaded = [origin(each) for root in members(callee_of(call)) for each in roots(root)]
    is_loaded_whole = all(each and each.op == "torch.load" for each in loaded)
    return is_loaded_whole or (is_model_call(call) and is_trained(trace, call))
