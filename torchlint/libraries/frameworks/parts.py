"""The activation that a model of Transformers picks by name: whichever it is, it keeps shapes."""

from torchlint.domain.library import LIBRARY, Call, Row
from torchlint.domain.values import Const, Reason, Symbol, Value, by_default
from torchlint.libraries.pytorch.nn.layer import run_as
from torchlint.libraries.pytorch.nn.module import MODULE, initialise
from torchlint.libraries.pytorch.operands import tensor
from torchlint.libraries.pytorch.operation import checked
from torchlint.libraries.pytorch.results import derive

_PACKAGE = "transformers.activations"
_CLASS, _SIGNATURE = f"{_PACKAGE}.<activation>", "input:tensor"
WITH_PARAMETERS = (Const("prelu"), Const("xielu"))


def _pointwise(call: Call) -> Value:
    source = tensor(call)
    return derive(call, source.shape, source.dtype)


def _picked(call: Call) -> Value:
    if by_default(call["name"]) in WITH_PARAMETERS:
        return Symbol(Reason.CALL, "module", origin=call.event)
    return call.invoke(_CLASS)


_FORWARD = Row(f"{_CLASS}.forward", _SIGNATURE, checked(_SIGNATURE, _pointwise))
LIBRARY.add_class(_CLASS, "", initialise, MODULE)
LIBRARY.add(_FORWARD.op, "self", lambda call: run_as(call, _FORWARD))
LIBRARY.add(f"{_PACKAGE}.ACT2FN[]", "table, name", _picked)
LIBRARY.add(f"{_PACKAGE}.get_activation", "name", _picked)
