from collections.abc import Iterator

from torchlint.domain.events import Event, Region
from torchlint.domain.values import NONE
from torchlint.facts.absence import unseen_calls
from torchlint.facts.control import always_with
from torchlint.facts.graph import carries_graph
from torchlint.facts.order import during, first_after, held_by, last_before, rounds_around
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD, READ_GRAD
from torchlint.rules.finding import Finding
from torchlint.rules.loop.updates import (
    computes_anew,
    has_unreached,
    has_unseen_backward,
    model_runs,
    optimizer_name,
    steps_in,
    surely_clears,
)
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows


@file_rule(
    "TL308",
    "missing-backward",
    Severity.WARNING,
    remedy="call `backward()` on the loss before the step",
    symptom=shows("idle_step"),
)
def missing_backward(trace: Trace) -> Iterator[Finding]:
    """A loop runs the model and steps the optimizer, but never computes gradients.

    An optimizer skips each parameter that has no gradient, so nothing raises and nothing is learnt.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 4)).pow(2).mean()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 4)).pow(2).mean()
        loss.backward()
        optimizer.step()
    ```
    """
    backwards = trace.find(BACKWARD, GRAD)
    for step in steps_in(trace):
        rounds = rounds_around(step)
        if not rounds or step.args.get("closure", NONE) != NONE:
            continue
        region = next((each for each, _ in rounds if _runs_model(trace, each)), None)
        clearings = held_by(trace.find(optim.ZERO_GRAD), region) if region else ()
        if region is None or not clearings:
            continue
        if held_by(backwards, region):  # they may be another optimizer's
            own = last_before(
                [each for each in clearings if surely_clears(each, step)], step, region
            )
            if not own or not always_with(step, own) or not computes_anew(trace, own, step):
                continue
            late = first_after(backwards, step, region)
            if during(backwards, own.index, step.stop) or (
                late and not _starts_over(trace, step, late)
            ):
                continue
        if during(trace.find(READ_GRAD), region.start, step.stop):
            continue
        if not has_unreached(trace, region, "backward") and not _hands_over(trace, step, region):
            message = f"{optimizer_name(step)} steps, but no `backward` has computed its gradients"
            yield Finding(step.node, message, step)


def _starts_over(trace: Trace, step: Event, backward: Event) -> bool:
    """Whether a later backward pass has its own loss, and is not this one come too late."""
    return bool(during(trace.find(optim.ZERO_GRAD), step.index, backward.index))


def _runs_model(trace: Trace, region: Region) -> bool:
    return any(each.grad_enabled is not False for each in model_runs(trace, region))


def _hands_over(trace: Trace, step: Event, region: Region) -> bool:
    """Whether unseen code gets the chance to run the backward pass."""
    return has_unseen_backward(trace, region.start, region.stop) or any(
        call.dropped and any(carries_graph(each) is not False for each in call.inputs)
        for call in unseen_calls(trace, region.start, step.index)
    )
