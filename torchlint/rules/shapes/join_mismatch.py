from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import Shape, differ
from torchlint.facts.trace import Trace
from torchlint.fixes.build import add_argument, make_fix
from torchlint.fixes.edit import Fix
from torchlint.fixes.operands import also_works
from torchlint.libraries.pytorch.ops.joining import NO_JOIN, WRONG_SPLIT
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import SIZE_ERROR
from torchlint.syntax import ir


@rule(
    "TL523",
    "join-mismatch",
    Severity.ERROR,
    on=(NO_JOIN, WRONG_SPLIT),
    remedy="check `dim`, and the sizes of the parts along the other dimensions",
    symptom=SIZE_ERROR,
)
def join_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """Tensors do not fit together in `cat` or `stack`, or the parts of a `split` do not add up.

    `stack` needs equal shapes. `cat` needs the same number of dimensions, and equal sizes along all
    but the one that it joins, which is the first unless `dim` says otherwise.

    ## Bad
    ```python
    import torch

    state, action = torch.rand(8, 4), torch.rand(8, 2)
    pair = torch.cat([state, action])
    ```

    ## Good
    ```python
    import torch

    state, action = torch.rand(8, 4), torch.rand(8, 2)
    pair = torch.cat([state, action], dim=1)
    ```
    """
    assert event.fault
    facts = event.fault.facts
    name, dim = operation_in(event), facts["dim"]
    if event.fault.kind == WRONG_SPLIT:
        size = facts["shape"].size(dim)
        message = (
            f"the parts of {name} add up to {facts['total']}, but dimension {dim} has size {size}"
        )
        yield Finding(
            event.node,
            message,
            event,
            origins(event, event.receiver),
            remedy="make the sizes of the parts add up to that of the dimension",
        )
        return
    left, right = facts["left"], facts["right"]
    where = "" if dim is None else f" along dimension {dim}"
    message = f"{name} cannot join shapes {left.shape} and {right.shape}{where}"
    fix = None if also_works(trace, event) else _name_dimension(event, left.shape, right.shape)
    remedy = "give all parts the same shape" if event.name == "stack" else None
    yield Finding(event.node, message, event, origins(event, left, right), fix, remedy)


def _name_dimension(event: Event, left: Shape, right: Shape) -> Fix | None:
    """Where `cat` was given no dimension, and the shapes differ along just one."""
    if event.name != "cat" or "dim" in event.given or left.open or left.rank != right.rank:
        return None
    axes = [n for n, size in enumerate(left.dims) if differ(size, right.dims[n])]
    if len(axes) != 1 or not isinstance(event.node, ir.Call):
        return None
    return make_fix(f"pass `dim={axes[0]}`", add_argument(event.node, f"dim={axes[0]}"), safe=False)
