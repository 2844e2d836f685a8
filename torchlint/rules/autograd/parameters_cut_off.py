from collections.abc import Iterator

from torchlint.facts.autograd.cut_off import cuts_before_parameters, unreached_by
from torchlint.facts.trace import Trace
from torchlint.facts.training.updates import backward_passes
from torchlint.fixes.graphs import reattach
from torchlint.rules.autograd.wording import cause, named, owner_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL212",
    "parameters-cut-off",
    Severity.WARNING,
    remedy="keep the graph whole from the parameters that are trained to the loss",
    symptom=shows("graph_cut"),
)
def parameters_cut_off(trace: Trace) -> Iterator[Finding]:
    """A loss has a graph, but that graph stops short of the parameters that are being trained.

    `backward` runs without complaint, and the gradients go elsewhere: into the discriminator when
    a generator's loss is computed on `fake.detach()`, or into a new leaf when a loss is wrapped in
    `torch.tensor(loss, requires_grad=True)`. A detour through NumPy inside `forward` cuts off all
    the layers before it.

    ## Bad
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(maker.parameters(), lr=0.1)
    loss = -critic(maker(torch.randn(8, 4)).detach()).mean()
    loss.backward()
    optimizer.step()
    ```

    ## Good
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(maker.parameters(), lr=0.1)
    loss = -critic(maker(torch.randn(8, 4))).mean()
    loss.backward()
    optimizer.step()
    ```
    """
    for backward in backward_passes(trace):
        for cut, step, use in cuts_before_parameters(trace, backward):
            if step and use:
                lost = f"the parameters of {owner_of(trace, use, unreached_by(trace, step))}"
            elif step:
                lost = f"the parameters that {named(trace, step.receiver, 'the optimizer')} trains"
            elif cut.op == "torch.nn.Parameter":
                lost = "the parameters that it is computed from"
            else:
                lost = "the parameters of the model"
            message = f"{cause(cut)} cuts the loss off from {lost}, so they get no gradient from it"
            steps = (Step(backward.node, "this pass stops at the cut"),)
            # A number may be a baseline, whose own loss is what is missing.
            fix = None if use and cut.name == "item" else reattach(trace, cut)
            yield Finding(cut.node, message, cut, steps, fix)
