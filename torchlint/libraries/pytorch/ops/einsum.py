"""Sums of products, written with a letter for each dimension."""

import re
from collections import Counter
from collections.abc import Sequence

from torchlint.domain import shapes
from torchlint.domain.library import Call
from torchlint.domain.shapes import SCALAR, UNKNOWN_SHAPE, Dim, Shape, unknown_dim
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Items, Value, items_of
from torchlint.libraries.pytorch import shaping
from torchlint.libraries.pytorch.operands import as_tensor
from torchlint.libraries.pytorch.operation import tensor_row
from torchlint.libraries.pytorch.placement import check_devices
from torchlint.libraries.pytorch.results import derive

PATTERN_MISMATCH = "does not match the pattern"  # facts: `operand`, and the `problem` in words
REST = "..."

_LETTERS = re.compile(r"\.\.\.|\w")


def matched(call: Call, operand: Tensor, count: int, rest: int | None) -> tuple[list[Dim], Shape]:
    """The sizes under `count` named dimensions, and the shape under a `...` at position `rest`."""
    shape = operand.shape
    spare = len(shape.dims) - count
    if (spare > 0 and rest is None) or (spare < 0 and not shape.open):
        problem = f"names {count} dimension{'s' * (count != 1)}"
        call.fail_on_sizes(PATTERN_MISMATCH, operand=operand, problem=problem)
    dims = [*(unknown_dim() for _ in range(-spare)), *shape.dims]
    if rest is None:
        return dims, SCALAR
    if shape.open and rest:
        return [
            *(unknown_dim() for _ in range(rest)),
            *dims[len(dims) - count + rest :],
        ], UNKNOWN_SHAPE
    end = rest + max(spare, 0)
    return dims[:rest] + dims[end:], Shape(tuple(dims[rest:end]), shape.open)


def spelt(parts: Sequence[Dim | Shape]) -> Shape:
    """Sizes and runs of sizes in a row. What stands before a run of unknown length is lost."""
    shape = SCALAR
    for each in parts:
        run = each if isinstance(each, Shape) else Shape((each,))
        shape = run if run.open else Shape(shape.dims + run.dims, shape.open)
    return shape


def contract(
    call: Call, operands: list[Tensor], terms: list[list[str]], output: list[str] | None
) -> Tensor:
    call.event.inputs = tuple(operands)
    check_devices(call, operands)
    kinds = {each.dtype for each in operands}
    dtype = kinds.pop() if len(kinds) == 1 and "float" in (operands[0].dtype or "") else None
    if len(terms) != len(operands):
        return derive(call, dtype=dtype)
    sizes: dict[str, Shape] = {}
    for operand, term in zip(operands, terms, strict=True):
        names = [each for each in term if each != REST]
        dims, rest = matched(call, operand, len(names), term.index(REST) if REST in term else None)
        sizes[REST] = shaping.broadcast(call, sizes.get(REST, SCALAR), rest)
        for name, size in zip(names, dims, strict=True):
            earlier = sizes.get(name, SCALAR)
            if 1 not in (size, earlier.size(0)) and shapes.differ(size, earlier.size(0)):
                problem = f"needs `{name}` to be {earlier.size(0)}, not {size}"
                call.fail_on_sizes(PATTERN_MISMATCH, operand=operand, problem=problem)
            sizes[name] = shaping.broadcast(call, earlier, Shape((size,)))
    if output is None:
        counts = Counter(name for term in terms for name in term if name != REST)
        output = [REST, *sorted(name for name, count in counts.items() if count == 1)]
    return derive(call, spelt([sizes.get(name, UNKNOWN_SHAPE) for name in output]), dtype)


@tensor_row("torch.einsum", "equation, *operands")
def _einsum(call: Call) -> Value:
    items = items_of(call["operands"]) or Items((), exact=False)
    if items.count == 1:
        items = items_of(items.values[0]) or items
    equation = call.text("equation")
    if equation is None or not items.exact or (items.count == 1 and "," in equation):
        return derive(call)
    given, arrow, output = equation.partition("->")
    terms = [_LETTERS.findall(each) for each in given.split(",")]
    operands = [as_tensor(call.host, each) for each in items.values]
    return contract(call, operands, terms, _LETTERS.findall(output) if arrow else None)
