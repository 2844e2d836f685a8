from collections.abc import Iterator
from dataclasses import replace

from torchlint.domain.tensors import Place, presumed
from torchlint.facts.autograd.leaves import is_from_model
from torchlint.facts.exports import exports, is_reduction
from torchlint.facts.graph import (
    carries_graph,
    follows_test_of_graph,
)
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.graphs import detach_export
from torchlint.rules.autograd.wording import operation
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises


@file_rule(
    "TL240",
    "numpy-on-grad-tensor",
    Severity.ERROR,
    remedy="call `detach()` first, or compute the tensor under `torch.no_grad()`",
    symptom=raises("Can't call numpy\\(\\) on Tensor that requires grad", "graph"),
)
def numpy_on_graph(trace: Trace) -> Iterator[Finding]:
    """A tensor that requires grad is turned into a NumPy array.

    NumPy would drop the graph unnoticed, so torch refuses. Plotting, scikit-learn and NumPy's own
    functions all convert their arguments, also those inside a list. `model.eval()` does not turn
    autograd off.

    ## Bad
    ```python
    import torch

    scores = torch.nn.Linear(4, 2)(torch.randn(8, 4))
    print(scores.numpy())
    ```

    ## Good
    ```python
    import torch

    scores = torch.nn.Linear(4, 2)(torch.randn(8, 4))
    print(scores.detach().numpy())
    ```
    """
    for export in exports(trace):
        event, like = export.event, presumed(export.tensor)
        if event.speculative or not event.grad_enabled or (like and like.device is Place.GPU):
            continue
        if follows_test_of_graph(event):
            continue
        if carries_graph(export.tensor) or is_from_model(trace, export.tensor):
            node, made = export.node, origin(export.tensor)
            what = quoted(node, "the tensor") if node else "a tensor in the list"
            steps = (Step(made.node, f"{operation(made)} computes it here"),) if made else ()
            fix = detach_export(trace, export)
            message = f"{what} requires grad, so {export.reader} cannot convert it"
            finding = Finding(event.node, message, event, steps, fix)
            if is_reduction(export):
                remedy = "give it `detach().cpu().numpy()`, or use the tensor's own method"
                finding = replace(finding, remedy=remedy, symptom=raises("TypeError", "type"))
            yield finding
