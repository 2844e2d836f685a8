"""What every tensor operation does first: check that it has tensors, and where they are.

A mark in a signature says what a parameter takes: `tensor`; `operand`, a tensor or a number;
`tensors`, a sequence of them; `index`, a tensor that may stay on the CPU.
"""

from torchlint.domain.library import Call, Host
from torchlint.domain.objects import Instance
from torchlint.domain.slots import NOW
from torchlint.domain.tensors import Array, Tensor, current, data_in, presumed
from torchlint.domain.values import (
    NONE,
    Cell,
    Const,
    Container,
    Items,
    Reason,
    Symbol,
    Value,
    items_of,
)
from torchlint.libraries.pytorch.placement import ASIDE, check_devices, check_generator

NOT_A_TENSOR = "not a tensor"  # the fault's parameter holds a tuple, a list, None, an array...
# A slot of an unknown value that is a mapping of tensors, and of a module that returns one.
# It holds a name for the mapping: "a dict".
MAPPING = "<mapping>"


_NUMPY_SPELLINGS = (("axis", "dim"), ("keepdims", "keepdim"))


def likeness(value: Value, identity: Cell) -> Tensor:
    """A tensor with all that is presumed of an unknown value."""
    like = presumed(value) or Tensor(identity)
    if isinstance(value, Symbol):
        return like.but(identity=identity, origin=value.origin, merged=value.merged)
    return like


def snapshot(value: Value) -> Tensor | None:
    """A tensor, or what is presumed of an unknown value now, without taking it for one."""
    return (
        likeness(value, value) if isinstance(value, Symbol) and presumed(value) else presumed(value)
    )


def as_tensor(host: Host, value: Value) -> Tensor:
    """Take a value for a tensor. An unknown one is then a tensor for all who hold it."""
    value = current(value)
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, Symbol) or value.kind is not None:
        return Tensor(Symbol(Reason.COMPUTED))
    tensor = likeness(value, value)
    host.store.write(value, NOW, tensor)
    return tensor


def tensor(call: Call, parameter: str = "input") -> Tensor:
    """An argument that the signature marks as a tensor."""
    return as_tensor(call.host, call.event.args[parameter])


def tensors(call: Call, parameter: str = "tensors") -> list[Tensor]:
    """The elements of an argument that the signature marks as a sequence of tensors."""
    items = call[parameter]
    return [as_tensor(call.host, each) for each in items.values] if isinstance(items, Items) else []


def _is_surely_no_tensor(value: Value) -> bool:
    if isinstance(value, Items):
        return not value.fields or value.fields[0] != "data"  # a packed sequence
    if isinstance(value, Instance):
        return value.is_a("torch.nn.Module")
    if isinstance(value, Symbol):
        return MAPPING in value.slots
    return isinstance(value, (Const, Container, Array))


def prepare(call: Call, marks: dict[str, str], optional: frozenset[str], in_place: bool) -> None:
    event = call.event
    args, given = event.args, event.given
    placed: list[Tensor] = []
    for theirs, ours in _NUMPY_SPELLINGS:
        if theirs in given and ours in args:
            args[ours], given[ours] = args.pop(theirs), given.pop(theirs)
    for name, mark in marks.items():
        value = args[name] = current(args[name])
        if type(value) is Tensor and mark != "tensors" and (name in given or name not in optional):
            if mark != "index":
                placed.append(value)
        elif mark == "tensors":
            items = items_of(value) or call.iterate(value)
            found = [as_tensor(call.host, each) for each in items.values]
            args[name] = Items(tuple(found), items.exact, items.length)
            placed += found
        elif mark == "operand":
            if isinstance(value, Symbol) and value.kind is None:
                value = likeness(value, value)
            placed += [value] if isinstance(value, Tensor) else []
        elif name not in optional or (value != NONE and name in event.given):
            if _is_surely_no_tensor(value) and not (name in optional and isinstance(value, Const)):
                call.fail(NOT_A_TENSOR, name)
            if name not in optional or presumed(value):  # an optional unknown may be None
                found_one = args[name] = as_tensor(call.host, value)
                placed += [found_one] * (mark == "tensor")
    event.inputs = data_in([v for name, v in args.items() if name in given or name in marks])
    written = args.get("out", call.receiver if in_place else None)
    if type(written) is Tensor and not in_place:
        placed.append(written)
    if len(placed) > 1:
        check_devices(call, placed, written)
    if "generator" in event.given and placed:
        check_generator(call, placed[0].device)
    if marks and len(event.inputs) > len(placed):
        aside = (args[name] for name in event.given if marks.get(name, "index") == "index")
        args[ASIDE] = Items(data_in(aside))
