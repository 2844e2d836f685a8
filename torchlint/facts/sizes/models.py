"""The models that a program builds: their layers, their parameters and their memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torchlint.domain.events import ASSIGN, UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Instance
from torchlint.domain.slots import CONTENT
from torchlint.domain.tensors import Tensor, data_in, presumed
from torchlint.domain.values import Cell, Choice, Symbol, Value, as_number, content, is_unknown
from torchlint.facts.control import calls_around
from torchlint.facts.graph import cells_of, is_parameter
from torchlint.facts.order import held_by, held_within, rounds_around
from torchlint.facts.provenance import origin
from torchlint.facts.sizes.activations import elements, kept_by
from torchlint.facts.sizes.values import Size, sizes_of
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import identities
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.dtypes import ITEM_BYTES
from torchlint.libraries.pytorch.nn.module import (
    MODULE_CALL,
    SKETCHED,
    buffers,
    children,
    is_module,
    modules,
    named_modules,
    parameters,
)
from torchlint.libraries.pytorch.wrappers import is_parallel
from torchlint.syntax import ir

# How many tensors of a parameter's size an optimizer keeps for it, without any option.
_STATES = {
    "SGD": 0, "Adam": 2, "AdamW": 2, "Adamax": 2, "NAdam": 2, "RAdam": 2, "Adadelta": 2,
    "RMSprop": 1, "Adagrad": 1,
}  # fmt: skip
_MORE_STATE = ("momentum", "amsgrad", "centered")


class Layer(NamedTuple):
    name: str  # as `named_modules` has it
    type: str
    output: tuple[Size, ...] | None
    parameters: int | None


@dataclass
class Model:
    """Memory is in bytes. None is unknown, and `unknown` then says why."""

    name: str
    node: ir.Node
    instance: Instance
    type: str
    parameters: int | None
    trainable: int | None
    layers: list[Layer]
    memory: dict[str, int | None]
    batch: int | None = None
    per_sample: int | None = None  # of the activations
    unknown: list[str] = field(default_factory=list)


def built_in(events: Sequence[Event]) -> dict[Instance, Event]:
    """The modules that have a variable and are no part of another, each with its naming."""
    named: dict[Instance, Event] = {}
    for event in events:
        value = event.args["value"] if event.op == ASSIGN else None
        if isinstance(value, Instance) and is_module(value) and not _is_inside_module(event):
            depth = len(calls_around(event))
            if value not in named or depth < len(calls_around(named[value])):
                named[value] = event
    parts = {part for each in named if not is_parallel(each) for part in modules(each)[1:]}
    wrapped = {part for each in named if is_parallel(each) for part in children(each)}
    return {
        model: event
        for model, event in named.items()
        if model not in parts and not (is_parallel(model) and wrapped & named.keys())
        if any(each.origin or len(modules(model)) > 1 for each in parameters(model))
    }


def _is_inside_module(event: Event) -> bool:
    return any(each.receiver and is_module(each.receiver) for each in calls_around(event))


def models_in(trace: Trace) -> Iterator[Model]:
    script = [each for each in trace.events if each.region.entry.node is trace.module]
    for model, naming in built_in(script).items():
        if naming.node.source in trace.files:
            yield _sized(trace, model, naming)


def _sized(trace: Trace, model: Instance, naming: Event) -> Model:
    doubt = _doubt_about(model)
    held = [] if doubt else _real_parameters(model)
    trained = [each for each in held if each.requires_grad]
    is_settled = not doubt and all(each.requires_grad is not None for each in held)
    call = _fullest_call(trace, model)
    kept = kept_by(trace, call, model) if call else None
    memory = {
        "parameters": None if doubt else _bytes([*held, *buffers(model)]),
        "gradients": _bytes(trained) if is_settled else None,
        "optimizer": _optimizer_state(trace, trained) if is_settled else None,
        "activations": kept.total if kept else None,
    }
    counts = None if doubt else _count(held), _count(trained) if is_settled else None
    made = Model(
        naming.node.text,
        naming.node,
        model,
        model.class_name,
        *counts,
        _layers(trace, model, call),
        memory,
    )
    made.unknown += [f"the parameters: {doubt}"] if doubt else []
    if not doubt and not is_settled:
        made.unknown.append("the gradients: it is not known which parameters are frozen")
    elif is_settled and memory["optimizer"] is None:
        made.unknown.append("the optimizer: none of a known kind gets the parameters")
    if kept is None:
        made.unknown.append(
            "the activations: nothing calls the model with autograd on; give --input"
        )
    elif kept.obstacle:
        made.unknown.append(f"the activations: {kept.obstacle}")
    else:
        made.batch, made.per_sample = kept.batch, kept.per_sample
    return made


def _real_parameters(root: Cell) -> list[Tensor]:
    return [each for each in parameters(root) if each.origin or each.merged]


def _doubt_about(root: Cell) -> str | None:
    """Why the parameters that are seen may not be all."""
    for module in modules(root):
        if not isinstance(module, Instance) or not LIBRARY.knows_all(module.lineage):
            return "it holds a module whose source is not at hand"
        if SKETCHED in module.slots:
            return f"the source of `{module.class_name}` is not at hand"
        listed = content(module).values if CONTENT in module.slots else ()
        if CONTENT in module.slots and not content(module).exact and any(map(_may_weigh, listed)):
            return f"it is not known how many members a `{module.class_name}` has"
        for name, value in (*module.slots.items(), *(("a member", each) for each in listed)):
            is_open = isinstance(value, Choice) or is_unknown(value)
            if is_open and name[:1] != "<" and _may_weigh(value):
                return f"`{name}` of `{module.class_name}` is not known"
    is_sized = all(elements(each) is not None for each in _real_parameters(root))
    return None if is_sized else "the size of a layer is not known"


def _may_weigh(value: Value) -> bool:
    """Whether it may be a parameter, or hold one."""
    for each in members(value):
        made = origin(each) if isinstance(each, Symbol) and not presumed(each) else None
        is_unseen = made and made.op == UNKNOWN_CALL and not LIBRARY.only_reads(made["callee"])
        is_unseen = is_unseen or (isinstance(each, Symbol) and is_module(each))
        if (
            is_unseen
            or is_parameter(each)
            or (isinstance(each, Instance) and is_module(each) and _real_parameters(each))
        ):
            return True
    return False


def _count(tensors: list[Tensor]) -> int:
    return sum(elements(each) or 0 for each in tensors)


def _bytes(tensors: list[Tensor]) -> int | None:
    sizes = [(elements(each), ITEM_BYTES.get(each.dtype or "")) for each in tensors]
    known = [count * size for count, size in sizes if count is not None and size]
    return sum(known) if len(known) == len(sizes) else None


def _optimizer_state(trace: Trace, trained: list[Tensor]) -> int | None:
    """Which parameters each of several optimizers holds may not be known, so they must agree."""
    cells, copies = cells_of(trained), set[int | None]()
    for made in trace.find(*optim.CONSTRUCTORS):
        if made.region.entry.node is trace.module and cells & identities(made):
            options = [made.args[each] for each in _MORE_STATE if each in made.args]
            is_known = made.name in _STATES and all(as_number(each) is not None for each in options)
            copies.add(
                _STATES[made.name] + sum(bool(as_number(each)) for each in options)
                if is_known
                else None
            )
    count, size = copies.pop() if len(copies) == 1 else None, _bytes(trained)
    return 0 if not trained else None if count is None or size is None else count * size


def _fullest_call(trace: Trace, model: Instance) -> Event | None:
    """That with the user's input, else the first that a backward pass follows, else the first."""
    calls = [e for e in trace.find(MODULE_CALL) if e.receiver is model and e.grad_enabled]
    calls = [each for each in calls if each.region.entry.node is trace.module]
    if calls and not isinstance(calls[-1].node, ir.Call) and calls[-1].region.parent is None:
        return calls[-1]
    trained = (
        e
        for e in calls
        if rounds_around(e) and held_by(trace.find(BACKWARD), rounds_around(e)[0][0])
    )
    return next(trained, calls[0] if calls else None)


def _layers(trace: Trace, model: Instance, call: Event | None) -> list[Layer]:
    outputs: dict[Value, Value] = {}
    for each in held_within(trace.find(MODULE_CALL), call) if call else ():
        outputs.setdefault(each.receiver, each.result)
    found = []
    for name, module in named_modules(model)[1:]:
        made = data_in([outputs[module]])[:1] if module in outputs else ()
        like = presumed(made[0]) if made else None
        count = None if _doubt_about(module) else _count(_real_parameters(module))
        kind = module.class_name if isinstance(module, Instance) else "?"
        found.append(Layer(name, kind, sizes_of(trace, like.shape) if like else None, count))
    return found
