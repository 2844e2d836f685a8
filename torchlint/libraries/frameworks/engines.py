"""Libraries that run a part of the user's own loop: Accelerate, Fabric, DeepSpeed and apex.

Each of their calls becomes the event of the torch call that it stands for.
"""

from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Host
from torchlint.domain.objects import Arguments, Bound, Class, Instance, Passed
from torchlint.domain.tensors import Array, Device, Tensor, presumed
from torchlint.domain.values import (
    NONE,
    TRUE,
    Api,
    Cell,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    items_of,
)
from torchlint.libraries.frameworks.placing import configure, moving_loader, place_of_trainer
from torchlint.libraries.pytorch import gradients, optim, schedulers
from torchlint.libraries.pytorch import unknowns as unknowns  # its role is refined here
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.data import held
from torchlint.libraries.pytorch.nn import module
from torchlint.libraries.pytorch.nn.calling import MIXED_PRECISION
from torchlint.libraries.pytorch.operands import as_tensor
from torchlint.libraries.pytorch.results import needs_grad
from torchlint.libraries.pytorch.wrappers import (
    DISTRIBUTED,
    NO_SYNC,
    OWN_ATTRIBUTES,
    is_hidden,
    is_parallel,
    wrap,
)
from torchlint.syntax import ir

ACCELERATOR, FABRIC = "accelerate.Accelerator", "lightning.Fabric"
PREPARED = "accelerate.<prepared>"  # the wrapper that a model gets where there are several ranks
UNWRAP = f"{ACCELERATOR}.unwrap_model"
_SHARDS = "<shards>"  # on an `Accelerator` whose wrappers pass attributes on
_SHARES_BUFFERS = "<shares buffers>"  # on an `Accelerator` whose options may turn that off
_PLACEHOLDERS = [Api(f"accelerate.utils.Dummy{each}") for each in ("Optim", "Scheduler")]
_PREPARED_OTHERWISE = ("device_placement", "move_to_device", "evaluation_mode")
PREPARE_ONE = f"{ACCELERATOR}.<prepare>"
ENGINE = "<engine>"  # marks an unknown value that runs `backward` for its user


def run_backward(call: Call) -> Value:
    loss, *_ = *call.rest.values(), call.unknown()
    options = {k: v for k, v in call.rest.keywords.items() if k in ("retain_graph", "create_graph")}
    call.host.call(
        Api(BACKWARD), Arguments([Passed(as_tensor(call.host, loss))], options), call.node
    )
    return NONE


@LIBRARY.row("?.backward", "self")
def _backward_of_unknown(call: Call) -> Value:
    """What gets several losses weighs them in a way of its own, so it stands for no torch call."""
    like = presumed(loss := next(iter(call.rest.values()), NONE))
    is_several = items_of(loss) is not None or (like is not None and bool(like.shape.dims))
    if is_several or isinstance(loss, Array):
        return gradients.stays_unknown(call)
    run_backward(call)
    return call.unknown()  # DeepSpeed gives the loss back


def _placed(call: Call, value: Value) -> Value:
    """It gets a device and a precision that only the run knows. A loader then moves its batches."""
    declared = call.host.declared_class(value) if isinstance(value, Symbol) else None
    if isinstance(value, Symbol) and declared and Api(module.MODULE) in declared.lineage:
        value.kind = "module"
    if isinstance(value, Cell) and module.is_module(value):
        module.convert(call.host, value, {"device": place_of_trainer(call.receiver), "dtype": None})
        call.store.write(value, MIXED_PRECISION, NONE)  # a launcher's settings may ask for it
        is_for_fabric = isinstance(call.receiver, Instance) and call.receiver.is_a(FABRIC)
        stays = (
            is_for_fabric or _SHARDS in call.owner.slots or is_parallel(value) or _is_frozen(value)
        )
        buffers = call.owner.slots.get(_SHARES_BUFFERS, NONE)
        return value if stays else call.invoke(PREPARED, value, call.receiver, NONE, buffers)
    is_kept = optim.is_optimizer(value) or schedulers.is_scheduler(value)
    return value if is_kept else moving_loader(call, call.receiver, value)


def _is_frozen(model: Cell) -> bool:
    """Accelerate wraps only what has a parameter to train."""
    held = module.parameters(model)
    return module.is_empty(model) or all(each.requires_grad is False for each in held)


def _is_set_by_class(call: Call, model: Value, name: str) -> bool:
    cls = model.cls if isinstance(model, Instance) else call.host.declared_class(model)
    methods = cls.node.body if isinstance(cls, Class) and name not in OWN_ATTRIBUTES else ()
    return any(isinstance(each, ir.Function) and name in each.stored_attributes for each in methods)


@LIBRARY.row(f"{PREPARED}.__getattr__", "self, name")
def _inner_attribute(call: Call) -> Value:
    """In one process there is no wrapper, so the run goes on with the model's own attribute."""
    inner, name = held(call, "module"), call.text("name") or "_"
    call.event.args["is_hidden"] = Const(
        is_hidden(inner, name) or _is_set_by_class(call, inner, name)
    )
    if isinstance(inner, Symbol) and name not in inner.slots and f"?.{name}" in LIBRARY.rows:
        return (
            Bound(Api(f"?.{name}"), inner)
            if not LIBRARY.rows[f"?.{name}"].is_property
            else call.unknown()
        )
    return call.host.attribute(inner, name, call.node)


@LIBRARY.row(UNWRAP, "self, model")
def _unwrap(call: Call) -> Value:
    model = call["model"]
    return (
        call.store.view(model.slots["module"])
        if isinstance(model, Instance) and is_parallel(model) and "module" in model.slots
        else model
    )


def _may_keep_buffers(handlers: Value) -> bool:
    """Whether one of them may hold `broadcast_buffers`."""
    listed = items_of(handlers) or Items(() if handlers == NONE else (handlers,))
    made = (getattr(each, "origin", None) for each in listed.values)
    given = (each and each.passed for each in made)
    return any(not each or each.open or "broadcast_buffers" in each.keywords for each in given)


def _construct(call: Call) -> Value:
    if any(
        each.endswith(("_plugin", "_plugins", "parallelism_config")) for each in call.rest.keywords
    ):
        call.owner.slots[_SHARDS] = TRUE
    if _may_keep_buffers(call.get("kwargs_handlers")):
        call.owner.slots[_SHARES_BUFFERS] = call.unknown("bool")
    is_usual = call.flag("cpu") is False and call.flag("device_placement")
    configure(call, call["accelerator"] if is_usual else call.unknown(), call.unknown())
    return NONE


def _device(call: Call) -> Value:
    return Device(place_of_trainer(call.receiver))


def _prepare(call: Call) -> Value:
    if not call.rest.keywords.keys().isdisjoint(_PREPARED_OTHERWISE):
        call.escape(*call.rest.values())
        return Symbol(Reason.CALL)
    if any(map(_stands_in_for_deepspeed, call.rest.values())):
        call.store.write(call.owner, _SHARDS, TRUE)
    prepared = tuple(
        call.invoke(PREPARE_ONE, call.receiver, each) for each, _ in call.rest.positional
    )
    if call.rest.unplaced is not None:
        return Symbol(Reason.CALL)
    return prepared[0] if len(prepared) == 1 else Items(prepared)


def _stands_in_for_deepspeed(value: Value) -> bool:
    """An optimizer or a scheduler that only DeepSpeed can make real."""
    made = value.origin if isinstance(value, Symbol) else None
    return made is not None and made.args.get("callee") in _PLACEHOLDERS


def _clip(call: Call) -> Value:
    return call.host.call(Api(gradients.CLIP_NORM), call.rest, call.node)


@LIBRARY.row(f"{FABRIC}.clip_gradients", "self, module, optimizer, clip_val=None, max_norm=None")
def _clip_for_fabric(call: Call) -> Value:
    parameters = call.invoke(f"{module.MODULE}.parameters", call["module"])
    if call.is_none("max_norm"):
        return call.invoke(gradients.CLIP_VALUE, parameters, call["clip_val"])
    return call.invoke(gradients.CLIP_NORM, parameters, call["max_norm"])


@LIBRARY.row("deepspeed.initialize", "args=None, model=None, optimizer=None")
def _start_deepspeed(call: Call) -> Value:
    call.escape(call["model"])
    engine = Symbol(Reason.CALL, "module")
    engine.slots[ENGINE] = NONE
    return Items((engine, *(Symbol(Reason.CALL) for _ in range(3))))


@LIBRARY.row("apex.amp.initialize", "models, optimizers=None")
def _start_apex(call: Call) -> Value:
    models = call["models"]
    for each in call.iterate(models).values if not module.is_module(models) else (models,):
        if isinstance(each, Cell) and module.is_module(each):
            module.convert(call.host, each, {"dtype": None})
    return models if call.is_none("optimizers") else Items((models, call["optimizers"]))


def _runs_backward(host: Host, symbol: Symbol, arguments: Arguments) -> Value:
    """In `x.backward(loss)`, an `x` that was not computed from tensors is no tensor."""
    given = [each.value for each in arguments.positional]
    sources = symbol.origin.inputs if symbol.origin else ()
    is_joined_data = symbol.merged and Instance not in map(type, members(symbol))
    is_computed = any(map(presumed, (symbol, *sources))) or is_joined_data
    if given and isinstance(given[0], Array):  # a transform that is undone
        return symbol
    gets_losses = given and (items_of(given[0]) or needs_grad(given[0])) and not presumed(symbol)
    if gets_losses or (given and _may_be_loss(given[0]) and not is_computed):
        symbol.slots[ENGINE] = NONE
        return symbol
    return _as_tensor_role(host, symbol, arguments)


def _may_be_loss(value: Value) -> bool:
    if not isinstance(value, (Tensor, Symbol)):
        return False
    made = value.origin
    is_gradient = made is not None and (made.name.endswith("_like") or needs_grad(value) is False)
    return made is None or (bool(made.inputs) and not is_gradient)


for _class, _preparers in (
    (ACCELERATOR, "prepare prepare_model prepare_optimizer prepare_data_loader"),
    (FABRIC, "setup setup_module setup_optimizers setup_dataloaders"),
):
    LIBRARY.add_class(_class, "*, accelerator='auto', cpu=False, device_placement=True", _construct)
    LIBRARY.add(f"{_class}.device", "self", _device, is_property=True)
    LIBRARY.add(f"{_class}.backward", "self", run_backward)
    for _name in _preparers.split():
        LIBRARY.add(f"{_class}.{_name}", "self", _prepare, keeps_choices=True)
    for _name in ("print", "log"):
        LIBRARY.add(f"{_class}.{_name}", "self", Call.unknown, keeps_choices=True)
for _name in ("accumulate", "main_process_first"):
    LIBRARY.add(
        f"{ACCELERATOR}.{_name}", "self", lambda call: call.invoke("contextlib.nullcontext")
    )
LIBRARY.add(f"{ACCELERATOR}.clip_grad_norm_", "self", _clip)
LIBRARY.add(f"{ACCELERATOR}.save", "self", Call.unknown, keeps_choices=True)
LIBRARY.add(
    f"{ACCELERATOR}.no_sync", "self, model", lambda c: c.instance(NO_SYNC, wrapper=c["model"])
)
LIBRARY.add(f"{FABRIC}.no_backward_sync", "self", lambda c: c.invoke("contextlib.nullcontext"))
LIBRARY.add(PREPARE_ONE, "self, value", lambda call: _placed(call, call["value"]))
LIBRARY.add_class(
    PREPARED, "module, accelerator, device_ids=None, broadcast_buffers=None", wrap, DISTRIBUTED
)

LIBRARY.add_class("apex.amp.scale_loss", "loss, optimizers")
LIBRARY.add("apex.amp.scale_loss.__enter__", "self", lambda call: call.owner.slots["loss"])
LIBRARY.add("apex.amp.scale_loss.__exit__", "self", lambda _: NONE)
LIBRARY.add(
    "apex.amp.master_params", "optimizer", lambda call: optim.held_parameters(call.receiver)
)

_as_tensor_role = LIBRARY.roles["backward"]
LIBRARY.roles["backward"] = _runs_backward
