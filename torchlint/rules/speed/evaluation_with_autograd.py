from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.training.recording import recorded_evaluations
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@file_rule(
    "TL903",
    "evaluation-with-autograd",
    Severity.ADVICE,
    remedy="evaluate under `torch.no_grad()` or `torch.inference_mode()`",
    opt_in=True,
    symptom=shows("graph_recorded"),
)
def evaluation_with_autograd(trace: Trace) -> Iterator[Finding]:
    """A model is evaluated while autograd records.

    `eval()` changes dropout and batch norm, and nothing else. Every activation is still kept for a
    backward pass that never comes, which takes several times the memory.

    ## Bad
    ```python
    import torch
    from torch import nn

    model = nn.Linear(4, 2)
    model.eval()
    print(model(torch.randn(3, 4)))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    model = nn.Linear(4, 2)
    model.eval()
    with torch.no_grad():
        print(model(torch.randn(3, 4)))
    ```
    """
    for call, switch in recorded_evaluations(trace):
        name = quoted(call.node.callee if isinstance(call.node, ir.Call) else None, "the model")
        step = Step(switch.node, "this does not switch autograd off")
        yield Finding(call.node, f"{name} is evaluated with autograd on", call, (step,))
