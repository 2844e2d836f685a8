"""Operations that every rank of a group has to call."""

from dataclasses import replace

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.slots import CONTENT
from torchlint.domain.values import Const, Container, Reason, Symbol, Value, content
from torchlint.libraries.pytorch.distributed.ranks import PACKAGE, needs_group

_REST = "group=None, async_op=False"
# What each writes comes first.
SIGNATURES = {
    "barrier": _REST,
    "monitored_barrier": "group=None",
    "all_reduce": f"tensor, op=None, {_REST}",
    "reduce": f"tensor, dst=None, op=None, {_REST}",
    "broadcast": f"tensor, src=None, {_REST}",
    "all_gather": f"tensor_list, tensor, {_REST}",
    "all_gather_into_tensor": f"output_tensor, input_tensor, {_REST}",
    "gather": f"tensor, gather_list=None, dst=None, {_REST}",
    "scatter": f"tensor, scatter_list=None, src=None, {_REST}",
    "reduce_scatter": f"output, input_list, op=None, {_REST}",
    "reduce_scatter_tensor": f"output, input, op=None, {_REST}",
    "all_to_all": f"output_tensor_list, input_tensor_list, {_REST}",
    "all_to_all_single": f"output, input, output_split_sizes=None, input_split_sizes=None, {_REST}",
    "all_gather_object": "object_list, obj, group=None",
    "gather_object": "obj, object_gather_list=None, dst=None, group=None",
    "broadcast_object_list": "object_list, src=None, group=None",
    "scatter_object_list": "scatter_object_output_list, scatter_object_input_list=None, src=None, "
    "group=None",
}
COLLECTIVES = tuple(f"{PACKAGE}.{name}" for name in SIGNATURES)
GATHERS = (f"{PACKAGE}.all_gather", f"{PACKAGE}.all_gather_into_tensor")
_RECEIVE_OBJECTS = ("object_list", "object_gather_list", "scatter_object_output_list")


def receive_objects(call: Call, holder: Value) -> None:
    if isinstance(holder, Container) and holder.kind == "list":
        held = content(holder)
        received = tuple(Symbol(Reason.CALL) for _ in held.values)
        call.store.write(holder, CONTENT, replace(held, values=received))


def _collective(call: Call) -> Value:
    needs_group(call)
    for name in _RECEIVE_OBJECTS:
        receive_objects(call, call.get(name))
    is_done = call.is_none("async_op") or call.flag("async_op") is False
    return Const(None, call.node) if is_done else Symbol(Reason.CALL, origin=call.event)


@LIBRARY.row(f"{PACKAGE}.recv_object_list", "object_list")
def _receive(call: Call) -> Value:
    receive_objects(call, call["object_list"])
    return call.unknown("int")


for _name, _signature in SIGNATURES.items():
    LIBRARY.add(f"{PACKAGE}.{_name}", _signature, _collective)
