"""What an unknown value turns out to be, by how it is used.

A method that only tensors have makes it a tensor. One that arrays or modules share leaves it
unknown, and carries along what it would be like as a tensor. Either way the event is the
tensor's, so rules need no second case.
"""

from collections.abc import Callable
from dataclasses import replace

from torchlint.domain.assumptions import Assumption
from torchlint.domain.events import UNKNOWN_CALL
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY, Call, Host, Row, Transfer, Violation
from torchlint.domain.objects import Arguments, Function, Instance
from torchlint.domain.signature import signature
from torchlint.domain.slots import OWNER, PRESUMED
from torchlint.domain.store import GRAD_MODE
from torchlint.domain.tensors import Array, Device, Place, Tensor, presumed
from torchlint.domain.values import (
    NONE,
    Api,
    Cell,
    Const,
    Items,
    Reason,
    Symbol,
    Value,
    by_default,
    kind_of,
)
from torchlint.libraries.pytorch import collation
from torchlint.libraries.pytorch.gradients import stays_unknown
from torchlint.libraries.pytorch.nn import module
from torchlint.libraries.pytorch.nn.module import MODULE, is_module
from torchlint.libraries.pytorch.operands import MAPPING, as_tensor, likeness, snapshot
from torchlint.libraries.pytorch.ops.conversions import changes_of_type
from torchlint.libraries.pytorch.placement import check_devices
from torchlint.syntax import ir

_TENSOR_METHODS = """
    backward detach unsqueeze permute contiguous view_as expand_as masked_fill masked_fill_ numel
    softmax log_softmax sigmoid clamp clamp_ long type_as bmm mm topk add_ mul_ sub_ div_ copy_
    new_tensor new_empty index_select repeat_interleave unflatten unbind clamp_min scatter_add
    chunk narrow masked_select movedim clamp_max addmm reshape_as zero_ fill_ normal_ uniform_
    unsqueeze_ squeeze_ scatter_ new_zeros new_ones new_full
"""
_SHARED_METHODS = """
    view reshape flatten squeeze transpose t expand repeat gather sum mean std var norm max min
    argmax argmin abs pow exp log sqrt add sub mul div eq ne gt lt ge le matmul clone int bool byte
    size dim item tolist numpy __getitem__ __setitem__ __iter__ __neg__ __invert__ __add__ __sub__
    __mul__ __truediv__ __pow__ __matmul__ __lt__ __le__ __gt__ __ge__ __eq__ __ne__ __floordiv__
    __mod__ __and__ __or__ cumsum prod round flip tril triu rsqrt logsumexp amax sin cos tanh
"""
_MOVES = "to cuda cpu float double half bfloat16 type"  # of tensors and of modules
_GIVES_NO_TENSOR = ("size", "dim", "item", "numpy")
_MODEL_KEYWORDS = ("input_ids", "attention_mask", "token_type_ids", "pixel_values", "labels")
_OUTPUT_FIELDS = ("loss", "logits", "last_hidden_state")
_MODULE_METHODS = "parameters named_parameters modules named_modules children train eval"


def _as_tensor_method(name: str) -> Transfer:
    def transfer(call: Call) -> Value:
        event, row = call.event, LIBRARY.rows.get(f"torch.Tensor.{name}")
        if row is None:
            return call.unknown()
        if "axis" in call.rest.keywords and "dim" not in row.signature:  # as pandas has it
            return call.unknown()
        if not name.startswith("__") and not _takes(row, call.rest):  # `tracker.log(numbers)`
            return stays_unknown(call)
        call.become(row)
        if part := _as_collection(call, name):
            return part
        if isinstance(subject := event.receiver, Symbol) and subject.kind is None:
            event.args[next(iter(event.args))] = likeness(subject, subject)
        try:
            result = row.transfer(call)
        except Violation:
            # Nothing says that it is a tensor: `meter.add(scores, labels)`.
            if presumed(subject) is None:
                call.assume(Assumption.SHARED_METHOD)
            raise
        is_torch = not {"dim", "keepdim"}.isdisjoint(call.rest.keywords)  # NumPy says `axis`
        return result if is_torch or name in _GIVES_NO_TENSOR else _unsure(call, result)

    return transfer


def _takes(method: Row, arguments: Arguments) -> bool:
    """Whether a tensor's method has room for these arguments, and needs no others."""
    own = signature(method.signature)
    given = 1 + len(arguments.positional)
    if given > len(own.positional) and not own.rest and len(own.positional) == 1:
        return False
    for name, (value, _) in zip(own.positional[1:], arguments.positional, strict=False):
        if name == "p" and not (kind_of(value) or by_default(value)):  # a layer named `norm`
            return False
    needed = set(own.positional[given:]) - own.optional
    return arguments.open or bool(arguments.keywords) or not needed


def _as_collection(call: Call, name: str) -> Value | None:
    """A batch or an output may be a tuple or a dict, whose parts are where the whole is."""
    whole, key = call.receiver, call.get("index")
    like, is_batch = presumed(whole), collation.is_whole_batch(whole)
    if not isinstance(whole, Symbol) or like is None:
        return None
    if name == "__setitem__" and (is_batch or kind_of(key) == "str"):
        call.event.op = "operator.setitem"
        like.device = None  # on every path: a test before it only skips what is no tensor
        call.escape(whole)
        return NONE
    if name == "__iter__" and is_batch:
        call.event.op = "iterator.__iter__"
        return Items((collation.unknown_part(call, like),), exact=False)
    if name != "__getitem__" or not (kind_of(key) == "str" or (is_batch and type(key) is Const)):
        return None
    call.event.op = "operator.getitem"
    return (
        collation.unknown_part(call, like)
        if like.device is Place.CPU or (is_batch and like.device)
        else call.unknown()
    )


def _unsure(call: Call, result: Value) -> Value:
    if isinstance(result, Items) and not result.exact:
        return replace(result, values=tuple(_unsure(call, each) for each in result.values))
    symbol = call.unknown()
    if isinstance(result, Tensor):
        symbol.slots[PRESUMED] = result
    return symbol


def _as_module_method(name: str) -> Transfer:
    def transfer(call: Call) -> Value:
        row = LIBRARY.rows[f"{MODULE}.{name}"]
        if not is_module(call.receiver):  # `trainer.train(model)`
            call.escape(*call.rest.values())
            call.event.op, call.event.args = UNKNOWN_CALL, {"callee": Symbol(Reason.ATTRIBUTE)}
            return Symbol(Reason.CALL, origin=call.event)
        call.become(row)
        return row.transfer(call)

    return transfer


@LIBRARY.row(f"{MODULE}.type", "self, dtype")
def _convert_module(call: Call) -> Value:
    module.convert(call.host, call.owner, changes_of_type(call))
    return call.receiver


@LIBRARY.row(f"{MODULE}.to_empty {MODULE}.xpu", "self")
@LIBRARY.row(f"{MODULE}._apply", "self")
def _move_somewhere(call: Call) -> Value:
    changed = ("device", "dtype") if call.event.name == "_apply" else ("device",)
    module.convert(call.host, call.owner, dict.fromkeys(changed))
    return call.receiver


def _move(name: str) -> Transfer:
    for_module, for_tensor = _as_module_method(name), _as_tensor_method(name)
    changed = ["device"] * (name in ("to", "type", "cuda", "cpu"))
    changed += ["dtype"] * (name not in ("cuda", "cpu"))

    def transfer(call: Call) -> Value:
        subject, whole = call.owner, call.owner.slots.get(OWNER)
        if isinstance(whole, Symbol) and module.STAND_IN in whole.slots:  # it may wrap this one
            call.store.update(module.stand_in(whole), device=None)
        if is_module(subject):
            return for_module(call)
        for each in members(subject):
            if isinstance(each, Instance) and is_module(each):  # it may be this one
                module.convert(call.host, each, dict.fromkeys(changed))
        result = for_tensor(call)
        like = presumed(result)
        if like and like.device and not presumed(subject):  # it moved itself, if it is a module
            weight = call.store.update(module.stand_in(subject), device=like.device)
            if isinstance(result, Symbol):
                result.slots[module.STAND_IN] = weight
        return result

    return transfer


def _becomes_module(host: Host, symbol: Symbol, arguments: Arguments) -> Value:
    if symbol.kind is None and all(kind_of(each) == "bool" for each in arguments.values()):
        symbol.kind = "module"
        symbol.slots.pop(PRESUMED, None)
    return symbol


@LIBRARY.row("?.__call__", "self", keeps_choices=True)
def _call_unknown_module(call: Call) -> Value:
    """Calling a module zeroes no gradient and changes no mode."""
    event, weight = call.event, module.stand_in(call.owner)
    event.op, event.inputs = module.MODULE_CALL, (*event.inputs[1:], weight)
    mode = call.owner.slots.get(module.TRAINING) or Symbol(Reason.ATTRIBUTE)
    event.args[module.TRAINING] = call.store.view(mode)
    operands = [snapshot(each) for each in call.rest.values()]
    if len(operands) == 1 and operands[0]:  # any further one may be lengths, which stay behind
        check_devices(call, [operands[0], weight])
    named = (each.value for key, each in call.rest.keywords.items() if key in _MODEL_KEYWORDS)
    if tensors := list(filter(None, map(snapshot, named))):
        check_devices(call, [*tensors, weight])
    first = operands[0].device if operands and operands[0] else None
    place = weight.device or (first if first is Place.GPU else None)
    result = Symbol(Reason.CALL, origin=event)
    if any(kind_of(each) == "str" or isinstance(each, Array) for each in call.rest.values()[:1]):
        return result  # what takes text or arrays is a pipeline, which converts its results too
    requires_grad = False if event.grad_enabled is False else None
    result.slots[PRESUMED] = call.tensor(device=place, requires_grad=requires_grad)
    is_as_usual = "forward" not in call.owner.slots and "return_dict" not in call.rest.keywords
    if MAPPING in call.owner.slots and is_as_usual:
        result.slots[MAPPING] = call.owner.slots[MAPPING]
        for name in _OUTPUT_FIELDS:
            part = result.slots[name] = Symbol(Reason.CALL, name=name, origin=event)
            part.slots[PRESUMED] = call.tensor(device=place, requires_grad=requires_grad)
    return result


@LIBRARY.row("?.device", "self", is_property=True)
def _device(call: Call) -> Value:
    """Of a likely tensor, where it is; of anything else, a device that somebody chose."""
    owner = call.owner
    if like := presumed(owner):
        return Device(like.device)
    if module.STAND_IN in owner.slots and module.stand_in(owner).device is Place.CPU:
        return Device(Place.CPU)
    is_option = isinstance(owner, Symbol) and owner.reason in (Reason.OPTION, Reason.PARAMETER)
    reason = owner.reason if is_option and isinstance(owner, Symbol) else Reason.ATTRIBUTE
    return owner.slots.setdefault("device", Symbol(reason, name="device"))


def _sets_weights(node: ir.Node) -> bool:
    """A module is usually given its weights before it is moved."""
    match node:
        case ir.Call(callee=ir.Attribute(name="copy_" | "load_state_dict")):
            return True
        case ir.Call(callee=ir.Attribute(value=ir.Attribute(name="data" | "init"), name=name)):
            return name.endswith("_")
        case ir.Assign(targets=[target]) | ir.AugmentedAssign(target=target):
            parts = (each for each in ir.walk(target) if isinstance(each, ir.Attribute))
            return any(each.name in ("data", "weight", "bias") for each in parts)
    return False


def _exports(node: ir.Node) -> bool:
    """A module is exported where it was loaded, which is mostly the CPU."""
    match node:
        case ir.Attribute(value=ir.Attribute(name="onnx" | "jit"), name="export" | "trace"):
            return True
    return False


def _prepare_entry(host: Host, function: Function, values: list[Value]) -> None:
    """Nobody in the file calls this function, so assume no more than its callers must ensure."""
    definition, receiver = function.node, values[0] if values else None
    is_usual = host.store.trusts(Assumption.INVENTED_CALLER)
    is_forward = definition.name == "forward" and is_usual
    if not is_forward and not (is_usual and definition.mentions & {"backward", "zero_grad"}):
        host.store.write(host.store.ambient, GRAD_MODE, Symbol(Reason.PARAMETER, "bool"))
    if isinstance(receiver, Instance) and is_module(receiver):
        module.set_mode(host, receiver, Symbol(Reason.PARAMETER, "bool", name="training"))
        placed = {each.device for each in module.parameters(receiver)}
        place = Place.GPU if Place.GPU in placed else Place.MODULE
        is_early = not is_usual or (not is_forward and any(map(_sets_weights, ir.walk(definition))))
        is_early |= module.STAYS in receiver.slots
        is_early |= not is_forward and any(map(_exports, ir.walk(definition)))
        module.convert(host, receiver, {"device": None if is_early else place})
        if is_forward and len(values) > 1 and isinstance(first := values[1], Symbol):
            first.slots[PRESUMED] = Tensor(Cell(), device=Place.MODULE)
    elif isinstance(receiver, Instance) and not LIBRARY.knows_all(receiver.lineage):
        for each in module.parameters(receiver):  # its unknown base may move them
            if each.device is Place.CPU:
                host.store.update(each, device=None)
        for child in module.children(receiver):
            host.havoc([child])


def _fragment_module(host: Host, node: ir.Node) -> Value:
    return Symbol(Reason.UNBOUND, "module", name=node.text)


def _fragment_import(name: str) -> Callable[[Host, ir.Node], Value]:
    return lambda host, node: Api(name)


def _annotated_module(host: Host, symbol: Symbol) -> Value:
    return _becomes_module(host, symbol, Arguments([]))


LIBRARY.weak_roles.update(set(_TENSOR_METHODS.split()) - {"backward", "detach"})
for _name in _TENSOR_METHODS.split():
    LIBRARY.roles[_name] = lambda host, symbol, _: (
        symbol if symbol.kind else as_tensor(host, symbol)
    )
for _names, _transfer in (
    (_SHARED_METHODS, _as_tensor_method),
    (_MODULE_METHODS, _as_module_method),
    (_MOVES, _move),
):
    for _name in _names.split():
        LIBRARY.add(f"?.{_name}", "self", _transfer(_name))
for _name in _MODULE_METHODS.split():
    LIBRARY.roles[_name] = _becomes_module
for _name, _meaning in {
    "torch": "torch", "nn": "torch.nn", "F": "torch.nn.functional", "optim": "torch.optim",
    "np": "numpy", "Variable": "torch.autograd.Variable",
}.items():  # fmt: skip
    LIBRARY.fragment_names[_name] = _fragment_import(_meaning)
LIBRARY.fragment_names["model"] = _fragment_module
LIBRARY.fragment_names.setdefault("criterion", _fragment_module)
LIBRARY.annotations["torch.Tensor"] = as_tensor
LIBRARY.annotations[MODULE] = _annotated_module
LIBRARY.on_entry.append(_prepare_entry)
