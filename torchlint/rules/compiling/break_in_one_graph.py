from collections.abc import Iterator

from torchlint.facts.compiled import graph_breaks
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import UNOBSERVABLE


@file_rule(
    "TL730",
    "break-in-one-graph",
    Severity.ERROR,
    remedy=(
        "compute both sides and pick with `torch.where` or `torch.cond`, and print outside the "
        "compiled code"
    ),
    symptom=UNOBSERVABLE,
)
def break_in_one_graph(trace: Trace) -> Iterator[Finding]:
    """Code under `fullgraph=True` or `torch.export` does something that no graph can hold.

    Dynamo traces without values. It cannot follow an `if` on a tensor or on its `.item()`, and
    `fullgraph=True` refuses `print`. Branches on shapes, masks and `nonzero` are fine.

    ## Bad
    ```python
    import torch


    @torch.compile(fullgraph=True)
    def limited(x):
        if x.abs().max() > 1:
            return x / 2
        return x


    limited(torch.rand(4))
    ```

    ## Good
    ```python
    import torch


    @torch.compile(fullgraph=True)
    def limited(x):
        return torch.where(x.abs().max() > 1, x / 2, x)


    limited(torch.rand(4))
    ```
    """
    for run, node, event, what in graph_breaks(trace):
        if run.is_one_graph:
            story = (Step(run.by.node, "one graph is asked for here"),)
            yield Finding(node, f"{run.name} at {where(run.by.node)} refuses {what}", event, story)
