"""Where tensors become NumPy arrays, by `.numpy()` or in a library that works on arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.domain import guards
from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.objects import Bound
from torchlint.domain.tensors import Array, Tensor, data_in, is_floating, presumed
from torchlint.domain.values import FALSE, NONE, Api, Choice, Symbol, Value, items_of
from torchlint.facts.graph import is_untyped_part
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.syntax import ir

TO_NUMPY = "torch.Tensor.numpy"
ARITHMETIC = "arithmetic with an array"  # as a `reader`
_PLOTS = (
    "plot scatter imshow matshow imsave hist bar barh semilogx semilogy loglog contour contourf"
)
_READERS = frozenset(
    {f"matplotlib.pyplot.{each}" for each in _PLOTS.split()}
    | {"pandas.DataFrame", "pandas.Series", "seaborn.heatmap"}
)
_READING_PACKAGES = ("numpy.", "sklearn.metrics.", "scipy.stats.", "scipy.spatial.distance.")
# These call the tensor's own method, never look at its numbers, or swallow the error.
_LEAVES_TENSORS = frozenset(
    f"numpy.{each}"
    for each in """squeeze swapaxes moveaxis rollaxis flip split array_split hsplit vsplit dsplit
    shape ndim size real imag nonzero isscalar iterable isrealobj iscomplexobj issubdtype bmat
    array_equal array_equiv from_dlpack str_ bytes_ float64 double tri tril_indices triu_indices
    diag_indices_from tril_indices_from triu_indices_from format_float_positional base_repr
    format_float_scientific binary_repr random.shuffle testing.assert_ testing.assert_equal
    random.random_integers arange""".split()
)
# Their first argument is a size, which a tensor of one integer may be.
_TAKES_SIZES = (
    *(f"numpy.{each}" for each in "zeros ones empty full eye identity ndindex".split()),
    *("numpy.broadcast_shapes", "numpy.ndarray"),
)
_OPERATORS = tuple(f"torch.{each}" for each in "add sub mul div pow matmul".split())
_MAY_READ = (UNKNOWN_CALL, *_READING_PACKAGES, "pandas.")
_READING_METHODS = {
    "matplotlib": frozenset(_PLOTS.split()),
    "sklearn": frozenset({"fit", "transform", "fit_transform", "predict", "fit_predict"}),
}
_REDUCTIONS = {
    f"numpy.{name}" for name in "mean sum max min amax amin prod std var any all".split()
}


@dataclass(frozen=True)
class Export:
    """`node` is how the tensor was written, unless it is in a list. `reader` is for messages."""

    event: Event
    tensor: Tensor
    node: ir.Node | None
    reader: str


def _package_of(value: Value) -> str | None:
    """The library that made an unknown object, such as the axes of `plt.subplots()`."""
    event = origin(value)
    while event:
        callee = event.args.get("callee")
        if isinstance(callee, Api):
            return callee.name.partition(".")[0]
        event = origin(callee.receiver if isinstance(callee, Bound) else event.receiver)
    return None


def _reads_arrays(event: Event) -> bool:
    callee = event["callee"] if event.op == UNKNOWN_CALL else Api(event.op)
    if isinstance(callee, Bound) and isinstance(callee.callee, Api):
        method = callee.callee.name.removeprefix("?.")
        packages = [name for name, methods in _READING_METHODS.items() if method in methods]
        return bool(packages) and _package_of(callee.receiver) in packages
    if not isinstance(callee, Api):
        return False
    name = callee.name
    is_special = name in _LEAVES_TENSORS or name.startswith("numpy.ndarray.__")
    return name in _READERS or (name.startswith(_READING_PACKAGES) and not is_special)


def _may_be_size(event: Event, given: Value, tensor: Tensor) -> bool:
    """NumPy takes a tensor of one integer for a size or an axis, and makes no array of it."""
    name = getattr(event.args.get("callee"), "name", event.op)
    if tensor.shape.dims or is_floating(tensor.dtype) or not name.startswith("numpy."):
        return False
    if name in _TAKES_SIZES or name.startswith("numpy.random."):
        return True
    first = event.passed.values()[0] if event.passed and event.passed.positional else NONE
    return tensor.shape.rank == 0 and given not in data_in([first])


def array_operands(trace: Trace) -> Iterator[Export]:
    """Tensors that meet an array in an operator or as its index. NumPy converts those too."""
    for event in trace.find(*_OPERATORS, "numpy.ndarray.__getitem__"):
        passed = event.passed.positional if event.passed else []
        if event.speculative or isinstance(event.node, ir.Call) or len(passed) != 2:
            continue
        for (array, _), (other, node) in (passed, passed[::-1]):
            if isinstance(array, Array) and array.is_scalar is False and isinstance(other, Tensor):
                if event.op in _OPERATORS:
                    yield Export(event, other, node, ARITHMETIC)
                elif any(size != 1 for size in other.shape.dims):
                    yield Export(event, other, node, "an array's index")


def exports(trace: Trace) -> Iterator[Export]:
    for event in trace.find("numpy.ndarray.__setitem__"):
        stored = presumed(event["value"])
        if stored and stored.shape.dims and not event.speculative:  # a single number is converted
            yield Export(event, stored, event.given.get("value"), "a NumPy array")
    for event in trace.below(TO_NUMPY, *_MAY_READ):
        if event.speculative or not event.passed or not isinstance(event.node, ir.Call):
            continue
        if event.op == TO_NUMPY:
            if event["force"] == FALSE and isinstance(source := event["input"], Tensor):
                yield Export(event, source, event.given.get("input"), "`.numpy()`")
        elif event.inputs and _reads_arrays(event):
            passed = (*event.passed.positional, *event.passed.keywords.values())
            doubtful = set(map(identity, _perhaps_absent(event.passed.values())))
            for each in event.inputs:
                if identity(each) in doubtful or is_untyped_part(each):
                    continue
                tensor = None if isinstance(each, Symbol) and each.kind else presumed(each)
                if tensor and not _may_be_size(event, each, tensor):
                    node = next((node for value, node in passed if value is each), None)
                    yield Export(event, tensor, node, f"`{event.node.callee.text}`")


def _perhaps_absent(values: list[Value]) -> Iterator[Value]:
    """What some arguments may hold by the model, and need not hold in any run."""
    elements = (one for items in filter(None, map(items_of, values)) for one in items.values)
    for each in (*values, *elements):
        ways = each.alternatives if isinstance(each, Choice) else ()
        yield from (one for guard, one in ways if not (guard and guards.is_free(guard)))


def is_reduction(export: Export) -> bool:
    """NumPy calls the tensor's method of that name, with keywords that it refuses, graph or not."""
    callee = export.event.args.get("callee", Api(export.event.op))
    return export.node is not None and isinstance(callee, Api) and callee.name in _REDUCTIONS
