"""The patterns of einops, as functions and as layers."""

import re
from functools import cache

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import UNKNOWN_SHAPE, Dim, Shape, as_dim, differ, product, unknown_dim
from torchlint.domain.slots import PRESUMED
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import (
    NONE,
    Items,
    Reason,
    Symbol,
    Value,
    as_text,
    is_unknown,
    items_of,
)
from torchlint.libraries.pytorch import shaping
from torchlint.libraries.pytorch.nn.module import MODULE, initialise
from torchlint.libraries.pytorch.operands import as_tensor, likeness
from torchlint.libraries.pytorch.ops.einsum import PATTERN_MISMATCH, REST, contract, matched, spelt
from torchlint.libraries.pytorch.results import derive

Groups = tuple[tuple[str, ...], ...]  # for each dimension, the axes that it is the product of

_ARGUMENTS = "<einops arguments>"  # a slot of a layer
_GROUP = re.compile(r"\(([^()]*)\)|([^\s()]+)")
_SIGNATURES = {"rearrange": "pattern", "repeat": "pattern", "reduce": "pattern, reduction"}


@cache
def _groups(side: str) -> Groups:
    return tuple(tuple((inner or bare).split()) for inner, bare in _GROUP.findall(side))


def _read_axes(call: Call, source: Tensor, groups: Groups, axes: dict[str, Dim]) -> Shape:
    """Add the sizes that the source gives to `axes`. Returns the shape under the `...`."""
    named = [each for each in groups if each != (REST,)]
    position = groups.index((REST,)) if len(named) < len(groups) else None
    dims, rest = matched(call, source, len(named), position)
    for group, size in zip(named, dims, strict=True):
        stated = product(_axis(each, axes) for each in group if each in axes or each.isdecimal())
        free = [each for each in group if each not in axes and not each.isdecimal()]
        if differ(size, stated) and not (free and shaping.quotient([size], [stated]) is not None):
            problem = f"needs `{' '.join(group)}` to be {'a multiple of ' * bool(free)}{stated}"
            call.fail_on_sizes(PATTERN_MISMATCH, operand=source, problem=problem)
        share = shaping.quotient([size], [stated]) if stated != 1 else size
        for name in free:
            axes[name] = share if share is not None and len(free) == 1 else unknown_dim()
    return rest


def _axis(name: str, axes: dict[str, Dim]) -> Dim:
    return int(name) if name.isdecimal() else axes.get(name) or unknown_dim()


def _arranged(call: Call, source: Tensor) -> Shape:
    before, arrow, after = (call.text("pattern") or "").partition("->")
    if not arrow:
        return UNKNOWN_SHAPE
    axes = {name: as_dim(value) for name, value in call.event.args.items()}
    for name in ("tensor", "pattern", "reduction"):
        axes.pop(name, None)
    rest = _read_axes(call, source, _groups(before), axes)
    if not rest.open:
        axes[REST] = product(rest.dims)
    return spelt(
        [
            rest if bare == REST else product(_axis(each, axes) for each in group)
            for group, (_, bare) in zip(_groups(after), _GROUP.findall(after), strict=True)
        ]
    )


def _apply(call: Call) -> Value:
    """einops takes arrays and lists too, so what is not known to be a tensor stays unknown."""
    given = call["tensor"]
    if presumed(given) is None and not is_unknown(given):
        return call.unknown()
    source = given if isinstance(given, Tensor) else likeness(given, Symbol(Reason.COMPUTED))
    call.event.inputs = (given,) if isinstance(given, Symbol) else (source,)
    keeps_dtype = as_text(call.get("reduction")) not in ("any", "all") and (
        call.is_none("reduction") or "float" in (source.dtype or "")
    )
    result = derive(call, _arranged(call, source), source.dtype if keeps_dtype else None)
    if isinstance(given, Tensor):
        return result
    symbol = call.unknown()
    symbol.slots[PRESUMED] = result
    return symbol


def _construct(call: Call) -> Value:
    initialise(call)
    settings = list(call.event.args.items())[1:]
    values = tuple(value for _, value in settings)
    call.store.write(call.owner, _ARGUMENTS, Items(values, fields=tuple(n for n, _ in settings)))
    return NONE


def _forward(function: str) -> Transfer:
    def transfer(call: Call) -> Value:
        event, settings = call.event, call.owner.slots.get(_ARGUMENTS)
        if not isinstance(settings, Items):
            return call.unknown()
        source = as_tensor(call.host, call["input"])
        event.op, event.given = function, {"tensor": event.given.get("input")}
        event.layer = call.owner if isinstance(call.owner, Instance) else None
        event.args = {"tensor": source, **dict(zip(settings.fields, settings.values, strict=False))}
        return _apply(call)

    return transfer


for _name, _signature in _SIGNATURES.items():
    LIBRARY.add(f"einops.{_name}", f"tensor, {_signature}", _apply)
    if _name != "repeat":
        _layer = f"einops.layers.torch.{_name.capitalize()}"
        LIBRARY.add_class(_layer, _signature, _construct, MODULE)
        LIBRARY.add(f"{_layer}.forward", "self, input", _forward(f"einops.{_name}"))


@LIBRARY.row("einops.einsum", "*arguments")
def _einsum(call: Call) -> Value:
    items = items_of(call["arguments"])
    *given, last = items.values if items and items.exact and items.values else (NONE,)
    before, arrow, after = (as_text(last) or "").partition("->")
    if not arrow or not any(isinstance(each, Tensor) for each in given):
        return call.unknown()
    operands = [as_tensor(call.host, each) for each in given]
    return contract(call, operands, [each.split() for each in before.split(",")], after.split())


@LIBRARY.row("einops.pack", "tensors, pattern")
def _pack(call: Call) -> Value:
    """The sizes under the `*` become one, and the tensors are joined along it."""
    items, names = items_of(call["tensors"]), (call.text("pattern") or "").split()
    parts = [each for each in items.values if isinstance(each, Tensor)] if items else []
    if not parts or "*" not in names:
        return Items((call.unknown(), call.unknown()), node=call.node)
    star = names.index("*")
    dims, _ = matched(call, parts[0], len(names) - 1, star)
    packed = derive(call, Shape((*dims[:star], unknown_dim(), *dims[star:])))
    return Items((packed, call.unknown()), node=call.node)


@LIBRARY.row("einops.unpack", "tensor, packed_shapes, pattern")
def _unpack(call: Call) -> Value:
    source = call["tensor"]
    if not isinstance(source, Tensor):
        return call.unknown()
    call.event.inputs = (source,)
    is_last = (call.text("pattern") or "*").rstrip().endswith("*")
    shape = UNKNOWN_SHAPE if is_last else Shape(source.shape.dims[-1:], open=True)
    return call.container("list", Items((derive(call, shape, source.dtype),), exact=False))


LIBRARY.harmless.add("einops")
