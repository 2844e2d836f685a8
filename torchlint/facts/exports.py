"""Where tensors become NumPy arrays, by `.numpy()` or in a library that works on arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import FALSE, Api, Bound, Symbol, Value
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.syntax import ir

TO_NUMPY = "torch.Tensor.numpy"
_PLOTS = (
    "plot scatter imshow matshow imsave hist bar barh semilogx semilogy loglog contour contourf"
)
_READERS = frozenset(
    {f"matplotlib.pyplot.{each}" for each in _PLOTS.split()}
    | {"pandas.DataFrame", "pandas.Series", "seaborn.heatmap"}
)
_READING_PACKAGES = ("numpy.", "sklearn.metrics.", "scipy.stats.", "scipy.spatial.distance.")
# These call the tensor's own method, or never look at its numbers.
_LEAVES_TENSORS = (
    *("numpy.squeeze", "numpy.swapaxes", "numpy.shape", "numpy.ndim", "numpy.size", "numpy.is"),
    *("numpy.random.", "numpy.ndarray.__", "numpy.real", "numpy.imag", "numpy.from_dlpack"),
    *("numpy.iterable", "numpy.testing.", "numpy.split", "numpy.array_split", "numpy.moveaxis"),
    *("numpy.zeros", "numpy.ones", "numpy.empty", "numpy.full", "numpy.eye", "numpy.float"),
    *("numpy.int", "numpy.arange", "numpy.rollaxis", "numpy.flip"),
)
_MAY_READ = (UNKNOWN_CALL, *_READING_PACKAGES, "pandas.")
_READING_METHODS = {
    "matplotlib": frozenset(_PLOTS.split()),
    "sklearn": frozenset({"fit", "transform", "fit_transform", "predict", "fit_predict"}),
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
    return name in _READERS or (
        name.startswith(_READING_PACKAGES) and not name.startswith(_LEAVES_TENSORS)
    )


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
        elif event.inputs and _reads_arrays(event) and "dtype=object" not in event.node.text:
            passed = (*event.passed.positional, *event.passed.keywords.values())
            for each in event.inputs:
                if (tensor := presumed(each)) and not (isinstance(each, Symbol) and each.kind):
                    node = next((node for value, node in passed if value is each), None)
                    yield Export(event, tensor, node, f"`{event.node.callee.text}`")
