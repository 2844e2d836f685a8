from collections.abc import Iterator

from torchlint.facts.compiled import graph_breaks
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL732",
    "graph-break",
    Severity.ADVICE,
    remedy="move it out of the compiled code, or use `torch.where`",
    opt_in=True,
)
def graph_break(trace: Trace) -> Iterator[Finding]:
    """Compiled code is split into several graphs.

    At a branch on a tensor, or at `print`, Dynamo ends the graph and goes back to Python. The
    result is the same, but less is fused.

    ## Bad
    ```python
    import torch


    @torch.compile
    def limited(x):
        if x.abs().max() > 1:
            return x / 2
        return x


    limited(torch.rand(4))
    ```

    ## Good
    ```python
    import torch


    @torch.compile
    def limited(x):
        return torch.where(x.abs().max() > 1, x / 2, x)


    limited(torch.rand(4))
    ```
    """
    for run, node, event, what in graph_breaks(trace):
        if not run.is_one_graph:
            yield Finding(
                node, f"{what} splits the graph that is compiled at {where(run.by.node)}", event
            )
