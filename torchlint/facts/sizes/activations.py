"""The bytes that autograd keeps from one forward pass until the backward pass."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Bound
from torchlint.domain.shapes import dim_value, product
from torchlint.domain.tensors import Traced, data_in, is_integral, presumed
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Api,
    Cell,
    Items,
    Symbol,
    Value,
    as_int,
    as_number,
    items_of,
    kind_of,
)
from torchlint.facts.graph import cells_of, graph_behind, is_opaque, is_parameter
from torchlint.facts.objects import setting_of
from torchlint.facts.order import during, rounds_around
from torchlint.facts.precision import ENTERING, is_on_gpu
from torchlint.facts.provenance import origin
from torchlint.facts.sizes.composites import kept_inside
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch import keeping
from torchlint.libraries.pytorch.autocast import CONTEXTS
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.dtypes import ITEM_BYTES, as_dtype
from torchlint.libraries.pytorch.nn.checks import dtype_of
from torchlint.libraries.pytorch.nn.module import TRAINING, buffers, parameters
from torchlint.libraries.pytorch.results import needs_grad
from torchlint.libraries.pytorch.saved import SAVES_RESULT_IN_PLACE
from torchlint.libraries.pytorch.shaping import shape_of

_CHECKPOINTS = ("torch.utils.checkpoint.checkpoint", "torch.utils.checkpoint.checkpoint_sequential")
_HALF, _FULL, _INDEX = 2, 4, 8
_MOST_UNSURE = 0.02  # of the total, on branches of which it is not known whether they run


class Kept(NamedTuple):
    total: int | None
    batch: int | None = None
    per_sample: int | None = None
    obstacle: str | None = None


class _Unknown(Exception):
    pass


def elements(value: Value) -> int | None:
    like = presumed(value)
    count = product(like.shape.dims) if like and not like.shape.open else None
    return count if isinstance(count, int) else None


def kept_by(trace: Trace, call: Event, model: Cell) -> Kept:
    """From the call of a model to the backward pass of its loop, if there is one."""
    rounds = rounds_around(call)
    later = during(trace.find(BACKWARD), call.stop, rounds[0][0].stop) if rounds else ()
    graph = graph_behind(later[0]).events if later else set()
    loss = (
        [each for each in trace.events[call.stop : later[0].index] if each in graph]
        if later
        else []
    )
    try:
        tally = _Tally(
            trace, call, {each.identity for each in (*parameters(model), *buffers(model))}
        )
        tally.add([*trace.inside(call), *loss])
        if tally.unsure > _MOST_UNSURE * tally.total:
            raise _Unknown("it is not known which branches run")
    except _Unknown as obstacle:
        return Kept(None, obstacle=str(obstacle))
    first = next((each for each in map(presumed, call.inputs) if each and each.shape.rank), None)
    batch = first.shape.dims[0] if first else None
    total = tally.total + tally.largest_segment
    if not isinstance(batch, int) or not batch:
        return Kept(total)
    return Kept(total, batch, (total - tally.fixed) // batch)


class _Tally:
    def __init__(self, trace: Trace, call: Event, state: set[Cell]) -> None:
        self.trace, self.call, self.state = trace, call, state
        self.total = self.fixed = self.unsure = self.largest_segment = 0
        self.storages: set[object] = set()
        self.widths: dict[Cell, int] = {}  # the bytes of an element, where autocast hides the dtype
        self.of_input = cells_of(call.inputs) | {e for e in call.inputs if isinstance(e, Symbol)}
        self.event, self.is_autocast = call, _is_under_autocast(trace, call)

    def add(self, events: Sequence[Event]) -> None:
        resume = 0
        for event in events:
            self.event = event
            if event.index < resume:
                continue
            if event.op in _CHECKPOINTS:
                resume = event.stop
                self._checkpoint(event)
            elif event.op in ENTERING:
                self.is_autocast = _is_on(event)
            elif event.op.removesuffix(".__exit__") in CONTEXTS and event.name == "__exit__":
                self.is_autocast = _is_under_autocast(self.trace, event, past=True)
            else:
                self._follow(event)
                if _is_recorded(event):
                    before = self.total
                    self._keep(event)
                    self.unsure += (self.total - before) * (len(event.guard) > len(self.call.guard))

    def _checkpoint(self, event: Event) -> None:
        """It keeps its inputs. The backward pass makes the inside of one at a time again."""
        for each in event.inputs:
            self.tensor(each)
        inner = copy.copy(self)
        inner.total, inner.storages = 0, set(self.storages)
        inner.add(self.trace.inside(event))
        self.largest_segment = max(self.largest_segment, inner.total)

    def _follow(self, event: Event) -> None:
        made = [each for each in data_in([event.result]) if presumed(each)]
        if any(identity(each) in self.of_input for each in event.inputs):
            self.of_input.update(each for each in map(identity, made) if isinstance(each, Cell))
        for each in made if self.is_autocast else ():
            cell = identity(each)
            if origin(each) is event and isinstance(cell, Cell):
                self.widths.setdefault(cell, self._working_width(event))

    def _working_width(self, event: Event) -> int:
        if (
            event.name in keeping.AFFINE | keeping.PRODUCTS
            or "attention" in event.name
            or event.name == "forward"
        ):
            return _HALF
        floats = [e for e in event.inputs if presumed(e) and not is_integral(dtype_of(e))]
        wide = [
            each for each in floats if not is_parameter(each) or event.name not in keeping.NORMS
        ]
        return (
            _FULL
            if event.name in keeping.IN_FULL_PRECISION
            else max(map(self.width, wide), default=_FULL)
        )

    def width(self, value: Value) -> int:
        cell = identity(value)
        known = ITEM_BYTES.get(dtype_of(value) or "") or (
            self.widths.get(cell) if isinstance(cell, Cell) else None
        )
        ways = [each for each in members(value) if each is not value]
        if not known and ways:
            return max(map(self.width, ways))
        if not known:
            raise _Unknown(f"a dtype is not known at {_place(self.event)}")
        return known

    def count(self, value: Value) -> int:
        found = elements(value)
        if found is None:
            raise _Unknown(f"a shape is not known at {_place(self.event)}")
        return found

    def raw(self, size: int, like: Value | None = None) -> None:
        """Memory that no tensor of the program names."""
        cell = identity(self.event.result if like is None else like)
        self.total += size
        self.fixed += 0 if cell in self.of_input or isinstance(cell, Items) else size

    def tensor(self, value: Value) -> None:
        like = presumed(value)
        if like is None and not kind_of(value):
            raise _Unknown(f"an operand is not known at {_place(self.event)}")
        whole = (like.base or like) if like else None
        if like and whole and whole.identity not in self.state | self.storages:
            self.storages.add(whole.identity)
            sized = whole if elements(whole) is not None else like
            self.raw(self.count(sized) * self.width(like if like.dtype else value), value)

    def operand(self, value: Value, *, is_copied: bool = False) -> None:
        """One that is cast, or laid out anew, before it is kept."""
        is_cast = (
            self.is_autocast
            and presumed(value)
            and self.width(value) != self._working_width(self.event)
        )
        if is_cast and not is_integral(dtype_of(value)):
            self.raw(self.count(value) * self._working_width(self.event), value)
        elif is_copied and identity(value) not in self.state:
            self.raw(self.count(value) * self.width(value), value)
        else:
            self.tensor(value)

    def _keep(self, event: Event) -> None:
        name, first = event.name.rstrip("_") if event.name[0] != "_" else event.name, event.receiver
        data = [each for each in event.inputs if presumed(each)]
        if event.mutates and name in keeping.INPUT:  # in place, it needs a copy of what was there
            is_from_result = name in SAVES_RESULT_IN_PLACE
            self.tensor(first) if is_from_result else self.raw(
                self.count(first) * self.width(first)
            )
        elif name in keeping.RESULT | keeping.BOTH:
            self.tensor(event.result)
            self.operand(first) if name in keeping.BOTH else None
        elif name in keeping.INPUT:
            self.operand(first)
        elif name in keeping.AFFINE:
            if needs_grad(event["weight"]) is not False or name != "linear":
                self.operand(first, is_copied=name == "linear" and _is_permuted(first))
            self.operand(event["weight"])
        elif name in keeping.ELEMENTWISE_PRODUCTS | keeping.PRODUCTS:
            self._product(name, data)
        elif name in ("div", "truediv"):
            for each in (
                data[1:]
                if len(data) == 2 and needs_grad(data[1]) is False
                else data[: 2 * (len(data) > 1)]
            ):
                self.tensor(each)
        elif name in keeping.NORMS:
            self.operand(first, is_copied=name == "instance_norm" and _is_permuted(first))
            rows = (
                self.count(first) // max(_width_normalised(event), 1)
                if name in ("layer_norm", "rms_norm")
                else 0
            )
            self.raw(2 * rows * _FULL + (name == "rms_norm") * self.count(first) * _FULL)
        elif name in keeping.MAX_POOLS | keeping.PICKS:
            self.tensor(first) if name in keeping.MAX_POOLS else None
            self.raw(self.count(data_in([event.result])[0]) * _INDEX)
        elif name in keeping.SELECTIONS or name == "__getitem__":
            for each in (each for each in data if is_integral(dtype_of(each))):
                self.tensor(each)
            self.tensor(first) if name == "gather" else None
        elif name in keeping.PAIRED_LOSSES:
            for each in data[:2]:
                self.operand(each)
        elif name in _SPECIAL:
            _SPECIAL[name](self, event)
        elif name.startswith("adaptive_avg_pool"):
            is_mean = self.count(event.result) == product(shape_of(first).dims[:2])
            None if is_mean else self.tensor(first)
        elif "dropout" in name:
            self._dropout(event, as_number(event["p"]), self.count(first))
        elif name not in keeping.NOTHING:
            raise _Unknown(f"what `{event.name}` keeps is not known ({_place(event)})")

    def _product(self, name: str, data: list[Traced]) -> None:
        for own in data if len(data) > 1 else ():
            if (
                any(needs_grad(each) is not False for each in data if each is not own)
                or len(set(map(id, data))) == 1
            ):
                is_copied = name in ("matmul", "einsum") and _needs_copy(own, name)
                self.tensor(own) if name == "mul" else self.operand(own, is_copied=is_copied)

    def _dropout(self, event: Event, rate: float | None, count: int) -> None:
        if rate is None:
            raise _Unknown(f"a rate of dropout is not known at {_place(event)}")
        if rate and event.args.get(TRAINING) != FALSE:
            is_whole = event.name in ("dropout1d", "dropout2d", "dropout3d")
            masked = (
                as_int(dim_value(product(shape_of(event.receiver).dims[:2]))) if is_whole else count
            )
            self.raw((masked or 0) * (1 if is_on_gpu(event) else self.width(event.receiver)))

    def attention(self, event: Event) -> None:
        """A fused kernel keeps no scores. The CPU has none for dropout, or for a trained mask."""
        query, key, mask = event["query"], event["key"], event["attn_mask"]
        rows = self.count(query) // _size(query, -1)
        is_plain = bool(as_number(event["dropout_p"])) or (
            mask != NONE and needs_grad(mask) is not False
        )
        if is_plain and not is_on_gpu(event):
            for each in (query, key, event["value"]):
                self.operand(each, is_copied=True)
            self.raw(rows * _size(key, -2) * _FULL * (3 if as_number(event["dropout_p"]) else 1))
            return
        for each in (query, key, event["value"], *[mask] * (mask != NONE)):
            self.operand(each)
        self.tensor(event.result)
        self.raw(rows * _FULL)

    def cross_entropy(self, event: Event) -> None:
        width = _FULL if self.is_autocast else self.width(event.receiver)
        self.raw(self.count(event.receiver) * width, event.receiver)
        self.tensor(event["target"])

    def normalize(self, event: Event) -> None:
        self.operand(event.receiver)

    def composite(self, event: Event) -> None:
        layer = event.layer
        sequences = [each for each in event.inputs if presumed(each) and not is_parameter(each)][:2]
        shapes = [[_size(each, n) for n in range(len(shape_of(each).dims))] for each in sequences]
        count = kept_inside(layer, event, shapes) if layer and shapes else 0
        if count is None:
            raise _Unknown(f"what a `{layer and layer.class_name}` keeps is not known")
        self.tensor(sequences[0]) if count else None
        self.raw(
            count * (self.width(sequences[0]) if count and not self.is_autocast else _HALF),
            sequences[0] if count else None,
        )


_SPECIAL: dict[str, Callable[[_Tally, Event], None]] = {
    "scaled_dot_product_attention": _Tally.attention,
    "cross_entropy": _Tally.cross_entropy,
    "normalize": _Tally.normalize,
    "forward": _Tally.composite,
}


def _place(event: Event) -> str:
    return f"{event.node.source.path.name}:{event.node.line}"


def _size(value: Value, axis: int) -> int:
    size = shape_of(value).size(axis)
    if not isinstance(size, int):
        raise _Unknown("a shape is not known")
    return size


def _width_normalised(event: Event) -> int:
    sizes = event.args.get("normalized_shape", NONE)
    count = len(listed.values) if (listed := items_of(sizes)) else 1
    return math.prod(_size(event.receiver, -n - 1) for n in range(count))


def _is_recorded(event: Event) -> bool:
    """Whether it is an operation of its own that autograd records."""
    if event.fault and not event.speculative:
        raise _Unknown(f"the model fails at {_place(event)}")
    has_graph = any(needs_grad(each) for each in event.inputs if presumed(each))
    is_unseen = (
        is_opaque(event)
        and event.stop <= event.index + 1
        and event.op != "torch.nn.Identity.forward"
    )
    if (
        is_unseen
        and has_graph
        and event.grad_enabled
        and not event.dropped
        and origin(event.result) is event
    ):
        is_inert = event.op == UNKNOWN_CALL and not _may_compute(event["callee"])
        if not is_inert:
            raise _Unknown(f"the code that {_place(event)} calls is not known")
    made = [each for each in data_in([event.result]) if origin(each) is event and presumed(each)]
    is_own = (
        event.layer is not None or event.name not in ("__call__", "forward")
    ) and event.op.startswith(("torch.", "einops."))
    return bool(
        is_own and event.grad_enabled and any(needs_grad(each) is not False for each in made)
    )


def _may_compute(callee: Value) -> bool:
    inner = callee.callee if isinstance(callee, Bound) else callee
    is_torch = isinstance(inner, Api) and inner.name.startswith(("torch.", "?."))
    return is_torch or not LIBRARY.only_reads(callee)


def _is_permuted(value: Value) -> bool:
    return bool(getattr(presumed(value), "order", None))


def _needs_copy(value: Value, name: str) -> bool:
    """A batched product folds all the leading dimensions into one."""
    like = presumed(value)
    if like is None or like.base is None or len(like.shape.dims) < 4:
        return False
    leading = list(range(len(like.shape.dims) - 2))
    is_whole = elements(like.base) == elements(like)
    return not (
        is_whole
        and like.order is not None
        and list(like.order or leading)[: len(leading)] == leading
    )


def _is_on(entering: Event) -> bool:
    enabled = setting_of(entering.receiver, "enabled")
    if enabled not in (TRUE, FALSE):
        raise _Unknown(f"it is not known whether autocast is on at {_place(entering)}")
    return enabled == TRUE and as_dtype(setting_of(entering.receiver, "dtype")) != "float32"


def _is_under_autocast(trace: Trace, event: Event, past: bool = False) -> bool:
    entered: list[Event] = []
    ops = (*ENTERING, *(f"{each}.__exit__" for each in CONTEXTS))
    for each in during(trace.find(*ops), event.region.entry.start, event.index + past):
        entered = [*entered, each] if each.op in ENTERING else entered[:-1]
    return bool(entered) and _is_on(entered[-1])
