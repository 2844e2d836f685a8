from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.domain.values import Value
from torchlint.facts.autograd.data_attribute import SUBSCRIPTS, indexed_as_scalar
from torchlint.facts.caller_inputs import is_known_tensor, keeps_rank, rests_on_caller, runs_at
from torchlint.facts.handlers import is_caught
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


@rule(
    "TL110",
    "scalar-indexed",
    Severity.ERROR,
    on=SUBSCRIPTS,
    remedy="use `.item()`",
    symptom=raises("0-dim|0-d tensor|dimension 0", "type"),
)
def scalar_indexed(event: Event, trace: Trace) -> Iterator[Finding]:
    """A 0-dim tensor is indexed, as in `loss.data[0]`.

    Before torch 0.4 a loss had one dimension. Now it has none, and since 1.0 indexing it raises an
    `IndexError`.

    ## Bad
    ```python
    import torch

    loss = torch.ones(3).mean()
    print(loss.data[0])
    ```

    ## Good
    ```python
    import torch

    loss = torch.ones(3).mean()
    print(loss.item())
    ```
    """
    node, value = event.node, indexed_as_scalar(event, trace)
    if value is None or not isinstance(node, ir.Subscript):
        return
    if (trace.torch_version or (1, 0)) < (1, 0) or is_caught(trace, event, IndexError):
        return
    subject = node.value
    if isinstance(subject, ir.Attribute) and subject.name == "data":
        subject = subject.value
    scalars = [indexed_as_scalar(each, trace) for each in runs_at(trace, node)]
    is_certain = all(map(_is_known_scalar, scalars)) and keeps_rank(trace, subject)
    is_certain &= not rests_on_caller(trace, node.index)  # `None` is a valid one
    if _stays_a_tensor(trace, node, value if subject is node.value else None):
        remedy, title = "drop the index", "drop the index"
        edits = build.splice(node, node.start, node.end, build.operand(node.value))
    else:
        remedy, title = None, "use `.item()`"
        edits = build.replace(node, f"{build.operand(subject)}.item()")
    yield Finding(
        node,
        f"`{subject.text}` has no dimension to index",
        event,
        tuple(Step(each, "it is made here") for each in made_at(value, event)),
        build.make_fix(title, edits, safe=is_certain) if all(scalars) else None,
        remedy,
    )


def _stays_a_tensor(trace: Trace, node: ir.Node, undetached: Value | None) -> bool:
    """A number has no methods, and would cut the graph."""
    like = presumed(undetached) if undetached else None
    match ancestors(trace.module, node):
        case [ir.Attribute(), *_]:
            return True
        case [ir.AugmentedAssign(), *_]:
            return False  # a running total, which should hold no graph
    return like is not None and like.requires_grad is not False


def _is_known_scalar(value: Value | None) -> bool:
    like = presumed(value) if value and is_known_tensor(value) else None
    return like is not None and like.shape.rank == 0
