"""Follow a tensor through the operations that work on each element by itself."""

from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.domain.values import NONE, Const, Items, Value, number_kind
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.stdlib.containers import is_slice

_NAMES = """
    add sub mul div pow neg abs square sqrt rsqrt exp log log1p reciprocal clamp clamp_min clamp_max
    sigmoid tanh relu softplus logsigmoid dropout round maximum minimum eq ne lt le gt ge
    float double half long int to cuda cpu type type_as detach data clone contiguous
"""
ON_EACH_ELEMENT = frozenset(_NAMES.split())
ADD_A_DIMENSION = frozenset({"unsqueeze", "view", "reshape", "__getitem__"})

_CHANGES_BATCH = ("cat", "stack", "repeat", "expand", "transpose", "permute", "squeeze")
_HORIZON = 600  # events


def earlier_forms(value: Value) -> Iterator[Value]:
    """The value, and each one of the same shape that it was made from with numbers alone."""
    while True:
        yield value
        event = origin(value)
        if event is None or event.fault or event.name not in ON_EACH_ELEMENT:
            return
        data = [each for each in event.inputs if not _is_scalar(each)]
        if len(data) > 1:  # an unknown beside a tensor is most likely a coefficient
            data = [each for each in data if presumed(each)]
        if len(data) != 1:
            return
        value = data[0]


def is_batch_of_one(value: Value, dim: int = 0) -> bool:
    """Whether it goes back to `x.unsqueeze(dim)` or its like, where its shape does not tell."""
    made = origin(value)
    while made and made.inputs and made.name not in _CHANGES_BATCH:
        if made.name == "unsqueeze" and made.args.get("dim") == Const(dim):
            return True
        if made.name in ("__getitem__", "getitem") and _adds_axis(made.args.get("index"), dim):
            return True
        earlier = origin(made.inputs[0])
        made = earlier if earlier and earlier.index < made.index else None
    return False


def _is_scalar(value: Value) -> bool:
    like = presumed(value)
    return like.shape.rank == 0 if like else number_kind(value) is not None


def later_uses(trace: Trace, made: Event) -> Iterator[tuple[Event, list[Value]]]:
    """The nearby events that take a result or an elementwise form of it, and their other inputs."""
    forms = {id(identity(made.result))}
    for event in trace.events[made.index + 1 : made.index + _HORIZON]:
        others: list[Value] = [each for each in event.inputs if id(identity(each)) not in forms]
        if len(others) < len(event.inputs):
            yield event, others
            if event.name in ON_EACH_ELEMENT:
                forms.add(id(identity(event.result)))


def _adds_axis(index: Value | None, dim: int) -> bool:
    parts = index.values if isinstance(index, Items) and not is_slice(index) else (index,)
    return parts[dim : dim + 1] == (NONE,) and all(each and is_slice(each) for each in parts[:dim])
