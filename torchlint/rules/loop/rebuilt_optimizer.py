from collections.abc import Iterator

from torchlint.domain.events import Event, Region
from torchlint.domain.values import NONE, as_number
from torchlint.facts.order import held_by
from torchlint.facts.trace import Trace
from torchlint.facts.training.optimizers import rebuilding_round
from torchlint.libraries.pytorch import optim, schedulers
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir


@rule(
    "TL330",
    "rebuilt-optimizer",
    Severity.WARNING,
    on=optim.CONSTRUCTORS[1:],
    remedy="make the optimizer once, before the loop; change a rate through `param_groups`",
    symptom=shows("optimizer_rebuilt"),
)
def rebuilt_optimizer(made: Event, trace: Trace) -> Iterator[Finding]:
    """A new optimizer is made for the same parameters in every epoch or batch.

    Momentum and Adam's averages start from nothing each time, and so does a scheduler made with
    it. A new optimizer for each fold, task or freshly loaded model is fine.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    for epoch in range(100):
        optimizer = torch.optim.Adam(model.parameters())
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).pow(2).mean().backward()
        optimizer.step()
    ```
    """
    if (found := rebuilding_round(trace, made)) is None:
        return
    region, loop = found
    if lost := _state_of(trace, made, region):
        message = f"a new `{made.name}` is made in every pass of the loop, which resets {lost}"
        header = loop.node.iterable if isinstance(loop.node, ir.For) else loop.node
        yield Finding(made.node, message, made, (Step(header, "the loop runs over this"),))


def _state_of(trace: Trace, made: Event, region: Region) -> str | None:
    built = held_by(trace.find(*schedulers.CONSTRUCTORS), region)
    if any(each.args.get("optimizer") is made.receiver for each in built):
        return "its state and its schedule"
    if made.name == "SGD":
        return "its momentum" if as_number(made.args.get("momentum", NONE)) else None
    return None if made.name == "LBFGS" else "its running averages"
