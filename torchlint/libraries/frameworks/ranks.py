"""Ranks and collectives under the names that Accelerate, Fabric and Lightning give them."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Function
from torchlint.domain.values import NONE, Value
from torchlint.libraries.frameworks.engines import ACCELERATOR, FABRIC
from torchlint.libraries.frameworks.lightning import LIGHTNING_MODULE, TRAINER
from torchlint.libraries.pytorch.distributed.collectives import receive_objects
from torchlint.libraries.pytorch.distributed.ranks import (
    LOCAL_RANK,
    RANK,
    WORLD_SIZE,
    asking,
    asking_if_first,
)
from torchlint.libraries.stdlib.decorators import transparent
from torchlint.libraries.summaries import PRIMITIVES

_STATE, _UTILITIES = "accelerate.PartialState", "accelerate.utils"
_OF_ACCELERATE = {
    "is_main_process": asking_if_first(RANK),
    "is_local_main_process": asking_if_first(LOCAL_RANK),
    "process_index": asking(RANK),
    "local_process_index": asking(LOCAL_RANK),
    "num_processes": asking(WORLD_SIZE),
}
_OF_LIGHTNING = {
    "is_global_zero": asking_if_first(RANK),
    "global_rank": asking(RANK),
    "local_rank": asking(LOCAL_RANK),
    "world_size": asking(WORLD_SIZE),
}
_OF_ANY_OBJECT = ("is_main_process", "is_local_main_process", "process_index", "is_global_zero")
_PROPERTIES = {
    **{f"{of}.{k}": v for of in (ACCELERATOR, _STATE) for k, v in _OF_ACCELERATE.items()},
    **{f"{of}.{k}": v for of in (FABRIC, TRAINER) for k, v in _OF_LIGHTNING.items()},
    **{f"{LIGHTNING_MODULE}.{k}": _OF_LIGHTNING[k] for k in ("global_rank", "local_rank")},
    **{f"?.{k}": (_OF_ACCELERATE | _OF_LIGHTNING)[k] for k in _OF_ANY_OBJECT},
}
RANK_QUERIES = tuple(_PROPERTIES)
BARRIERS = (
    *(f"{of}.wait_for_everyone" for of in (ACCELERATOR, _STATE, _UTILITIES, "?")),
    *(f"{of}.barrier" for of in (FABRIC, "?")),
    f"{FABRIC}.save",
    f"{TRAINER}.save_checkpoint",
)
GATHERS = (
    *(f"{ACCELERATOR}.{name}" for name in ("gather", "gather_for_metrics")),
    *(f"{of}.all_gather" for of in (FABRIC, LIGHTNING_MODULE)),
)
EXCHANGES = (
    *GATHERS,
    "?.gather_for_metrics",
    *(f"{ACCELERATOR}.{name}" for name in ("reduce", "pad_across_processes")),
    *(f"{FABRIC}.{name}" for name in ("all_reduce", "broadcast")),
    *(f"{_UTILITIES}.{name}" for name in ("gather", "gather_object", "broadcast", "reduce")),
)
BROADCAST_OBJECTS = f"{_UTILITIES}.broadcast_object_list"


@LIBRARY.row(BROADCAST_OBJECTS, "object_list")
def _broadcast_objects(call: Call) -> Value:
    receive_objects(call, call.receiver)
    return call.receiver


def _on_first_rank(call: Call) -> Value:
    function = call["function"]
    if not isinstance(function, Function):
        return transparent(call) if call.event.op.endswith("rank_zero_only") else function
    return call.invoke(call.host.summary("ranks", "on_first_rank"), function)


LIBRARY.add_class(_STATE)
LIBRARY.aliases["accelerate.state"] = "accelerate"
for _name, _transfer in _PROPERTIES.items():
    LIBRARY.add(_name, "self", _transfer, is_property=True)
for _name in BARRIERS:
    LIBRARY.add(_name, "self", lambda _: NONE, keeps_choices=True)
for _name in EXCHANGES:
    LIBRARY.add(_name, "self, data", Call.unknown, keeps_choices=True)
for _name in (
    "lightning.utilities",
    "lightning.utilities.rank_zero",
    "lightning_utilities.core.rank_zero",
):
    LIBRARY.add(f"{_name}.rank_zero_only", "function", _on_first_rank)
LIBRARY.add(f"{ACCELERATOR}.on_main_process", "self, function", _on_first_rank)
LIBRARY.add(f"{PRIMITIVES}.is_first_rank", "", asking_if_first(RANK))
