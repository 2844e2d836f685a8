from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import BATCH, differ, same, show
from torchlint.domain.tensors import presumed
from torchlint.domain.values import FALSE, NONE, TRUE, Value, as_int
from torchlint.facts.elements import ADD_A_DIMENSION, ON_EACH_ELEMENT, earlier_forms, later_uses
from torchlint.facts.provenance import KEEPS_VALUES, origin, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.shapes.operand_repairs import has_spare_channel
from torchlint.rules.shapes.operands import operation_in, origins, quoted, suffixed
from torchlint.rules.symptom import shows

_ARITHMETIC = [f"torch.{name}" for name in ("add", "sub", "mul", "div", "eq", "ne")]
_PRODUCTS = ("matmul", "mm", "einsum", "inner", "linear", "outer", "cdist")
_ONLY_READ = frozenset({"size", "shape", "dim", "ndim", "numel", "dtype", "device", "print", "len"})


@rule(
    "TL529",
    "column-against-vector",
    Severity.WARNING,
    on=_ARITHMETIC,
    remedy="give both the same shape, with `squeeze(-1)` or `unsqueeze(-1)`",
    symptom=shows("broadcast"),
)
def column_against_vector(event: Event, trace: Trace) -> Iterator[Finding]:
    """A column of shape (N, 1) meets a vector of shape (N,), and the result is (N, N).

    Each prediction is compared with every target. A mean or a sum then hides the shape, and the
    loss or the accuracy is silently wrong. A table of all pairs that is put to any other use is not
    reported. Maps of shape (N, 1, H, W) and masks of shape (N, H, W) go wrong in the same way.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(3, 1)
    inputs, targets = torch.rand(8, 3), torch.rand(8)
    loss = ((model(inputs) - targets) ** 2).mean()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(3, 1)
    inputs, targets = torch.rand(8, 3), torch.rand(8)
    loss = ((model(inputs).squeeze(-1) - targets) ** 2).mean()
    ```
    """
    column, vector = event["input"], event["other"]
    if not event.fault and (finding := _map_against_mask(event, trace)):
        yield finding
        return
    if not _is_column(column):
        column, vector = vector, column
    if event.fault or not _is_column(column) or not _is_vector(vector, column):
        return
    size, shape = shape_of(vector).size(0), shape_of(column)
    if differ(shape.size(-2), size) or _is_deliberate(event, column, vector):
        return
    if not (total := _only_totalled(event, trace)):
        return
    rows = show(size) if isinstance(size, int) else "N"
    message = (
        f"{quoted(event, trace, column, 'one operand')} has shape ({rows}, 1) and"
        f" {quoted(event, trace, vector, 'the other')} has shape ({rows},),"
        f" so {operation_in(event)} gives ({rows}, {rows})"
    )
    steps = (*origins(event, column, vector), Step(total.node, "this hides the shape"))
    fix = suffixed(event, column, ".squeeze(-1)")
    yield Finding(event.node, message, event, steps, fix)


def _map_against_mask(event: Event, trace: Trace) -> Finding | None:
    """The same slip in images: a map with one channel meets a mask that has none."""
    mask, image = sorted((event["input"], event["other"]), key=lambda x: len(shape_of(x).dims))
    longer, shorter = shape_of(image), shape_of(mask)
    if longer.rank != 4 or not has_spare_channel(longer, shorter):
        return None
    count, other = longer.dims[0], shorter.dims[0]
    is_batch = same(count, other) or all(show(each) == BATCH for each in (count, other))
    if not is_batch or _is_deliberate(event, image, mask):
        return None
    if not (total := _only_totalled(event, trace)):
        return None
    message = (
        f"{quoted(event, trace, image, 'one operand')} has shape {longer} and"
        f" {quoted(event, trace, mask, 'the other')} has shape {shorter},"
        f" so {operation_in(event)} pairs each sample with every other"
    )
    steps = (*origins(event, image, mask), Step(total.node, "this hides the shape"))
    return Finding(
        event.node,
        message,
        event,
        steps,
        suffixed(event, image, ".squeeze(1)"),
        "give both the same shape, with `squeeze(1)` or `unsqueeze(1)`",
    )


def _is_column(value: Value) -> bool:
    shape = shape_of(value)
    if not shape.open:
        return shape.rank == 2 and shape.dims[1] == 1 and shape.dims[0] != 1
    if shape.size(-1) == 1:
        return len(shape.dims) <= 2 and shape.size(-2) != 1
    return _has_unit_second_dimension(value)


def _has_unit_second_dimension(value: Value) -> bool:
    """Where the rank is not known, the way in which the value was made still tells."""
    *_, earliest = earlier_forms(value)
    made = origin(earliest)
    if made is None or as_int(made.args.get("dim", NONE)) != 1:
        return False
    if made.name == "gather":
        return _has_unit_second_dimension(made["index"])
    return made.name == "unsqueeze" or made.args.get("keepdim") == TRUE


def _is_vector(value: Value, column: Value, depth: int = 4) -> bool:
    """It has one dimension, or has lost the second one that the column has kept."""
    shape, made = shape_of(value), origin(value)
    if not shape.open:
        return shape.rank == 1 and shape.dims[0] != 1
    if made is None or depth == 0 or not _is_picked_or_reduced(column):
        return False
    if made.op == "operator.getitem":  # one of the pair from `max`, on a value that is not known
        pair = origin(made.receiver)
        return bool(pair and pair.name == "max" and _is_vector(made.receiver, column, depth))
    if made.name in ON_EACH_ELEMENT:
        parts = (each for each in made.inputs if shape_of(each).open)
        return any(_is_vector(each, column, depth - 1) for each in parts)
    return made.args.get("keepdim") == FALSE and as_int(made.args.get("dim", NONE)) == 1


def _is_picked_or_reduced(column: Value) -> bool:
    *_, earliest = earlier_forms(column)
    made = origin(earliest)
    return made is not None and (made.name == "gather" or made.args.get("keepdim") == TRUE)


def _is_deliberate(event: Event, column: Value, vector: Value) -> bool:
    """The column was made for the purpose, as in `x[:, None] - y`, or one from the other."""
    sources = {identity(each) for each in earlier_forms(column)}
    if any(identity(each) in sources for each in upstream(vector, _is_reshaped)):
        return True
    *_, earliest = earlier_forms(column)
    made = origin(earliest)
    if made is None or made.name not in ADD_A_DIMENSION:
        return False
    if _is_subset(made.receiver) and _is_subset(vector):  # positives against negatives
        return True
    forms = [identity(each) for each in earlier_forms(vector)]
    return event.node.contains(made.node) or identity(made.receiver) in forms


def _is_reshaped(value: Value) -> bool:
    made = origin(value)
    return made is not None and made.name in KEEPS_VALUES


def _is_subset(value: Value) -> bool:
    *_, earliest = earlier_forms(value)
    made = origin(earliest)
    mask = presumed(made["index"]) if made and made.name == "__getitem__" else None
    return mask is not None and mask.dtype == "bool"


def _only_totalled(event: Event, trace: Trace) -> Event | None:
    """The sum, mean or loss that the result ends in, unless it is also used as a matrix."""
    total = None
    for use, others in later_uses(trace, event):
        if use.name.endswith("_loss") or (use.name in ("sum", "mean") and "dim" not in use.given):
            total = total or use
        elif use.name in ON_EACH_ELEMENT:
            if any(map(_is_matrix, others)):
                return None
        elif use.name not in _ONLY_READ:
            return None
    return total


def _is_matrix(value: Value) -> bool:
    *_, earliest = earlier_forms(value)
    made, shape = origin(earliest), shape_of(value)
    if shape.size(-1) == 1:
        return False
    return len(shape.dims) > 1 or (made is not None and made.name in _PRODUCTS)
