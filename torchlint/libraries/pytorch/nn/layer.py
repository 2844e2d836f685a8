"""Declare a layer: its constructor's arguments, its state, and the function that it runs."""

from collections.abc import Callable, Mapping
from functools import cache

from torchlint.domain.library import LIBRARY, Call, Row, Transfer
from torchlint.domain.objects import Arguments, Instance, Passed
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape
from torchlint.domain.signature import signature as parsed
from torchlint.domain.tensors import Tensor, data_in, presumed
from torchlint.domain.values import NONE, Api, Cell, Const, Items, Reason, Symbol, Value
from torchlint.libraries.pytorch import dtypes
from torchlint.libraries.pytorch.nn.module import (
    BUFFERS,
    MODULE,
    TRAINING,
    convert,
    initialise,
    parameters,
)
from torchlint.libraries.pytorch.operation import checked
from torchlint.libraries.pytorch.ops.factories import fresh
from torchlint.libraries.pytorch.placement import check_devices

F = "torch.nn.functional"
FACTORY = "device=None, dtype=None"

State = Mapping[str, Value]
Builder = Callable[[Call], State]


@cache
def private(name: str) -> str:
    """The slot for a setting that the real layer keeps under no such attribute."""
    return f"<{name}>"


def _state_tensor(call: Call, shape: Shape) -> Tensor:
    made, event = fresh(call, shape, dtypes.default_float(call)), call.event
    if "device" not in event.given and event.passed and event.passed.open:
        made.device = None
    return made


def parameter(call: Call, *dims: Dim) -> Tensor:
    """A new parameter. Without `dims`, its shape is not known."""
    made = _state_tensor(call, Shape(dims) if dims else UNKNOWN_SHAPE)
    made.requires_grad = made.is_parameter = True
    return made


def optional(call: Call, switch: str, *dims: Dim) -> Value:
    """A parameter that an argument such as `bias=False` leaves out."""
    return NONE if call.flag(switch) is False else parameter(call, *dims)


def buffer(call: Call, *dims: Dim) -> Tensor:
    return _state_tensor(call, Shape(dims))


def as_buffers(**tensors: Value) -> State:
    return {**tensors, BUFFERS: Items(tuple(map(Const, tensors)), exact=False)}


def run_as(call: Call, row: Row) -> Value:
    """The event becomes that of the function, so a rule sees the layer and the call alike."""
    event, owner = call.event, call.owner
    slots, event.layer = owner.slots, owner if type(owner) is Instance else None
    form, passed = parsed(row.signature), call.rest
    stored = {
        name: Passed(call.store.view(value))
        for name in list(form.defaults)[len(passed.positional) :]
        if (value := slots.get(private(name)) or slots.get(name))
    }
    passed.keywords = stored | passed.keywords
    call.become(row, passed)
    for name, (value, _) in stored.items():  # an unknown setting is no operand
        if isinstance(value, Symbol) and name not in form.marks and name != TRAINING:
            del event.given[name]
    event.inputs = data_in(passed.values())
    return row.transfer(call)


def layer(
    name: str,
    signature: str,
    function: str | Row,
    build: Builder | None = None,
    base: str = MODULE,
    *,
    keeps_arguments: bool = True,
) -> None:
    """`function` gets the layer's attributes, `training` too, as keywords of the same name.

    The attributes are the constructor's arguments, and whatever `build` adds or overrides.
    """

    def construct(call: Call) -> Value:
        initialise(call)
        owner, write = call.owner, call.store.write
        state = build(call) if build else {}
        for key in parsed(signature).defaults:
            if key not in state and key not in ("device", "dtype"):
                write(owner, key if keeps_arguments else private(key), call[key])
        for key, value in state.items():
            write(owner, key, value)
        return NONE

    def forward(call: Call) -> Value:
        if isinstance(function, str) and call.host.is_patched(function):
            return call.invoke(Symbol(Reason.ATTRIBUTE), *call.rest.values())
        return run_as(call, LIBRARY.rows[function] if isinstance(function, str) else function)

    LIBRARY.add_class(f"torch.nn.{name}", signature, construct, base)
    LIBRARY.add(f"torch.nn.{name}.forward", "self", forward)


def composite(name: str, signature: str, transfer: Transfer) -> Row:
    """The forward pass of a layer that has no function of its own. Its op is "Class.forward"."""

    def run(call: Call) -> Value:
        event = call.event
        if event.layer:
            event.inputs = (*event.inputs, *parameters(event.layer))
        if weight := weights_of(call):
            operands = [presumed(event.args[each]) for each in parsed(signature).marks]
            check_devices(call, [*filter(None, operands), weight])
        return transfer(call)

    return Row(f"torch.nn.{name}.forward", signature, checked(signature, run))


def weights_of(call: Call) -> Tensor | None:
    """A parameter of the composite layer being run. All have its device and its dtype."""
    return parameters(call.event.layer)[0] if call.event.layer else None


def child(call: Call, name: str, *given: Value | int, **options: Value) -> Value:
    """A layer that another builds, with that one's `device` and `dtype`."""
    placed = [Passed(Const(each) if isinstance(each, int) else each) for each in given]
    factory = {key: call[key] for key in ("device", "dtype") if key in call.event.given}
    keywords = {key: Passed(each) for key, each in (options | factory).items()}
    is_open = bool(call.event.passed and call.event.passed.open)
    made = call.host.call(Api(f"torch.nn.{name}"), Arguments(placed, keywords), call.node)
    if is_open and isinstance(made, Cell):
        convert(call.host, made, {"device": None, "dtype": None})
    return made


def abstract(name: str, base: str = MODULE) -> str:
    """A base class that `isinstance` tests name, and that users derive from."""
    LIBRARY.bases[f"torch.nn.{name}"] = base
    return f"torch.nn.{name}"
