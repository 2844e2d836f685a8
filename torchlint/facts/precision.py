"""Half-precision dtypes, autocast, and masks that are numbers."""

import math
from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Function, Instance, Wrapped
from torchlint.domain.slots import PREFIX
from torchlint.domain.tensors import Place, Tensor, presumed
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Api,
    Symbol,
    Value,
    as_number,
    as_text,
    kind_of,
)
from torchlint.facts.absence import unseen_calls
from torchlint.facts.objects import setting_of
from torchlint.facts.order import during, held_by, round_with, rounds_around
from torchlint.facts.provenance import KEEPS_VALUES, operands_of, origin, roots
from torchlint.facts.trace import Trace
from torchlint.facts.training.gradients import may_be_enabled
from torchlint.facts.training.updates import listed_parameters
from torchlint.facts.uses import consumers
from torchlint.libraries.frameworks.engines import ACCELERATOR
from torchlint.libraries.pytorch.autocast import CONTEXTS
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.distributed.sharding import FSDP, FULLY_SHARD
from torchlint.libraries.pytorch.dtypes import LARGEST
from torchlint.libraries.pytorch.gradients import SCALE, UNSCALE
from torchlint.libraries.pytorch.nn.module import MODULE_CALL, is_module
from torchlint.libraries.pytorch.optim import STEP, held_parameters

# The operations that refuse a number which their dtype cannot hold, with its parameter.
FILLING = {
    "torch.masked_fill": "value", "torch.index_fill": "value", "torch.Tensor.fill_": "value",
    "torch.full": "fill_value", "torch.full_like": "fill_value",
    "torch.Tensor.new_full": "fill_value", "torch.clamp": "min max",
}  # fmt: skip
ENTERING = tuple(f"{each}.__enter__" for each in CONTEXTS)
_LEAVING = tuple(f"{each}.__exit__" for each in CONTEXTS)
_KEEPS_MASK = KEEPS_VALUES | {"repeat", "detach", "bfloat16", "repeat_interleave"}
_CLEANS_UP = (
    "nan_to_num",
    "nan_to_num_",
    "where",
    "masked_fill",
    "masked_fill_",
    "triu",
    "tril",
    "isnan",
)


def fillings(trace: Trace) -> Iterator[tuple[Event, str]]:
    names = {op.rpartition(".")[2].rstrip("_"): words.split() for op, words in FILLING.items()}
    for event in trace.below("torch."):
        for parameter in names.get(event.name.rstrip("_"), ()):
            if parameter in event.args and not event.speculative and not event.fault:
                yield event, parameter


def overflowed_dtype(event: Event, parameter: str) -> str | None:
    number, like = as_number(event[parameter]), presumed(event.result)
    dtype = like.dtype if like else None
    is_too_large = (
        number is not None
        and math.isfinite(number)
        and abs(number) > LARGEST.get(dtype or "", math.inf)
    )
    return dtype if is_too_large else None


def is_on_gpu(event: Event) -> bool:
    return getattr(presumed(event.receiver), "device", None) is Place.GPU


def half_parameter(use: Event) -> Tensor | None:
    """A parameter in float16 that a scaler has to unscale."""
    held = (
        held_parameters(use["optimizer"]).values
        if "parameters" not in use.args
        else listed_parameters(use)
    )
    found = (e for e in held if isinstance(e, Tensor) and e.dtype == "float16" and e.requires_grad)
    return next(found, None) if may_be_enabled(use, use) else None


def scaled_without_autocast(trace: Trace) -> Iterator[Event]:
    """Each scaling of a loss whose forward pass cannot have run in half precision."""
    casts = any("autocast" in name for each in trace.files.values() for name in each.mentions)
    if casts or trace.find(*CONTEXTS, FSDP, FULLY_SHARD, ACCELERATOR):
        return
    for scale in trace.find(SCALE):
        scaler, scope = scale.receiver, round_with(scale, trace.find(BACKWARD))
        if not isinstance(scaler, Instance) or "Sharded" in scaler.node.text:
            continue
        before = trace.events[scope.start : scale.index]
        is_half = any(
            getattr(each.result, "dtype", None) in ("float16", "bfloat16") for each in before
        )
        is_hidden = any(
            isinstance(e["callee"], (Api, Function, Wrapped)) and any(map(is_module, e.reached))
            for e in unseen_calls(trace, scope.start, scale.index)
        )
        runs_model = during(trace.find(MODULE_CALL), scope.start, scale.index)
        is_hidden |= not all(_is_built_in_sight(each.receiver) for each in runs_model)
        is_on = may_be_enabled(scale, scale) and not trace.store.assumed_of(scale.guard)
        if runs_model and is_on and not is_half and not is_hidden:
            yield scale


def _is_built_in_sight(module: Value) -> bool:
    """A factory that is not followed may build it in half precision."""
    makers = filter(None, (origin(each) for each in roots(module) if isinstance(each, Symbol)))
    return not any(isinstance(each.args.get("callee"), (Symbol, Function)) for each in makers)


def step_under(trace: Trace, entering: Event) -> Event | None:
    """A step in a loop that lies wholly inside one autocast, and runs the model again."""
    context, entry = entering.receiver, entering.region.entry
    if (
        setting_of(context, "cache_enabled") not in (NONE, TRUE)
        or setting_of(context, "enabled") == FALSE
    ):
        return None
    exits = (
        e
        for e in during(trace.find(*_LEAVING), entering.index, entry.stop)
        if e.receiver is context
    )
    stop = next((each.index for each in exits), entry.stop)
    if "clear_autocast_cache" in trace.module.mentions or during(
        trace.find(*CONTEXTS), entering.index, stop
    ):
        return None
    for step in during(trace.find(STEP), entering.index, stop):
        inner = [each for each, _ in rounds_around(step) if each.start > entering.index]
        if inner and held_by(trace.find(MODULE_CALL), inner[0]) and not step.speculative:
            return step
    return None


def zeros_and_ones(value: Value, depth: int = 3) -> Event | None:
    """The event from which a tensor holds both zeros and ones, and nothing else."""
    found = [_mask_made_by(each, depth) for each in roots(value, _KEEPS_MASK)]
    return found[0] if found and all(found) else None


def _mask_made_by(value: Value, depth: int) -> Event | None:
    made = origin(value)
    if made is None or made.fault or not depth:
        return None
    if getattr(presumed(value), "dtype", None) == "bool":
        return made
    if made.name in ("tril", "triu", "tril_", "triu_"):
        inner = [origin(each) for each in roots(made.receiver, _KEEPS_MASK)]
        return (
            made if all(e and e.name in ("ones", "ones_like", "new_ones") for e in inner) else None
        )
    return (
        zeros_and_ones(other, depth - 1) and made if (other := _subtracted_from_one(made)) else None
    )


def _subtracted_from_one(event: Event) -> Value | None:
    operands = operands_of(event)
    if len(operands) != 2 or event.name not in ("sub", "rsub"):
        return None
    first, second = operands if event.name == "sub" else reversed(operands)
    return second if as_number(first) == 1 else None


def infinite_mask(trace: Trace, product: Event) -> Event | None:
    """One minus anything is meant to be zero somewhere, if it is then made infinite."""
    operands = operands_of(product)
    masks = [each for each in operands if not math.isinf(as_number(each) or 0)]
    if len(operands) != 2 or len(masks) != 1:
        return None
    makers = [origin(each) for each in roots(masks[0], _KEEPS_MASK)]
    is_complement = (
        all(each and _subtracted_from_one(each) for each in makers) and kind_of(masks[0]) is None
    )
    made = makers[0] if is_complement else zeros_and_ones(masks[0])
    is_cleaned = made and any(
        each.name in _CLEANS_UP for each in consumers(trace, product, KEEPS_VALUES)
    )
    return None if is_cleaned else made


def is_unscaled_before(trace: Trace, use: Event) -> bool:
    earlier = during(trace.find(UNSCALE), round_with(use, trace.find(BACKWARD)).start, use.index)
    return use.op != UNSCALE and any(each["optimizer"] is use["optimizer"] for each in earlier)


def start_of_text(value: Value) -> str:
    return as_text(value) or as_text(setting_of(value, PREFIX)) or ""
