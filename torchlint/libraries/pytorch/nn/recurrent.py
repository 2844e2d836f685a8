"""Recurrent layers, their cells, and packed sequences."""

from functools import partial

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape, exceeds_one, same, unknown_dim
from torchlint.domain.slots import PRESUMED
from torchlint.domain.tensors import Array, Place, Tensor, data_in, presumed
from torchlint.domain.values import NONE, Const, Items, Symbol, Value, as_int, items_of
from torchlint.libraries.pytorch.nn.checks import (
    dtype_of,
    expect_batch,
    expect_dtype,
    expect_size,
)
from torchlint.libraries.pytorch.nn.layer import (
    FACTORY,
    State,
    abstract,
    composite,
    layer,
    parameter,
    weights_of,
)
from torchlint.libraries.pytorch.nn.module import SKETCHED
from torchlint.libraries.pytorch.nn.sizes import apart, as_size, scaled, size, with_tail
from torchlint.libraries.pytorch.operands import NOT_A_TENSOR, as_tensor, tensor, tensors
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.placement import check_devices
from torchlint.libraries.pytorch.results import derive
from torchlint.libraries.pytorch.shaping import shape_of

STATE_SHAPE = "state shape"  # facts: the `state`, a tensor, and its `expected` shape
STATE_FORM = "state form"  # an LSTM is given one tensor, or another layer a pair
LENGTHS_ON_GPU = "lengths on the GPU"
RECURRENT = tuple(f"torch.nn.{each}.forward" for each in ("RNN", "GRU", "LSTM"))

_RNN = "torch.nn.utils.rnn"
_PACKED = ("data", "batch_sizes", "sorted_indices", "unsorted_indices")
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_MOST_LAYERS = 64
_SIZES = "input_size, hidden_size"
_STACK = "bias=True, batch_first=False, dropout=0.0, bidirectional=False"
_SETTINGS = f"*, {_SIZES}, num_layers, batch_first, dropout, bidirectional, proj_size=0, training"


def _packed_data(value: Value) -> Value | None:
    return value.values[0] if isinstance(value, Items) and value.fields == _PACKED else None


def _counts(call: Call) -> Tensor:
    """Lengths and batch sizes stay on the CPU."""
    shape = Shape((unknown_dim(),))
    return call.tensor(shape=shape, dtype="int64", device=Place.CPU, requires_grad=False)


def _pack(call: Call, data: Tensor) -> Items:
    parts = (data, _counts(call), call.unknown(), call.unknown())
    return Items(parts, fields=_PACKED, node=call.node)


def _is_batch_first(state: Shape, expected: Shape) -> bool:
    """Whether layers and batch are swapped. That passes only if the two happen to be equal."""
    if state.rank != 3 or expected.rank != 3:
        return False
    layers, batch = expected.dims[:2]
    is_swapped = same(state.dims[0], batch) and same(state.dims[1], layers)
    return is_swapped and not same(layers, batch) and (layers != 1 or exceeds_one(batch))


def _check_state(call: Call, expected: list[Shape]) -> None:
    """`expected` holds the shape of each tensor in the state: an LSTM has two."""
    given, items = call["hx"], items_of(call["hx"])
    is_tensor = isinstance(given, Tensor) and not given.is_inferred
    if is_tensor if len(expected) == 2 else items is not None:
        call.fail(STATE_FORM, "hx")
    if len(expected) == 2 and (items is None or items.count != 2):
        return
    parts = items.values if items else (given,)
    for each, shape in zip(parts, expected, strict=True):
        state = presumed(call.store.view(each))
        if state is None:
            continue
        has_other_rank = not shape.open and state.shape.rank not in (None, shape.rank)
        has_other_size = any(map(apart, reversed(state.shape.dims), reversed(shape.dims)))
        if has_other_rank or has_other_size or _is_batch_first(state.shape, shape):
            call.fail_on_sizes(STATE_SHAPE, "hx", state=state, expected=shape)
        check_devices(call, [state, *filter(None, [weights_of(call)])])
    expect_dtype(call, weights_of(call), "hx", part=call.store.view(parts[0]))


def _directions(call: Call) -> int | None:
    both = call.flag("bidirectional")
    return None if both is None else 1 + both


def _batch_size(call: Call, shape: Shape) -> Dim:
    batch_first = call.flag("batch_first")
    if shape.rank != 3 or batch_first is None:
        return unknown_dim()
    return shape.dims[0 if batch_first else 1]


def _sequence(call: Call) -> tuple[Shape, bool | None]:
    """The shape of the input, and whether that is packed."""
    given = call["input"]
    if data := _packed_data(given):
        call.event.args["input"] = data
        return shape_of(data), True
    if isinstance(given, Symbol) and not presumed(given):
        return UNKNOWN_SHAPE, None
    if items_of(given) or isinstance(given, (Const, Array)):
        call.fail(NOT_A_TENSOR, "input")
    return expect_batch(call, 3), False


def _run(call: Call, states: int) -> Value:
    shape, is_packed = _sequence(call)
    weight = weights_of(call)
    check_devices(call, [each for each in (presumed(call["input"]), weight) if each])
    expect_size(call, shape, -1, as_size(call["input_size"]), "input_size")
    dtype, directions = expect_dtype(call, weight), _directions(call)
    cell = as_size(call["hidden_size"])
    hidden = cell if call.integer("proj_size") == 0 else as_size(call["proj_size"])
    layers = scaled(as_size(call["num_layers"]), directions)
    is_single = shape.rank == 2 and not is_packed
    leading = (layers,) if is_single else (layers, _batch_size(call, shape))
    shapes = [Shape((*leading, width)) for width in (hidden, cell)[:states]]
    if shape.open and is_packed is False:  # it may be one sample
        shapes = [Shape(each.dims[-1:], open=True) for each in shapes]
    if is_packed is None:
        _check_state(call, [Shape(each.dims[-1:], open=True) for each in shapes])
    else:
        _check_state(call, shapes)
    width = scaled(hidden, directions)
    if is_packed is None:  # what comes out is used as a tensor only if a tensor went in
        shape = Shape((unknown_dim(), unknown_dim(), width))
    order = (1, 0, 2) if shape.rank == 3 and call.flag("batch_first") else None
    made = getattr(call["input"], "origin", None)
    if made and made.name == "unsqueeze":  # a single step or sample, for which no order matters
        order = None
    output: Value = derive(call, with_tail(shape, width), dtype, order=order)
    if isinstance(output, Tensor) and is_packed is not False:
        output = _pack(call, output) if is_packed else _presumably(call, output)
    final = [derive(call, each, dtype) for each in shapes]
    state = Items(tuple(final), node=call.node) if states == 2 else final[0]
    return Items((output, state), node=call.node)


def _presumably(call: Call, like: Tensor) -> Symbol:
    unknown = call.unknown()
    unknown.slots[PRESUMED] = like
    return unknown


def _step(call: Call, states: int) -> Value:
    shape = expect_batch(call, 2)
    expect_size(call, shape, -1, as_size(call["input_size"]), "input_size")
    dtype, shape = (
        expect_dtype(call, weights_of(call)),
        with_tail(shape, as_size(call["hidden_size"])),
    )
    _check_state(
        call, [shape if tensor(call).shape.rank else Shape(shape.dims[-1:], True)] * states
    )
    made = tuple(derive(call, shape, dtype) for _ in range(states))
    return Items(made, node=call.node) if states == 2 else made[0]


def _weights(call: Call, gates: int) -> State:
    hidden, taken, args = size(call, "hidden_size"), size(call, "input_size"), call.event.args
    layers, directions = (
        (call.integer("num_layers"), _directions(call)) if "num_layers" in args else (1, 1)
    )
    projected = as_int(args.get("proj_size", Const(0)))
    has_bias, rows = call.flag("bias"), scaled(hidden, gates)
    state: dict[str, Value] = {}
    if None in (layers, directions, projected, has_bias) or (layers or 0) > _MOST_LAYERS:
        state[SKETCHED], layers = NONE, 1
    for number in range(layers or 1):
        out = projected or hidden
        for way in ("", "_reverse")[: directions or 1]:
            end = f"_l{number}{way}" if "num_layers" in args else ""
            state[f"weight_ih{end}"] = parameter(
                call, rows, scaled(out, directions) if number else taken
            )
            state[f"weight_hh{end}"] = parameter(call, rows, out)
            state |= {
                f"bias_{each}{end}": parameter(call, rows)
                for each in ("ih", "hh")
                if has_bias is not False
            }
            state |= {f"weight_hr{end}": parameter(call, out, hidden)} if projected else {}
    return state


@tensor_row(
    f"{_RNN}.pack_padded_sequence",
    "input:tensor, lengths, batch_first=False, enforce_sorted=True",
)
def _pack_padded(call: Call) -> Value:
    source, lengths = tensor(call), presumed(call["lengths"])
    if lengths and lengths.device is Place.GPU:
        call.fail_on_gpu(LENGTHS_ON_GPU, "lengths")
    call.event.inputs = (source,)
    shape = source.shape
    if shape.rank and shape.rank > 1:
        shape = Shape((unknown_dim(), *shape.dims[2:]))
    else:
        shape = Shape(shape.dims[-1:], open=True)
    return _pack(call, derive(call, shape, source.dtype))


@LIBRARY.row(
    f"{_RNN}.pad_packed_sequence",
    "sequence, batch_first=False, padding_value=0.0, total_length=None",
)
def _pad_packed(call: Call) -> Value:
    packed = _packed_data(call["sequence"])
    data = packed or call["sequence"]
    call.event.inputs, shape = data_in([data]), shape_of(data)
    if packed and shape.rank:
        shape = Shape((unknown_dim(), unknown_dim(), *shape.dims[1:]))
    else:
        shape = Shape(shape.dims[-1:], open=True)
    return Items((derive(call, shape, dtype_of(data)), _counts(call)), node=call.node)


@tensor_row(
    f"{_RNN}.pad_sequence",
    "sequences:tensors, batch_first=False, padding_value=0.0, padding_side='right'",
)
def _pad_sequence(call: Call) -> Value:
    parts = tensors(call, "sequences")
    first = parts[0] if parts else as_tensor(call.host, call.unknown())
    dims = (unknown_dim(), unknown_dim(), *first.shape.dims[1:])
    padded = derive(call, Shape(dims) if first.shape.rank else UNKNOWN_SHAPE, first.dtype)
    if any(each.device is not first.device for each in parts):  # it goes where the first one is
        padded.device = first.device if getattr(call["sequences"], "exact", False) else None
    return padded


_STACKED, _CELL = abstract("RNNBase"), abstract("RNNCellBase")
for _name, _states, _stack_settings, _cell_settings in (
    ("RNN", 1, f"nonlinearity='tanh', {_STACK}", "bias=True, nonlinearity='tanh'"),
    ("GRU", 1, _STACK, "bias=True"),
    ("LSTM", 2, f"{_STACK}, proj_size=0", "bias=True"),
):
    _build = partial(_weights, gates=_GATES[_name])
    _forward = composite(_name, f"input, hx=None, {_SETTINGS}", partial(_run, states=_states))
    layer(
        _name, f"{_SIZES}, num_layers=1, {_stack_settings}, {FACTORY}", _forward, _build, _STACKED
    )
    _name += "Cell"
    _forward = composite(
        _name, f"input:tensor, hx=None, *, {_SIZES}", partial(_step, states=_states)
    )
    layer(_name, f"{_SIZES}, {_cell_settings}, {FACTORY}", _forward, _build, _CELL)
LIBRARY.add(f"{_STACKED}.flatten_parameters", "self", lambda _: NONE)
