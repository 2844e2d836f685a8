"""What wraps a module: data parallelism, compilation and scripting."""

from dataclasses import replace

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.tensors import Place, Tensor, current, data_in, is_floating, presumed
from torchlint.domain.values import (
    NONE,
    PRESUMED,
    Arguments,
    Cell,
    Choice,
    Class,
    Container,
    Instance,
    Items,
    Passed,
    Symbol,
    Value,
    content,
    items_of,
)
from torchlint.libraries.pytorch.data import held
from torchlint.libraries.pytorch.nn.module import MODULE, convert, initialise, parameters
from torchlint.libraries.stdlib.decorators import add_context, transparent

DATA_PARALLEL = "torch.nn.DataParallel"
DISTRIBUTED = "torch.nn.parallel.DistributedDataParallel"
COMPILE = "torch.compile"
HIDDEN_ATTRIBUTE = "attribute of the wrapped module"  # facts: `name`
_NO_SYNC = f"{DISTRIBUTED}.no_sync"
_FULLY_SHARD = "torch.distributed.fsdp.fully_shard torch.distributed._composable.fsdp.fully_shard"
_MOVED = "<moved>"  # a slot of a `DataParallel` that was given a module on the CPU


def is_parallel(value: Value) -> bool:
    return isinstance(value, Instance) and (value.is_a(DATA_PARALLEL) or value.is_a(DISTRIBUTED))


def _wrap(call: Call) -> Value:
    inner = call["module"]
    if isinstance(inner, Symbol) and inner.kind is None:
        inner.kind = "module"
    initialise(call)
    call.keep()
    is_on_cpu = any(each.device is Place.CPU for each in parameters(call.owner))
    if call.event.op == DATA_PARALLEL and is_on_cpu:  # with a single GPU, it moves the module
        convert(call.host, call.owner, {"device": None})
        if held(call, "device_ids") == NONE:
            call.store.write(call.owner, _MOVED, NONE)
    return NONE


@LIBRARY.row(_FULLY_SHARD, "module")
def _shard(call: Call) -> Value:
    """The parameters go to the device of a mesh, and a policy may cast them."""
    for each in (items_of(call["module"]) or Items((call["module"],))).values:
        if isinstance(each, Cell):
            convert(call.host, each, {"device": None, "dtype": None})
    return call["module"]


def scattered(
    call: Call, value: Value, place: Place | None, *, forgets_dtype: bool = False, depth: int = 0
) -> Value:
    """A value with all its tensors on another device."""

    def sent(tensor: Tensor) -> Tensor:
        is_cast = forgets_dtype and is_floating(tensor.dtype)
        return replace(tensor, device=place, dtype=None if is_cast else tensor.dtype)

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
    places, rest = {each.device for each in parameters(call.owner)}, call.rest
    is_distributed = isinstance(call.receiver, Instance) and call.receiver.is_a(DISTRIBUTED)
    if is_distributed and held(call, "device_ids") == NONE:
        return call.host.call(held(call, "module"), rest, call.node)
    is_on_gpu = places == {Place.GPU} or (not is_distributed and _MOVED in call.owner.slots)
    place = Place.GPU if is_on_gpu and Place.CPU not in places else None

    def sent(passed: Passed) -> Passed:
        return Passed(scattered(call, passed.value, place), passed.node)

    arguments = Arguments(
        list(map(sent, rest.positional)),
        {name: sent(each) for name, each in rest.keywords.items()},
        rest.unplaced and tuple(sent(Passed(each)).value for each in rest.unplaced),
        rest.more_keywords,
    )
    return call.host.call(held(call, "module"), arguments, call.node)


def _missing_attribute(call: Call) -> Value:
    inner, name = held(call, "module"), call.text("name") or ""
    if isinstance(inner, Instance) and not name.startswith("_"):
        holders = (inner, *(each for each in inner.lineage if isinstance(each, Class)))
        if any(name in each.slots for each in holders):
            call.fail(HIDDEN_ATTRIBUTE, name=name)
    return call.unknown()


def _compile(call: Call) -> Value:
    """The result shares its parameters and its mode with the original, so they count as one."""
    model = call["model"]
    return (
        model
        if isinstance(model, (Instance, Symbol)) and "model" in call.event.given
        else transparent(call)
    )


@LIBRARY.row(f"{MODULE}.compile", "self")
def _compile_in_place(call: Call) -> Value:
    call.invoke(COMPILE, call.receiver)
    return NONE


for _name in (DATA_PARALLEL, DISTRIBUTED):
    LIBRARY.add_class(_name, "module, device_ids=None", _wrap, MODULE)
    LIBRARY.add(f"{_name}.forward", "self", _forward, keeps_choices=True)
    LIBRARY.add(f"{_name}.__getattr__", "self, name", _missing_attribute)
add_context(f"{_NO_SYNC}.Context")
LIBRARY.add(_NO_SYNC, "self", lambda call: call.instance(f"{_NO_SYNC}.Context"))
LIBRARY.aliases["torch.nn.parallel.DataParallel"] = DATA_PARALLEL
for _name in ("data_parallel", "distributed"):
    LIBRARY.aliases[f"torch.nn.parallel.{_name}"] = "torch.nn.parallel"
for _name in (COMPILE, "torch.jit.script", "torch.nn.SyncBatchNorm.convert_sync_batchnorm"):
    LIBRARY.add(_name, "model", _compile)
