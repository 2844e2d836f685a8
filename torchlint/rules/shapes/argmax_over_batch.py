from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.layers import shape_given
from torchlint.facts.shapes.predictions import compared_with_batch, is_over_one_score
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.syntax import ir


@rule(
    "TL584",
    "argmax-over-batch",
    Severity.WARNING,
    on=("torch.argmax", "torch.max"),
    remedy="pass `dim`, and compare a single logit with 0",
)
def argmax_over_batch(event: Event, trace: Trace) -> Iterator[Finding]:
    """`argmax` does not give a class for each sample.

    Without `dim` it returns one index into the whole batch. Over a single output it is always 0.
    Either way the accuracy that follows is meaningless.

    ## Bad
    ```python
    import torch

    scores, labels = torch.rand(8, 3), torch.randint(3, (8,))
    print((scores.argmax() == labels).sum())
    ```

    ## Good
    ```python
    import torch

    scores, labels = torch.rand(8, 3), torch.randint(3, (8,))
    print((scores.argmax(dim=1) == labels).sum())
    ```
    """
    if use := compared_with_batch(trace, event):
        message = (
            f"`argmax` without `dim` gives one index into all of {shape_given(event, 'input')}"
        )
        is_matrix = shape_given(event, "input").rank == 2 and isinstance(event.node, ir.Call)
        edits = (
            build.add_argument(event.node, "dim=1")
            if isinstance(event.node, ir.Call) and is_matrix
            else None
        )
        story = (Step(use.node, "it is compared with each label here"),)
        fix = build.make_fix("add `dim=1`", edits, safe=False)
        yield Finding(event.node, message, event, story, fix, turns_on=("shape",))
    elif is_over_one_score(trace, event):
        yield Finding(
            event.node, "there is one score for each sample, so its index is always 0", event
        )
