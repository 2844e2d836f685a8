from collections.abc import Iterator

from torchlint.facts.frameworks.transformers import backward_after, trained_as_loaded
from torchlint.facts.trace import Trace
from torchlint.facts.training.eval_mode import trainings_in_eval_mode
from torchlint.fixes.modes import train_before
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import layer_name
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@file_rule(
    "TL311",
    "training-in-eval-mode",
    Severity.WARNING,
    remedy="call `train()` after that `eval()` has done its work, before training goes on",
    symptom=shows("eval_mode"),
)
def training_in_eval_mode(trace: Trace) -> Iterator[Finding]:
    """A model is switched to eval mode for an evaluation, and training goes on in that mode.

    From then on dropout is off and batch norm keeps its old statistics, with no sign but a worse
    model. An `eval()` that training follows at once, as for a frozen backbone, is taken as meant.

    ## Bad
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            print(model(torch.randn(8, 4)).pow(2).mean())
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.Linear(8, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(100):
        model.train()
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            print(model(torch.randn(8, 4)).pow(2).mean())
    ```
    """
    for forward, switch in trainings_in_eval_mode(trace):
        layer = layer_name(trace, forward.moded[0])
        effect = "keeps its old statistics" if "norm" in forward.moded[0].name else "is off"
        message = f"`{forward.name}` is still in eval mode when it trains"
        message += f", so {layer} {effect}" if layer else ""
        story = (Step(switch.node, "eval mode is set here, and nothing switches back"),)
        yield Finding(
            forward.node, message, forward.first, story, train_before(trace, forward, switch)
        )
    for call, load in trained_as_loaded(trace):
        name = quoted(call.node.callee if isinstance(call.node, ir.Call) else None, "this model")
        message = (
            f"{name} trains in the eval mode that `from_pretrained` gave it, so dropout is off"
        )
        story = (Step(load.node, "it is loaded here, and nothing calls `train()`"),)
        yield Finding(
            call.node,
            message,
            call,
            story,
            remedy="call `train()` before training",
            grounds=backward_after(trace, call),
        )
