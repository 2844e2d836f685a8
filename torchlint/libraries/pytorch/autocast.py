"""Autocast: whether it is on, and in which precision."""

from functools import partial

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.values import NONE, TRUE, Const, Value, as_text
from torchlint.libraries.pytorch.autograd import add_switch
from torchlint.libraries.pytorch.dtypes import as_dtype
from torchlint.libraries.pytorch.results import AUTOCAST

GENERAL = "torch.autocast"
CONTEXTS = (GENERAL, "torch.cuda.amp.autocast", "torch.cpu.amp.autocast")
_USUAL = {"cuda": "float16", "cpu": "bfloat16"}


def _setting(device_type: str | None, call: Call) -> Value:
    slots = call.owner.slots
    kind = as_text(slots.get("device_type", Const(device_type))) or ""
    dtype = _USUAL.get(kind) if slots.get("dtype") == NONE else as_dtype(slots.get("dtype", NONE))
    is_sure = kind in _USUAL and dtype in _USUAL.values() and slots.get("enabled") == TRUE
    return Const(f"{kind} {dtype}") if is_sure else TRUE


add_switch(
    GENERAL,
    "device_type, dtype=None, enabled=True, cache_enabled=None",
    AUTOCAST,
    partial(_setting, None),
)
LIBRARY.aliases["torch.amp.autocast"] = GENERAL
for _type in ("cuda", "cpu"):
    _name = f"torch.{_type}.amp.autocast"
    add_switch(
        _name, "enabled=True, dtype=None, cache_enabled=None", AUTOCAST, partial(_setting, _type)
    )
LIBRARY.in_unknown_context[AUTOCAST] = TRUE
