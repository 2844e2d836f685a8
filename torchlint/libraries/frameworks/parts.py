"""The small parts of Transformers and timm that people build their own models from."""

from torchlint.domain.library import LIBRARY, Call, Row
from torchlint.domain.values import (
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    by_default,
    items_of,
    number_kind,
)
from torchlint.libraries.pytorch.nn.layer import run_as
from torchlint.libraries.pytorch.nn.module import MODULE, initialise
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import checked
from torchlint.libraries.pytorch.results import derive

_ACTIVATION, _DROP_PATH = "transformers.activations.<activation>", "timm.<DropPath>"
_SIGNATURE = "input:tensor"
WITH_PARAMETERS = (Const("prelu"), Const("xielu"))


def _pointwise(call: Call) -> Value:
    source = tensor(call)
    return derive(call, source.shape, source.dtype)


def _add_pointwise_layer(name: str) -> None:
    forward = Row(f"{name}.forward", _SIGNATURE, checked(_SIGNATURE, _pointwise))
    LIBRARY.add_class(name, "", initialise, MODULE)
    LIBRARY.add(forward.op, "self", lambda call: run_as(call, forward))


@LIBRARY.row("transformers.activations.ACT2FN[]", "table, name")
@LIBRARY.row("transformers.activations.get_activation", "name")
def _activation(call: Call) -> Value:
    if by_default(call["name"]) in WITH_PARAMETERS:
        return Symbol(Reason.CALL, "module", origin=call.event)
    return call.invoke(_ACTIVATION)


def _in_timm(name: str) -> str:
    return f"timm.layers.{name} timm.models.layers.{name}"


@LIBRARY.row(_in_timm("to_2tuple"), "x", is_sketch=True)
def _pair(call: Call) -> Value:
    given = call["x"]
    return Items((given, given)) if number_kind(given) else items_of(given) or call.unknown()


_add_pointwise_layer(_ACTIVATION)
_add_pointwise_layer(_DROP_PATH)
LIBRARY.add(_in_timm("DropPath"), "", lambda call: call.invoke(_DROP_PATH), is_sketch=True)
LIBRARY.add(
    "timm.models.register_model timm.models.registry.register_model",
    "fn",
    lambda call: call["fn"],
    is_sketch=True,
)
