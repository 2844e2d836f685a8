"""Autocast: whether it is on, and for CUDA in which precision."""

from functools import partial

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.values import NONE, TRUE, Const, Value
from torchlint.libraries.pytorch.autograd import add_switch
from torchlint.libraries.pytorch.dtypes import as_dtype
from torchlint.libraries.pytorch.results import AUTOCAST

_AUTOCAST = "torch.autocast"


def _setting(device_type: str | None, call: Call) -> Value:
    slots = call.owner.slots
    is_for_cuda = slots.get("device_type", Const(device_type)) == Const("cuda")
    dtype = "float16" if slots.get("dtype") == NONE else as_dtype(slots.get("dtype", NONE))
    return Const(dtype) if is_for_cuda and dtype and slots.get("enabled") == TRUE else TRUE


add_switch(_AUTOCAST, "device_type, dtype=None, enabled=True", AUTOCAST, partial(_setting, None))
LIBRARY.aliases["torch.amp.autocast"] = _AUTOCAST
for _type in ("cuda", "cpu"):
    _name = f"torch.{_type}.amp.autocast"
    add_switch(_name, "enabled=True, dtype=None", AUTOCAST, partial(_setting, _type))
