"""What the rules on `.data` share."""

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import Const, Value
from torchlint.facts.caller_inputs import is_known_tensor
from torchlint.facts.provenance import origin, roots, upstream
from torchlint.facts.trace import MUTATION, Trace, identity
from torchlint.libraries.pytorch.legacy import DATA
from torchlint.libraries.pytorch.nn.recurrent import RECURRENT
from torchlint.syntax import ir

_BACKWARD = "torch.Tensor.backward"


def is_activation(event: Event, trace: Trace) -> bool:
    """Whether `.data` is taken of a computed tensor: no parameter, gradient or other object."""
    value = event.receiver
    like = presumed(value)
    if like is None:
        return is_loss(value, trace)
    if like.is_parameter or (like.is_leaf and like.requires_grad is not False):
        return False
    made = [origin(each) for each in roots(value)]
    if any(each and each.op in RECURRENT and not is_known_tensor(each.receiver) for each in made):
        return False  # a packed sequence comes out packed
    if isinstance(value, Tensor) and value.is_inferred and is_loss(value, trace):
        return True
    return all(
        each and each.op.startswith("torch.") and each.name not in ("grad", "data", "Parameter")
        for each in made
    )


def is_loss(value: Value, trace: Trace) -> bool:
    """Whether `backward()` is called on it, on a sum that holds it, or on its like."""
    made = origin(value)
    for backward in trace.find(_BACKWARD):
        if "gradient" not in backward.given:
            for term in upstream(backward.receiver, _is_arithmetic):
                is_whole = term is backward.receiver or not _is_arithmetic(term)
                if identity(term) is identity(value) or (
                    is_whole and _same_callee(made, origin(term))
                ):
                    return True
    return False


def _is_arithmetic(value: Value) -> bool:
    made = origin(value)
    return made is not None and made.name in ("add", "sub", "mul", "div", "truediv", "neg")


def _same_callee(first: Event | None, second: Event | None) -> bool:
    if first is None or second is None or first.op != second.op:
        return False
    return first.name in ("__call__", UNKNOWN_CALL) and first.receiver == second.receiver


def behind_data(tensor: Value) -> Event | None:
    """The `.data` through which a tensor, or a view of it, was reached."""
    while made := origin(tensor):
        if made.op == DATA:
            return made
        if not (isinstance(tensor, Tensor) and tensor.base):
            break
        tensor = made.receiver
    return None


def written_through(trace: Trace) -> dict[ir.Node, Event]:
    """Each `.data` that is changed in place, with the change."""
    found = ((behind_data(each.mutates), each) for each in trace.find(MUTATION) if each.mutates)
    return {access.node: change for access, change in found if access}


def indexed_as_scalar(event: Event, trace: Trace) -> Value | None:
    """The 0-dim tensor that a subscript such as `loss.data[0]` is applied to."""
    if event.args.get("index") != Const(0) or not isinstance(event.node, ir.Subscript):
        return None
    value = event.receiver
    access = origin(value)
    if access and access.op == DATA:
        value = access.receiver
    like = presumed(value)
    if like and (like.shape.dims or not like.shape.open):
        return value if like.shape.rank == 0 else None
    return value if access and access.op == DATA and is_loss(value, trace) else None


SUBSCRIPTS = ("torch.Tensor.__getitem__", "operator.getitem")
