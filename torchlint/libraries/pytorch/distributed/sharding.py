"""Sharded parameters: the `FullyShardedDataParallel` class, and `fully_shard`."""

from torchlint.domain.join import replacement
from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Instance
from torchlint.domain.values import NONE, Cell, Items, Symbol, Value, items_of
from torchlint.libraries.pytorch.data import held
from torchlint.libraries.pytorch.distributed.ranks import PACKAGE
from torchlint.libraries.pytorch.gradients import CLIP_NORM
from torchlint.libraries.pytorch.nn.calling import MIXED_PRECISION
from torchlint.libraries.pytorch.nn.module import MODULE, convert, initialise, modules, parameters
from torchlint.libraries.pytorch.wrappers import WRAPPED, call_inside
from torchlint.libraries.stdlib.decorators import add_context

FSDP, FULLY_SHARD = f"{PACKAGE}.fsdp.FullyShardedDataParallel", f"{PACKAGE}.fsdp.fully_shard"
_SPLIT = ("torch.nn.Linear", "torch.nn.Embedding")
FULL_TENSOR = "?.full_tensor"
_POLICIES = frozenset({"mp_policy", "mixed_precision"})
_SIGNATURE = "module, process_group=None, *, use_orig_params=False"


def _shard(call: Call) -> Value:
    """The parameters go to the device of a mesh, and a policy may cast them."""
    given = (items_of(call["module"]) or Items((call["module"],))).values
    cells = [each for each in given if isinstance(each, Cell)]
    for each in cells:
        if isinstance(each, Symbol):
            each.kind = each.kind or "module"
        convert(call.host, each, {"device": None, "dtype": None})
        if call.rest.more_keywords or not _POLICIES.isdisjoint(call.event.given):
            call.store.write(each, MIXED_PRECISION, NONE)
    call.event.args[WRAPPED] = Items(tuple(one for each in cells for one in parameters(each)))
    return call["module"]


def _wrap(call: Call) -> Value:
    initialise(call)
    call.store.write(call.owner, "module", _shard(call))
    return NONE


@LIBRARY.row(f"{FSDP}.__getattr__", "self, name")
def _inner_attribute(call: Call) -> Value:
    name = call.text("name")
    return call.host.attribute(held(call, "module"), name, call.node) if name else call.unknown()


@LIBRARY.row(f"{FSDP}.clip_grad_norm_", "self, max_norm")
def _clip(call: Call) -> Value:
    return call.invoke(
        CLIP_NORM, call.invoke(f"{MODULE}.parameters", call.receiver), call["max_norm"]
    )


@LIBRARY.row(f"{PACKAGE}.tensor.parallel.parallelize_module", "module")
def _split_layers(call: Call) -> Value:
    """Each rank gets a part of some layers' widths, and the plan's styles may redistribute them."""
    root = call["module"]
    call.escape(root)
    for holder in modules(root) if isinstance(root, Cell) else ():
        for name, part in list(holder.slots.items()):
            if isinstance(part, Instance) and any(map(part.is_a, _SPLIT)):
                call.store.write(holder, name, replacement(part, name))
    return root


LIBRARY.add(f"{FULLY_SHARD} {PACKAGE}._composable.fsdp.fully_shard", "module, *, mesh=None", _shard)
LIBRARY.add_class(FSDP, _SIGNATURE, _wrap, MODULE)
LIBRARY.add(
    f"{FSDP}.forward",
    "self",
    lambda c: call_inside(c, None, forgets_dtype=True),
    keeps_choices=True,
)
add_context(f"{FSDP}.<no_sync>")
LIBRARY.add(f"{FSDP}.no_sync", "self", lambda call: call.instance(f"{FSDP}.<no_sync>"))
LIBRARY.add(FULL_TENSOR, "self", Call.unknown)
LIBRARY.add("torch.Tensor.full_tensor", "input", Call.unknown)
LIBRARY.aliases[f"{PACKAGE}.fsdp.fully_sharded_data_parallel"] = f"{PACKAGE}.fsdp"
LIBRARY.aliases[f"{PACKAGE}.fsdp.sharded_grad_scaler.ShardedGradScaler"] = "torch.amp.GradScaler"
