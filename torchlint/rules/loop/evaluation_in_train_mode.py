from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.training.evaluations import evaluations_in_train_mode
from torchlint.fixes.modes import eval_around
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import layer_name
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL310",
    "evaluation-in-train-mode",
    Severity.WARNING,
    remedy="call `eval()` before evaluating, and `train()` before training again",
    symptom=shows("train_mode"),
)
def evaluation_in_train_mode(trace: Trace) -> Iterator[Finding]:
    """A trained or loaded model with dropout or batch norm is evaluated in train mode.

    Neither `no_grad` nor `load_state_dict` switches the mode. Dropout then makes predictions
    random, and batch norm uses the statistics of the test batch and folds them into its own.
    A `train()` that only evaluation follows, as in Monte Carlo dropout, is taken to be meant.

    ## Bad
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.Linear(8, 2))
    model.load_state_dict(torch.load("weights.pt"))
    with torch.no_grad():
        print(model(torch.randn(3, 4)).argmax(1))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.Linear(8, 2))
    model.load_state_dict(torch.load("weights.pt"))
    model.eval()
    with torch.no_grad():
        print(model(torch.randn(3, 4)).argmax(1))
    ```
    """
    for found in evaluations_in_train_mode(trace):
        forward, active = found.forward, found.active
        message = f"`{forward.name}` is evaluated in train mode"
        story = [Step(found.switch.node, "train mode is set here")] if found.switch else []
        if found.loaded:
            loaded = "it has trained weights from here, but is in train mode"
            story.append(Step(found.loaded.node, loaded))
        if layer := layer_name(trace, active):
            effect = "uses the batch's statistics" if "norm" in active.name else "is still random"
            message += f", so {'it' if active.layer is forward.model else layer} {effect}"
            story.append(Step((active.layer or active).node, "this depends on the mode"))
        fix = eval_around(trace, forward) if found.is_whole else None
        yield Finding(forward.node, message, forward.first, tuple(story), fix)
