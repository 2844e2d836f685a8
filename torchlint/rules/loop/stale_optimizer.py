from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.training.stale_optimizers import stale_optimizers
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.rules.finding import Finding, Step
from torchlint.rules.loop.wording import optimizer_name
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL332",
    "stale-optimizer",
    Severity.WARNING,
    remedy="make the optimizer after the model is complete, or call `add_param_group`",
    symptom=shows("not_optimized"),
)
def stale_optimizer(trace: Trace) -> Iterator[Finding]:
    """A layer or a whole model is replaced after its optimizer was made.

    An optimizer keeps the parameters that it was given. It goes on stepping, and the new ones stay
    as they were initialised. So does a model that is trained with the optimizer of another.

    ## Bad
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model.head = nn.Linear(8, 2)
    model(torch.randn(8, 4)).sum().backward()
    optimizer.step()
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU())
    model.head = nn.Linear(8, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(torch.randn(8, 4)).sum().backward()
    optimizer.step()
    ```
    """
    for made, step, culprit in stale_optimizers(trace):
        name = optimizer_name(step)
        if culprit.op == BACKWARD:
            message = f"{name} holds none of the parameters that the loss depends on"
            story = (Step(culprit.node, "this trains other ones"),)
            remedy = "give the optimizer the parameters of the model that is run"
            yield Finding(made.node, message, made, story, remedy=remedy)
        else:
            message = f"`{culprit.node.text}` is set after {name} was made, so it is never updated"
            story = (Step(made.node, "this holds the old parameters"),)
            yield Finding(culprit.node, message, culprit, story)
