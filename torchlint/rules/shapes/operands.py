"""The operands of a tensor operation, in the words of a finding."""

from torchlint.domain.events import Event
from torchlint.domain.shapes import Dim, factors, show
from torchlint.domain.tensors import presumed
from torchlint.domain.values import NONE, Value
from torchlint.facts.caller_inputs import always_fails, is_known_tensor, keeps_dtype
from torchlint.facts.layers import written
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace, identity
from torchlint.fixes.build import append, make_fix
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.shaping import terms_of
from torchlint.rules import quoting
from torchlint.rules.finding import Step
from torchlint.syntax import ir

_IMPLICIT = {"__getitem__": "indexing", "__setitem__": "the assignment", "__iter__": "iteration"}


def operation_in(event: Event) -> str:
    """The operation as the user wrote it, quoted."""
    node = event.node
    if isinstance(node, (ir.Binary, ir.Unary)):
        return f"`{node.operator}`"
    if isinstance(node, ir.AugmentedAssign):
        return f"`{node.operator}=`"
    if event.layer:
        return f"`{event.layer.class_name}`"
    if isinstance(node, ir.Call) and isinstance(node.callee, ir.Attribute):
        return f"`{node.callee.name}`"
    return _IMPLICIT.get(event.name, f"`{event.name}`")


def amount(size: Dim) -> str:
    if terms := terms_of(size):
        return " + ".join(map(amount, terms))
    number, symbols = factors([size])
    names = [show(each) for each in symbols]
    if "?" in names:
        return f"a multiple of {number}" if number > 1 else "some"
    return " * ".join([str(number)] * (number > 1 or not names) + [f"`{each}`" for each in names])


def node_of(event: Event, value: Value) -> ir.Node | None:
    """The argument that was this value."""
    wanted = identity(value)
    names = (name for name, each in event.args.items() if identity(each) is wanted)
    return next((written(event, name) for name in names if name in event.given), None)


def quoted(event: Event, trace: Trace, value: Value, otherwise: str = "the tensor") -> str:
    name = trace.name_of(value)
    return quoting.quoted(node_of(event, value), f"`{name}`" if name else otherwise)


def origins(event: Event, *values: Value, fact: str = "shape") -> tuple[Step, ...]:
    """Where each value got its shape or its dtype."""
    return tuple(
        Step(node, f"this has {fact} {getattr(like, fact)}")
        for value in values
        if (like := presumed(value)) and getattr(like, fact)
        for node in made_at(value, event)
    )


def is_written_to(event: Event, value: Value) -> bool:
    """Whether the operation is meant to change this operand, so that a copy would not do."""
    node = event.node
    is_in_place = isinstance(node, ir.AugmentedAssign) or (
        isinstance(node, ir.Call) and getattr(node.callee, "name", "").endswith("_")
    )
    changes_receiver = is_in_place or event.name == "__setitem__"
    return identity(value) is identity(
        event.receiver if changes_receiver else event.args.get("out", NONE)
    )


def is_always_refused(event: Event, trace: Trace, value: Value) -> bool:
    """Whether an operand has the dtype at fault on every run and for every caller."""
    node = node_of(event, value)
    if node is None or not is_known_tensor(value):
        return False
    return always_fails(trace, event) and keeps_dtype(trace, node)


def suffixed(event: Event, value: Value, suffix: str, *, safe: bool = False) -> Fix | None:
    """Add a call such as `.float()` to an operand."""
    node = node_of(event, value)
    edits = append(node, suffix) if node and not is_written_to(event, value) else None
    return make_fix(f"add `{suffix}`", edits, safe=safe)


def method_of(event: Event) -> ir.Attribute | None:
    """`x.view` in `x.view(-1)`; nothing if the operation was written in another way."""
    callee = event.node.callee if isinstance(event.node, ir.Call) else None
    is_method = isinstance(callee, ir.Attribute) and callee.value is event.given.get("input")
    return callee if isinstance(callee, ir.Attribute) and is_method else None
