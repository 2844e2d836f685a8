"""Declare a tensor operation once, and get its function, method and in-place forms."""

import re
from collections.abc import Callable
from dataclasses import replace

from torchlint.domain.library import LIBRARY, Call, Row, Transfer, Violation
from torchlint.domain.shapes import UNKNOWN_SHAPE
from torchlint.domain.signature import signature as parsed
from torchlint.domain.tensors import Tensor, data_in
from torchlint.domain.values import Items, Symbol, Value
from torchlint.libraries.pytorch import dtypes, layout, shaping
from torchlint.libraries.pytorch.doubts import doubt_about
from torchlint.libraries.pytorch.operands import as_tensor, prepare
from torchlint.libraries.pytorch.results import derive, mutate

DOES_NOT_FIT = "does not fit"  # facts: the `shape` of what is written into a `target` shape

# Parameters that say how to compute, and so pass on neither a device nor a gradient.
_SETTINGS = frozenset(
    {"dim", "dims", "keepdim", "size", "shape", "dtype", "device", "k", "p", "eps", "diagonal"}
)
_IN_PLACE = re.compile(r"([^_]_|\.__i(?!ter|nvert|nt|ndex)\w+__)$")
_PREFIXES = {"F": "torch.nn.functional", "Tensor": "torch.Tensor"}


def _dotted(name: str) -> str:
    head, _, tail = name.partition(".")
    return f"{_PREFIXES[head]}.{tail}" if head in _PREFIXES else name


def _spellings(name: str) -> list[str]:
    """ "sum" is `torch.sum` and the method; "__add__", "Tensor.view" and "F.relu" are just that."""
    if "." in name:
        return [_dotted(name)]
    method = f"torch.Tensor.{name}"
    return [method] if name.startswith("__") else [f"torch.{name}", method]


def checked(signature: str, transfer: Transfer, *, in_place: bool = False) -> Transfer:
    """Check the operands first, and honour `inplace=True` and `out=`."""

    def run(call: Call) -> Value:
        form, passed = parsed(signature), call.event.passed
        if (
            "beta" in form.defaults
            and "alpha" in form.defaults
            and passed
            and passed.positional[3:]
        ):
            return call.unknown()  # an old overload, with its factors among the operands
        prepare(call, form.marks, form.optional, in_place)
        event = call.event
        if not _SETTINGS.isdisjoint(event.given) and Symbol in map(type, event.inputs):
            data = (event.args[name] for name in event.args if name not in _SETTINGS)
            kept = data_in(data)
            event.inputs = tuple(each for each in event.inputs if each in kept)
        try:
            if "inplace" in form.defaults and call.flag("inplace"):
                return _in_place(call, transfer)
            result = transfer(call)
        except Violation:
            if doubt := doubt_about(event):
                call.assume(doubt)
            raise
        if "out" not in event.args:
            return result
        if isinstance(out := call["out"], Tensor) and isinstance(result, Tensor):
            return mutate(call, out, shape=result.shape, order=None)
        for each in data_in([out]) if isinstance(out, Items) else ():
            if isinstance(each, Tensor):
                mutate(call, each, shape=UNKNOWN_SHAPE, order=None)
        return result

    return run


def _in_place(call: Call, transfer: Transfer) -> Value:
    target, result = call.receiver, transfer(call)
    if not isinstance(target, Tensor):
        return result  # `total += loss`, where `total` is a number or is not known
    facts: dict[str, object] = {}
    if isinstance(result, Tensor) and result.base is not None:
        facts = {"shape": result.shape, "order": result.order}
    elif isinstance(result, Tensor):
        if result.shape is not target.shape and not shaping.fits_into(result.shape, target.shape):
            call.fail_on_sizes(DOES_NOT_FIT, shape=result.shape, target=target.shape)
        old, new = target.dtype, result.dtype
        if old and new and dtypes.category(new) > dtypes.category(old):
            call.fail(dtypes.LOSSY_IN_PLACE, target=target, dtype=new)
    changed = mutate(call, target, **facts)
    call.event.saves = tuple(changed if each is result else each for each in call.event.saves)
    return changed


def tensor_row(names: str, signature: str, **traits: bool) -> Callable[[Transfer], Transfer]:
    """Describe an operation by its own function. Its events bear the first of `names`.

    Names that end in "_", and those of operators such as `__iadd__`, work in place.
    """

    def register(transfer: Transfer) -> Transfer:
        spellings = [each for name in names.split() for each in _spellings(name)]
        plain = Row(spellings[0], signature, checked(signature, transfer), **traits)
        writing = checked(signature, lambda call: _in_place(call, transfer), in_place=True)
        in_place = replace(plain, transfer=writing)
        for name in spellings:
            LIBRARY.rows[name] = in_place if _IN_PLACE.search(name) else plain
        return transfer

    return register


def operation(
    names: str,
    signature: str = "input:tensor",
    shape: shaping.ShapePolicy = shaping.same,
    dtype: dtypes.DtypePolicy = dtypes.same,
    *,
    differentiable: bool = True,
    view: bool = False,
    order: layout.OrderPolicy = layout.unknown,
) -> None:
    """Describe an operation by policies. A `view` shares the memory of its first argument."""

    def transfer(call: Call) -> Value:
        base = as_tensor(call.host, call.receiver) if view else None
        facts = shape(call), dtype(call)
        return derive(call, *facts, order=order(call), view_of=base, differentiable=differentiable)

    tensor_row(names, signature)(transfer)


def with_in_place(names: str) -> str:
    """Each name, and its form with a trailing underscore."""
    return f"{names} {' '.join(f'{each}_' for each in names.split())}"
