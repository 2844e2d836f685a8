from collections.abc import Iterator

from torchlint.facts.autograd.kept_graphs import kept_graphs
from torchlint.facts.trace import Trace
from torchlint.fixes.build import append, make_fix
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL241",
    "graph-accumulated",
    Severity.WARNING,
    remedy="keep it without its graph: `detach()`, or `item()` for a single number",
    symptom=shows("graph_kept"),
)
def graph_accumulated(trace: Trace) -> Iterator[Finding]:
    """A loop sums or stores tensors together with their graphs.

    Each of them keeps the record of its whole iteration alive, so memory grows with every batch.
    A sum that is itself backpropagated is not reported.

    ## Bad
    ```python
    import torch

    model, total = torch.nn.Linear(4, 1), 0.0
    for x in torch.randn(100, 8, 4):
        loss = model(x).pow(2).mean()
        loss.backward()
        total += loss
    ```

    ## Good
    ```python
    import torch

    model, total = torch.nn.Linear(4, 1), 0.0
    for x in torch.randn(100, 8, 4):
        loss = model(x).pow(2).mean()
        loss.backward()
        total += loss.item()
    ```
    """
    for event, node, written, is_tensor in kept_graphs(trace):
        verb, what = "summed" if event.name == "add" else "stored", quoted(written, "this tensor")
        message = f"{what} is {verb} with its graph, so memory grows with every iteration"
        steps = (Step(event.node, f"it is {verb} here"),) * (node is not event.node)
        edits = append(written, ".detach()") if written and is_tensor else None
        yield Finding(node, message, event, steps, make_fix("detach it", edits, safe=False))
