from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.api.data_uses import (
    SUBSCRIPTS,
    indexed_as_scalar,
)
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir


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

    Before torch 0.4 a loss had one dimension. Now it has none, and indexing it raises an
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
    if (
        value is None
        or not isinstance(node, ir.Subscript)
        or (trace.torch_version or (1,)) < (0, 4)
    ):
        return
    subject = node.value
    if isinstance(subject, ir.Attribute) and subject.name == "data":
        subject = subject.value
    edits = build.replace(node, f"{build.operand(subject)}.item()")
    yield Finding(
        node,
        f"`{subject.text}` has no dimension to index",
        event,
        tuple(Step(each, "it is made here") for each in made_at(value, event)),
        build.make_fix("use `.item()`", edits, safe=True),
    )
