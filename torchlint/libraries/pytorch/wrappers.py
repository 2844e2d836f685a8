"""The wrappers that run a module on several devices, or in several processes."""

from dataclasses import replace

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Class, Instance, Passed
from torchlint.domain.slots import PRESUMED
from torchlint.domain.tensors import Place, Tensor, current, data_in, is_floating, presumed
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Cell,
    Choice,
    Container,
    Items,
    Symbol,
    Value,
    content,
    items_of,
)
from torchlint.libraries.pytorch.data import held
from torchlint.libraries.pytorch.distributed.ranks import needs_group
from torchlint.libraries.pytorch.nn.module import MODULE, convert, initialise, parameters
from torchlint.libraries.pytorch.placement import DEVICE_MISMATCH, is_on_cpu

DATA_PARALLEL = "torch.nn.DataParallel"
DISTRIBUTED = "torch.nn.parallel.DistributedDataParallel"
HIDDEN_ATTRIBUTE = "attribute of the wrapped module"  # facts: `name`
WRAPPED = "wrapped"  # the key of `Event.args` for the parameters, as they were when wrapped
SYNCS = "require_backward_grad_sync"  # an attribute, and a key of `Event.args` in a forward pass
NO_SYNC = f"{DISTRIBUTED}.<no_sync>"  # a context, which holds its `wrapper`
# All that either wrapper has. Any other name without a leading underscore is not found on it.
OWN_ATTRIBUTES = frozenset(
    """T_destination add_module apply batched_grad_copy bfloat16 broadcast_bucket_size
    broadcast_buffers bucket_bytes_cap bucket_bytes_cap_default bucket_bytes_cap_list buffers
    call_super_init children compile cpu cuda device device_ids device_mesh device_type dim double
    dump_patches eval extra_repr find_unused_parameters float forward forward_sync_buffers gather
    get_buffer get_extra_state get_parameter get_submodule gradient_as_bucket_view half ipu
    is_multi_device_module join join_device join_hook join_process_group load_state_dict logger
    mixed_precision module modules modules_buffers mtia named_buffers named_children
    named_module_buffers named_modules named_parameters no_sync output_device parallel_apply
    parameters parameters_to_ignore process_group reducer register_backward_hook register_buffer
    register_comm_hook register_forward_hook register_forward_pre_hook register_full_backward_hook
    register_full_backward_pre_hook register_load_state_dict_post_hook
    register_load_state_dict_pre_hook register_module register_parameter
    register_state_dict_post_hook register_state_dict_pre_hook replicate require_backward_grad_sync
    require_forward_param_sync requires_grad_ scatter set_extra_state set_submodule share_memory
    skip_all_reduce_unused_params src_device_obj state_dict static_graph to to_empty to_kwargs
    train training type use_side_stream_for_tensor_copies will_sync_module_buffers xpu zero_grad
    """.split()
)
_STAGES = frozenset({"scatter", "parallel_apply", "gather"})  # a subclass may replace them
_OUTER, _IGNORED = "<outer>", "_ddp_params_and_buffers_to_ignore"
_DISTRIBUTED_OPTIONS = (
    "output_device=None, dim=0, broadcast_buffers=None, *, process_group=None, "
    "find_unused_parameters=False, static_graph=False, forward_sync_buffers=None"
)
_MOVED = "<moved>"  # a slot of a `DataParallel` that was given a module on the CPU


def is_parallel(value: Value) -> bool:
    return isinstance(value, Instance) and (value.is_a(DATA_PARALLEL) or value.is_a(DISTRIBUTED))


def wrap(call: Call) -> Value:
    inner = call["module"]
    if isinstance(inner, Symbol) and inner.kind is None:
        inner.kind = "module"
    initialise(call)
    call.keep()
    call.store.write(call.owner, SYNCS, TRUE)
    wrapped = parameters(call.owner)
    call.event.args[WRAPPED] = Items(tuple(wrapped))
    if call.event.op == DISTRIBUTED:
        needs_group(call)
        _check_place(call, wrapped)
    is_left = any(each.device is Place.CPU for each in wrapped)
    if call.event.op == DATA_PARALLEL and is_left:  # with a single GPU, it moves the module
        convert(call.host, call.owner, {"device": None})
        if held(call, "device_ids") == NONE:
            call.store.write(call.owner, _MOVED, NONE)
    return NONE


def _check_place(call: Call, wrapped: list[Tensor]) -> None:
    """Given a GPU in `device_ids`, it refuses a module with a parameter on the CPU."""
    devices, inner = items_of(call["device_ids"]), call["module"]
    if devices and devices.count and devices.values[0] != NONE and isinstance(inner, Cell):
        is_checked = _IGNORED not in inner.slots
        for left in filter(is_on_cpu, wrapped if is_checked else ()):
            moved = left.but(identity=Cell(), device=Place.GPU, origin=call.event)
            call.fail_on_gpu(DEVICE_MISMATCH, left_behind=left, moved=moved, is_written=False)


def scattered(
    call: Call, value: Value, place: Place | None, *, forgets_dtype: bool = False, depth: int = 0
) -> Value:
    """A value with all its tensors on another device."""

    def sent(tensor: Tensor) -> Tensor:
        is_cast = forgets_dtype and is_floating(tensor.dtype)
        copy = tensor.identity if tensor.is_inferred else call.store.new(Cell())
        return tensor.but(identity=copy, device=place, dtype=None if is_cast else tensor.dtype)

    value = current(value)
    if isinstance(value, Tensor) and (value.device is not place or forgets_dtype):
        return sent(value)
    if isinstance(value, Symbol) and (like := presumed(value)) and like.device is not place:
        moved = Symbol(value.reason, origin=value.origin)
        moved.slots[PRESUMED] = sent(like)
        return moved
    if isinstance(value, Choice) and data_in([value]):
        return call.unknown()
    if isinstance(value, (Items, Container)) and depth < 4:
        items = value if isinstance(value, Items) else content(value)
        parts = tuple(
            scattered(call, each, place, forgets_dtype=forgets_dtype, depth=depth + 1)
            for each in items.values
        )
        if parts != items.values:
            items = replace(items, values=parts)
            return items if isinstance(value, Items) else call.container(value.kind, items)
    return value


def _forward(call: Call) -> Value:
    """The wrapper sends its inputs to the GPU. A distributed one must have been told which."""
    places = {each.device for each in parameters(call.owner)}
    call.event.args[SYNCS] = held(call, SYNCS)
    is_distributed = isinstance(call.receiver, Instance) and call.receiver.is_a(DISTRIBUTED)
    if is_distributed and held(call, "device_ids") == NONE:
        return call.host.call(held(call, "module"), call.rest, call.node)
    own = (each for each in getattr(call.receiver, "lineage", ()) if isinstance(each, Class))
    if any(not _STAGES.isdisjoint(each.slots) for each in own):
        call_inside(call, None)
        return call.unknown()
    is_on_gpu = places == {Place.GPU} or (not is_distributed and _MOVED in call.owner.slots)
    return call_inside(call, Place.GPU if is_on_gpu and Place.CPU not in places else None)


def call_inside(call: Call, place: Place | None, *, forgets_dtype: bool = False) -> Value:
    """Call the wrapped module, with the inputs sent to a device."""

    def sent(passed: Passed) -> Passed:
        return Passed(
            scattered(call, passed.value, place, forgets_dtype=forgets_dtype), passed.node
        )

    rest = call.rest
    arguments = Arguments(
        list(map(sent, rest.positional)),
        {name: sent(each) for name, each in rest.keywords.items()},
        rest.unplaced and tuple(sent(Passed(each)).value for each in rest.unplaced),
        rest.more_keywords,
    )
    return call.host.call(held(call, "module"), arguments, call.node)


def is_hidden(inner: Value, name: str) -> bool:
    """Whether a name is surely no attribute of the wrapper around a module."""
    if name in OWN_ATTRIBUTES or name.startswith("_"):
        return False
    holders = (inner, *(each for each in getattr(inner, "lineage", ()) if isinstance(each, Class)))
    return not isinstance(inner, Instance) or any(name in getattr(e, "slots", ()) for e in holders)


def _missing_attribute(call: Call) -> Value:
    is_stock = isinstance(call.receiver, Instance) and not isinstance(call.receiver.cls, Class)
    inner, name = held(call, "module"), call.text("name") or "_"
    if is_hidden(inner, name) and (is_stock or isinstance(inner, Instance)):
        call.fail(HIDDEN_ATTRIBUTE, name=name)
    return call.unknown()


@LIBRARY.row(f"{NO_SYNC}.__enter__", "self")
def _stop_syncing(call: Call) -> Value:
    wrapper = call.event.args["wrapper"] = held(call, "wrapper")
    if isinstance(wrapper, Instance):
        call.store.write(call.owner, _OUTER, wrapper.slots.get(SYNCS, TRUE))
        call.store.write(wrapper, SYNCS, FALSE)
    return NONE


@LIBRARY.row(f"{NO_SYNC}.__exit__", "self")
def _sync_again(call: Call) -> Value:
    if isinstance(wrapper := held(call, "wrapper"), Instance):
        call.store.write(wrapper, SYNCS, held(call, _OUTER))
    return NONE


LIBRARY.add_class(DATA_PARALLEL, "module, device_ids=None", wrap, MODULE)
LIBRARY.add_class(DISTRIBUTED, f"module, device_ids=None, {_DISTRIBUTED_OPTIONS}", wrap, MODULE)
for _name in (DATA_PARALLEL, DISTRIBUTED):
    LIBRARY.add(f"{_name}.forward", "self", _forward, keeps_choices=True)
    LIBRARY.add(f"{_name}.__getattr__", "self, name", _missing_attribute)
LIBRARY.watched.add("module")
LIBRARY.bases[NO_SYNC] = None
LIBRARY.add(f"{DISTRIBUTED}.no_sync", "self", lambda c: c.instance(NO_SYNC, wrapper=c.receiver))
LIBRARY.aliases["torch.nn.parallel.DataParallel"] = DATA_PARALLEL
for _name in ("data_parallel", "distributed"):
    LIBRARY.aliases[f"torch.nn.parallel.{_name}"] = "torch.nn.parallel"
