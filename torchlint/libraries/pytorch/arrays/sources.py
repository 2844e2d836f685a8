"""Where arrays usually come from: pandas, scikit-learn, Pillow and OpenCV."""

from dataclasses import replace

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import Dim, Shape, as_dim, unknown_dim
from torchlint.domain.tensors import Array, Tensor
from torchlint.domain.values import Const, Container, Items, Value, items_of, kind_of, number_kind
from torchlint.libraries.pytorch.arrays.layout import index_parts
from torchlint.libraries.pytorch.arrays.values import (
    ARRAY,
    READ_TABLE,
    as_array,
    as_dtype,
    converted,
    floated,
    made,
)
from torchlint.libraries.stdlib.containers import is_slice

IMAGE = "PIL.Image.Image"
_FRAME, _LOCATOR, _SCALER = "pandas.DataFrame", "pandas.Locator", "sklearn.preprocessing.Scaler"
_ENCODER = "sklearn.preprocessing.LabelEncoder"
_KEEPS_COLUMN_TYPES = "drop dropna fillna copy sample head tail sort_values drop_duplicates"
# Samples, features, and the dtype of the targets.
_BUNDLED = {
    "load_iris": (150, 4, "int64"),
    "load_wine": (178, 13, "int64"),
    "load_breast_cancer": (569, 30, "int64"),
    "load_digits": (1797, 64, "int64"),
    "load_diabetes": (442, 10, "float64"),
    "fetch_california_housing": (20640, 8, "float64"),
}
# The default number of features, and the dtype of the targets.
_GENERATED = {
    "make_classification": (20, "int64"),
    "make_blobs": (2, "int64"),
    "make_moons": (2, "int64"),
    "make_circles": (2, "int64"),
    "make_regression": (100, "float64"),
}
_SIZES = "<sizes>"
_CHANNELS = {"RGB": 3, "L": 1, "RGBA": 4}


def _some_rows() -> Shape:
    return Shape((unknown_dim(),), open=True)


def _frame(call: Call, dtype: str | None = None, shape: Shape | None = None) -> Value:
    """A table or one of its columns, by default in the shape of the receiver."""
    return call.instance(_FRAME, **{ARRAY: made(call, shape or _shape_held(call), dtype)})


def _shape_held(call: Call) -> Shape:
    """The receiver's rank. Its sizes are not followed, as tables change in place."""
    shape = converted(call.receiver).shape
    return _some_rows() if shape.open else shape.blurred()


def _same_types(call: Call, shape: Shape | None = None) -> Value:
    held = replace(converted(call.receiver), shape=shape or _shape_held(call))
    return call.instance(_FRAME, **{ARRAY: held})


def _columns(call: Call, chosen: Value) -> Value:
    """One column is a vector, and a list or a slice of them a table."""
    rows, names = unknown_dim(), items_of(chosen)
    if kind_of(chosen) in ("str", "int"):
        return _same_types(call, Shape((rows,)))
    if is_slice(chosen):
        return _same_types(call, Shape((rows, unknown_dim())))
    if names and all(kind_of(each) in ("str", "int") for each in names.values):
        return _same_types(call, Shape((rows, names.count or unknown_dim())))
    return _same_types(call, _some_rows())


@LIBRARY.row(f"{READ_TABLE} pandas.read_excel pandas.read_table", "")
def _read_table(call: Call) -> Value:
    other_forms = {"dtype", "chunksize", "iterator", "sheet_name", "converters", "squeeze"}
    if other_forms & call.event.given.keys():
        return call.unknown()
    return _frame(call, shape=Shape((unknown_dim(), unknown_dim())))


@LIBRARY.row(f"{_FRAME}.__getitem__ {_LOCATOR}.__getitem__", "self, index")
def _select(call: Call) -> Value:
    index, receiver = call["index"], call.receiver
    parts, rank = index_parts(index), converted(receiver).shape.rank
    is_frame = isinstance(receiver, Instance) and receiver.is_a(_FRAME)
    if is_frame and rank != 1 and (kind_of(index) == "str" or isinstance(index, Container)):
        return _columns(call, index)
    if len(parts) == 2 and is_slice(parts[0]):
        return _columns(call, parts[1])
    if not any(is_slice(each) or isinstance(each, Container) for each in parts):
        return call.unknown()
    return _same_types(call, None if len(parts) == 1 else _some_rows())


@LIBRARY.row(f"{_FRAME}.iloc {_FRAME}.loc", "self", is_property=True)
def _locator(call: Call) -> Value:
    return call.instance(_LOCATOR, **{ARRAY: converted(call.receiver)})


@LIBRARY.row(f"{_FRAME}.astype", "self, dtype")
def _cast_frame(call: Call) -> Value:
    dtype = as_dtype(call["dtype"])
    return _frame(call, dtype) if dtype else call.unknown()


@LIBRARY.row(f"{_FRAME}.__setitem__ {_LOCATOR}.__setitem__", "self, index, value")
def _set_column(call: Call) -> Value:
    if converted(call["value"]).dtype not in ("float64", "int64"):
        call.store.write(call.owner, ARRAY, Array(_shape_held(call)))
    return call.unknown()


@LIBRARY.row(f"{_FRAME}.to_numpy", "self, dtype=None")
@LIBRARY.row(f"{_FRAME}.values", "self", is_property=True)
def _values(call: Call) -> Value:
    held = converted(call.receiver)
    if call.is_none("dtype"):
        return held
    return made(call, held.shape, as_dtype(call["dtype"]))


@LIBRARY.row(f"{_SCALER}.transform {_SCALER}.fit_transform {_SCALER}.inverse_transform", "self, X")
def _scale(call: Call) -> Value:
    source = as_array(call["X"])
    if source is None:  # it may be sparse
        return call.unknown()
    shape = source.shape if source.shape.rank == 2 else Shape((unknown_dim(), unknown_dim()))
    return made(call, shape, floated(source))


@LIBRARY.row(f"{_ENCODER}.transform {_ENCODER}.fit_transform", "self")
def _encode(call: Call) -> Value:
    return made(call, Shape((unknown_dim(),)), "int64")


@LIBRARY.row("sklearn.utils.class_weight.compute_class_weight", "")
@LIBRARY.row("sklearn.utils.compute_class_weight", "")
def _class_weights(call: Call) -> Value:
    return made(call, Shape((unknown_dim(),)), "float64")


@LIBRARY.row("sklearn.model_selection.train_test_split", "*arrays")
def _split(call: Call) -> Value:
    arrays, sizes = call.iterate(call["arrays"]), (unknown_dim(), unknown_dim())
    if not arrays.exact:
        return call.unknown()
    parts = (_part(call, each, size) for each in arrays.values for size in sizes)
    return call.container("list", Items(tuple(parts)))


def _part(call: Call, whole: Value, size: Dim) -> Value:
    if isinstance(whole, Tensor):
        return call.host.operate("[]", whole, call.invoke("slice"), call.node)
    if isinstance(whole, Array):
        shape = whole.shape if whole.shape.open else whole.shape.spliced(0, 1, size)
        return replace(whole, shape=shape, negative_strides=False, merged=())
    return whole if isinstance(whole, Instance) and whole.is_a(_FRAME) else call.unknown()


def _bundled(samples: int, features: int, target_dtype: str) -> Transfer:
    def transfer(call: Call) -> Value:
        is_pair = call.flag("return_X_y")
        if is_pair is None or call.event.given.keys() - {"return_X_y"}:
            return call.unknown()
        data = made(call, Shape((samples, features)), "float64")
        target = made(call, Shape((samples,)), target_dtype)
        if is_pair:
            return Items((data, target))
        bunch = call.unknown()
        bunch.slots.update({"data": data, "target": target, "['data']": data, "['target']": target})
        return bunch

    return transfer


def _generated(target_dtype: str) -> Transfer:
    def transfer(call: Call) -> Value:
        if call.event.given.keys() & {"coef", "return_centers", "n_targets", "return_X_y"}:
            return call.unknown()
        samples = as_dim(call["n_samples"]) if number_kind(call["n_samples"]) else unknown_dim()
        has_centers = "centers" in call.event.given and not number_kind(call["centers"])
        features = unknown_dim() if has_centers else as_dim(call["n_features"])
        data = made(call, Shape((samples, features)), "float64")
        return Items((data, made(call, Shape((samples,)), target_dtype)))

    return transfer


def image(call: Call, channels: Dim | None, *sizes: Dim) -> Instance:
    """A Pillow image with 8 bits to a channel, unless the number of channels is not known."""
    dims = sizes or (unknown_dim(), unknown_dim())
    pixels = Array(_some_rows())
    if channels is not None:
        pixels = Array(Shape(dims if channels == 1 else (*dims, channels)), "uint8")
    return call.instance(IMAGE, **{ARRAY: pixels, _SIZES: Array(Shape(dims))})


def image_channels(value: Value) -> Dim | None:
    shape = converted(value).shape
    return 1 if shape.rank == 2 else shape.dims[2] if shape.rank == 3 else None


def image_sizes(value: Value) -> tuple[Dim, Dim]:
    """The height and width of an image or of an array of pixels."""
    sized = value.slots.get(_SIZES, value) if isinstance(value, Instance) else value
    shape = converted(sized).shape
    return (
        (shape.dims[0], shape.dims[1]) if shape.rank in (2, 3) else (unknown_dim(), unknown_dim())
    )


@LIBRARY.row("cv2.imread", "filename, flags=1")
def _read_pixels(call: Call) -> Value:
    if call["flags"] != Const(1):
        return made(call, _some_rows(), None)
    return made(call, Shape((unknown_dim(), unknown_dim(), 3)), "uint8")


@LIBRARY.row("cv2.resize cv2.cvtColor cv2.flip", "src")
def _process_pixels(call: Call) -> Value:
    return made(call, _some_rows(), converted(call.receiver).dtype)


LIBRARY.packages.update(("PIL", "cv2"))
LIBRARY.add("PIL.Image.open PIL.Image.fromarray", "", lambda call: image(call, None))
LIBRARY.add(
    f"{IMAGE}.convert",
    "self, mode",
    lambda call: image(call, _CHANNELS.get(call.text("mode") or "")),
)
LIBRARY.add(
    f"{IMAGE}.resize {IMAGE}.crop {IMAGE}.rotate {IMAGE}.transpose {IMAGE}.copy {IMAGE}.__enter__",
    "self",
    lambda call: image(call, image_channels(call.receiver)),
)
LIBRARY.add(f"{IMAGE}.__exit__", "self", Call.unknown)
for _name in _KEEPS_COLUMN_TYPES.split():
    LIBRARY.add(f"{_FRAME}.{_name}", "self", _same_types)
LIBRARY.add(
    f"{_FRAME}.__truediv__",
    "self, other",
    lambda call: (
        _frame(call, dtype) if (dtype := floated(converted(call.receiver))) else call.unknown()
    ),
)
for _name in ("StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler"):
    LIBRARY.add_class(f"sklearn.preprocessing.{_name}", base=_SCALER)
LIBRARY.add(f"{_SCALER}.fit", "self", lambda call: call.receiver)
LIBRARY.add_class(_ENCODER)
for _name, _facts in _BUNDLED.items():
    LIBRARY.add(f"sklearn.datasets.{_name}", "*, return_X_y=False", _bundled(*_facts))
for _name, (_features, _dtype) in _GENERATED.items():
    _signature = (
        f"n_samples=100, {'*, ' * _name.endswith(('moons', 'circles'))}n_features={_features}"
    )
    LIBRARY.add(f"sklearn.datasets.{_name}", _signature, _generated(_dtype))
