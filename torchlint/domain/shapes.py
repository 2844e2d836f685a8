"""Shapes whose sizes are numbers or symbols, and whose leading dimensions may be unknown."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from torchlint.domain.values import Const, Reason, Symbol, Value, as_int

Dim = int | Symbol
_MOST_FACTORS = 8  # a longer product is one size, or repeated squaring would never end
BATCH = "batch"  # the name of a size that counts the samples in a batch, taken to exceed one


def unknown_dim() -> Symbol:
    return Symbol(Reason.COMPUTED, "int")


def as_dim(value: Value) -> Dim:
    size = as_int(value)
    if size is not None:
        return size
    return value if isinstance(value, Symbol) else unknown_dim()


def dim_value(dim: Dim) -> Value:
    return Const(dim) if isinstance(dim, int) else dim


def factors(dims: Iterable[Dim]) -> tuple[int, tuple[Symbol, ...]]:
    """A product of sizes, as a number and the symbols that multiply it."""
    number = 1
    symbols: list[Symbol] = []
    for dim in dims:
        part = (dim, ()) if isinstance(dim, int) else dim.factors or (1, (dim,))
        if isinstance(dim, Symbol) and (len(part[1]) > _MOST_FACTORS or part[0].bit_length() > 64):
            part = 1, (dim,)
        number *= part[0]
        symbols += part[1]
    return number, tuple(symbols)


def product(dims: Iterable[Dim]) -> Dim:
    number, symbols = factors(dims)
    if not symbols:
        return number
    if number == 1 and len(symbols) == 1:
        return symbols[0]
    size = unknown_dim()
    size.factors = number, symbols
    return size


def same(first: Dim, second: Dim) -> bool:
    """Known to be equal."""
    if first == second or isinstance(first, int) or isinstance(second, int):
        return first == second
    left, right = factors([first]), factors([second])
    return left[0] == right[0] and sorted(map(id, left[1])) == sorted(map(id, right[1]))


def differ(first: Dim | None, second: Dim | None) -> bool:
    """Known to be unequal."""
    return isinstance(first, int) and isinstance(second, int) and first != second


def exceeds_one(dim: Dim | None) -> bool:
    if isinstance(dim, Symbol):
        return dim.name == BATCH or (dim.factors is not None and dim.factors[0] > 1)
    return dim is not None and dim > 1


def show(dim: Dim) -> str:
    if isinstance(dim, int):
        return str(dim)
    return "?" if not dim.name.isidentifier() else dim.name


@dataclass(frozen=True, slots=True)
class Shape:
    """When `open`, any number of dimensions may stand before `dims`."""

    dims: tuple[Dim, ...]
    open: bool = False

    @property
    def rank(self) -> int | None:
        return None if self.open else len(self.dims)

    def axis(self, index: int | None) -> int | None:
        """The position in `dims` of a dimension as torch numbers it, where that is known."""
        if index is None or not -len(self.dims) <= index < len(self.dims):
            return None
        return None if self.open and index >= 0 else index % len(self.dims)

    def size(self, index: int | None) -> Dim | None:
        axis = self.axis(index)
        return None if axis is None else self.dims[axis]

    def spliced(self, start: int, stop: int, *dims: Dim) -> Shape:
        return Shape((*self.dims[:start], *dims, *self.dims[stop:]), self.open)

    def blurred(self) -> Shape:
        """The same rank, with no size known."""
        return UNKNOWN_SHAPE if self.open else Shape(tuple(unknown_dim() for _ in self.dims))

    def join(self, other: Shape) -> Shape:
        if self.dims == other.dims and self.open is other.open:
            return self
        tails = zip(reversed(self.dims), reversed(other.dims), strict=False)
        dims = [left if same(left, right) else unknown_dim() for left, right in tails]
        return Shape(tuple(reversed(dims)), self.open or self.rank != other.rank)

    def __str__(self) -> str:
        parts = ["..."] * self.open + [show(dim) for dim in self.dims]
        return f"({', '.join(parts)}{',' * (self.rank == 1)})"


UNKNOWN_SHAPE = Shape((), open=True)
SCALAR = Shape(())
