"""The sizes that layers are given, and how they compare."""

from torchlint.domain.library import Call
from torchlint.domain.shapes import Dim, Shape, as_dim, factors, product, same, unknown_dim
from torchlint.domain.values import Symbol, Value, as_int, as_number, items_of, number_kind
from torchlint.libraries.pytorch.shaping import is_fractional, terms_of

FRACTIONAL_SIZE = "fractional layer size"  # the fault's parameter holds a float
REFUSED_SETTING = "refused setting"  # facts: the `reason`, in words
INDIVISIBLE = "indivisible size"  # the fault's parameter by the one named in `divisor`


def as_size(value: Value) -> Dim:
    """An argument that can only be a count, so `2 * hidden` is known to be twice `hidden`."""
    made = value.origin if isinstance(value, Symbol) and not value.factors else None
    if isinstance(value, Symbol) and made and made.op == "operator.mul":
        value.factors = factors([as_size(made["left"]), as_size(made["right"])])
    size = as_dim(value)
    return unknown_dim() if isinstance(size, int) and size < 1 else size  # a placeholder


def size(call: Call, parameter: str) -> Dim:
    """A constructor's argument that goes into the shape of a weight."""
    if is_fractional(call[parameter], as_number):
        call.fail_on_sizes(FRACTIONAL_SIZE, parameter)
    return as_size(call[parameter])


def per_axis(value: Value, count: int) -> list[int | None]:
    """A setting such as `stride`, given once for all axes or once for each."""
    items = items_of(value)
    if items is None:
        return [as_int(value)] * count
    if items.exact and len(items.values) in (1, count):
        return [as_int(each) for each in items.values] * (count // len(items.values))
    return [None] * count


def dims_per_axis(value: Value, count: int) -> list[Dim]:
    items = items_of(value)
    if items and items.exact and len(items.values) == count:
        return [as_size(each) for each in items.values]
    if items is None and (number_kind(value) or as_int(value)):
        return [as_size(value)] * count
    return [unknown_dim() for _ in range(count)]


def apart(first: Dim | None, second: Dim | None) -> bool:
    """Known to be unequal, whatever positive numbers the symbols stand for."""
    if first is None or second is None or first == second:
        return False
    if _is_term(first, second) or _is_term(second, first):
        return True
    (left, left_symbols), (right, right_symbols) = factors([first]), factors([second])
    if left < 1 or right < 1:
        return False
    if sorted(map(id, left_symbols)) == sorted(map(id, right_symbols)):
        return left != right
    if not left_symbols:
        return left % right != 0
    return not right_symbols and right % left != 0


def _is_term(part: Dim, whole: Dim) -> bool:
    return any(same(part, each) for each in terms_of(whole))


def scaled(dim: Dim, times: Dim | None) -> Dim:
    return unknown_dim() if times is None else dim if times == 1 else product([dim, times])


def divided(dim: Dim, by: Dim | None) -> Dim:
    if by == 1:
        return dim
    return dim // by if isinstance(dim, int) and isinstance(by, int) and by else unknown_dim()


def require_divisible(call: Call, parameter: str, divisor: str) -> None:
    whole, part = call.integer(parameter), call.integer(divisor)
    if whole and part and whole % part:
        call.fail_on_sizes(INDIVISIBLE, parameter, divisor=divisor)


def padded(shape: Shape, count: int) -> Shape:
    """The same shape, with at least its last `count` dimensions spelt out."""
    missing = count - len(shape.dims)
    if missing <= 0:
        return shape
    return Shape((*(unknown_dim() for _ in range(missing)), *shape.dims), shape.open)


def with_tail(shape: Shape, *dims: Dim) -> Shape:
    """The shape with its last dimensions replaced."""
    return Shape((*shape.dims[: -len(dims)], *dims), shape.open)
