"""Products of a matrix with its own transpose."""

from torchlint.domain.events import Event
from torchlint.domain.values import Value, as_text
from torchlint.facts.graph import carries_graph
from torchlint.facts.order import during
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots, upstream
from torchlint.facts.trace import MUTATION, Trace, identity

_TRANSPOSES = frozenset({"t", "T", "mT", "H", "mH", "transpose", "permute", "swapaxes"})
_KEEPS_MATRIX = (KEEPS_VALUES | {"__iter__", "unbind"}) - _TRANSPOSES


def is_patched(trace: Trace, product: Event, use: Event) -> bool:
    """Whether something is written into a view of it, as in `gram.diagonal().add_(noise)`."""
    changed = (each.mutates for each in during(trace.find(MUTATION), product.index, use.index))
    return any(each and each.base and product in map(origin, upstream(each)) for each in changed)


def is_difference(matrix: Value) -> bool:
    """A matrix that something was subtracted from may be indefinite, and no ridge helps that."""
    made = origin(roots(matrix, _KEEPS_MATRIX)[0])
    return made is not None and made.name == "sub"


def gram_product(matrix: Value) -> Event | None:
    """Scaling keeps a matrix singular, and subtracting a constant is no ridge."""
    while len(found := roots(matrix, _KEEPS_MATRIX)) == 1 and (event := origin(found[0])):
        learned = [each for each in event.inputs if carries_graph(each) is not False]
        if event.name in ("matmul", "mm", "bmm"):
            return event if _is_own_transpose(*list(event.args.values())[:2]) else None
        if event.name == "cov" or (event.name == "einsum" and _is_self_product(event)):
            return event
        if event.name in ("mul", "div", "truediv", "sub") and learned:
            matrix = learned[0]
        else:
            break
    return None


def _is_own_transpose(left: Value, right: Value) -> bool:
    for plain, other in ((left, right), (right, left)):
        turned = origin(roots(other, ("contiguous",))[0])
        if turned and turned.name in _TRANSPOSES and identity(turned.receiver) is identity(plain):
            return True
    return False


def _is_self_product(einsum: Event) -> bool:
    operands = {identity(each) for each in einsum.inputs}
    return len(einsum.inputs) == 2 and len(operands) == 1 and bool(as_text(einsum.receiver))
