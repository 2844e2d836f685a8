from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import Shape, show
from torchlint.facts.layers import shape_given, title
from torchlint.facts.scores import are_swapped
from torchlint.facts.shapes.columns import fits
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import column_fix, reshaped
from torchlint.libraries.pytorch.nn.losses import CLASS_LOSSES, CLASS_WEIGHTS, LOSS_SHAPE
from torchlint.rules.finding import Finding
from torchlint.rules.operands import shaped
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL570",
    "loss-shape-mismatch",
    Severity.ERROR,
    on=(LOSS_SHAPE, CLASS_WEIGHTS),
    remedy="reshape the input or the target; class scores go in dimension 1",
    symptom=raises("(?i)size|shape|target|dimension|weight", "shape"),
)
def loss_shape_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """The input and the target of a loss have shapes that do not go together.

    Cross-entropy takes scores of shape (batch, classes, ...) and class indices of shape
    (batch, ...), so the scores of a sequence model need their classes moved. Binary cross-entropy
    takes two tensors of one shape: (batch, 1) against (batch,) raises.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    logits = torch.nn.Linear(16, 50)(torch.rand(8, 20, 16))
    F.cross_entropy(logits, torch.randint(50, (8, 20)))
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    logits = torch.nn.Linear(16, 50)(torch.rand(8, 20, 16))
    F.cross_entropy(logits.movedim(-1, 1), torch.randint(50, (8, 20)))
    ```
    """
    assert event.fault
    if are_swapped(event):
        return
    name, made = title(event, trace), shape_given(event, "input")
    if event.fault.kind == CLASS_WEIGHTS:
        parameter = event.fault.parameter or "weight"
        classes, weights = show(event.fault.facts["classes"]), shape_given(event, parameter)
        message = f"{name} gets scores for {classes} classes but has weights of shape {weights}"
        yield Finding(
            event.node,
            message,
            event,
            shaped(event, parameter),
            remedy="give one weight to each class",
        )
        return
    target, expected = shape_given(event, "target"), event.fault.facts["expected"]
    message = f"{name} gets an input of shape {made} and a target of shape {target}"
    fix = remedy = None
    if event.op not in CLASS_LOSSES:
        fix, remedy = column_fix(event), "give the input and the target the same shape"
    elif (made.rank or 0) > 2 and fits(Shape(made.dims[:-1]), target):
        message += ": it reads the classes from dimension 1, and not from the last"
        has_movedim = (trace.torch_version or (2,)) >= (1, 7)
        fix = reshaped(trace, event, "input", ".movedim(-1, 1)") if has_movedim else None
        remedy = "move the classes of the input to dimension 1"
    elif made.rank == 1:
        message += ": it needs a score for each class, as (batch, classes)"
        remedy = "pass a score for each class; a single logit needs binary cross-entropy"
    else:
        message += f", where class indices must have the shape {expected}"
        if target.size(1) == 1 and fits(expected, target.spliced(1, 2)):
            fix = reshaped(trace, event, "target", ".squeeze(1)")
    steps = (*shaped(event, "input"), *shaped(event, "target"))
    yield Finding(event.node, message, event, steps, fix, remedy)
